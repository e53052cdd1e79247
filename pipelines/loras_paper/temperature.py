"""Temperature scaling of a copying decoder's steps. It changes no greedy parse."""

from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf
from scipy.special import softmax

import loras_keras as lk
from loras_keras.data import Example
from loras_keras.parsing.evaluation.judging import Judged
from loras_keras.parsing.grammars.top_actions import IMPOSSIBLE
from loras_keras.parsing.networks.pointer_generator import Network
from loras_keras.parsing.training.batches import collate, make_target

_BATCH = 64


def fit(parser: lk.Parser, rows: Sequence[Example]) -> float:
    """Returns the temperature under which the right steps are likeliest."""
    found = [(actions, logits) for _, actions, logits in _forced(parser, rows)]
    width = max(logits.shape[1] for _, logits in found)
    padded = [
        np.pad(z, [(0, 0), (0, width - z.shape[1])], constant_values=-np.inf) for _, z in found
    ]
    return lk.calibration.fit_temperature(
        np.concatenate(padded), np.concatenate([a for a, _ in found])
    )


def chances(parser: lk.Parser, judged: Sequence[Judged], temperature: float) -> list[np.ndarray]:
    """Returns the probability of each step of each predicted tree."""
    rows = [Example(row.example.utterance, row.tree or lk.data.Tree("")) for row in judged]
    found = [np.zeros(0)] * len(rows)
    for index, actions, logits in _forced(parser, rows):
        found[index] = softmax(logits / temperature, axis=1)[range(len(actions)), actions]
    return found


def _forced(
    parser: lk.Parser, rows: Sequence[Example]
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yields the index, the actions and the logits of each row whose tree the decoder can write."""
    network, tokenizer = parser._predictor.network, parser._predictor.tokenizer
    assert isinstance(network, Network)
    targets = {}
    for index, own in enumerate(tokenizer.rows([row.utterance for row in rows])):
        if IMPOSSIBLE not in (actions := network.grammar.actions(rows[index].tree, own, tokenizer)):
            targets[index] = make_target(actions, own, network.grammar)
    order = sorted(targets, key=lambda index: len(targets[index]["ids"]))
    signature = {
        k: tf.TensorSpec([None] * (x.ndim + 1), tf.int32) for k, x in targets[order[0]].items()
    }
    teach = tf.function(lambda batch: network.teach(batch)[0], [signature], autograph=False)
    for first in range(0, len(order), _BATCH):
        batch = order[first : first + _BATCH]
        logits = teach(collate([targets[index] for index in batch], tokenizer.pad_id)).numpy()
        for index, own_logits in zip(batch, logits, strict=True):
            yield index, targets[index]["actions"], own_logits[: targets[index]["steps"]]
