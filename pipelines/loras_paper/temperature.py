"""Temperature scaling of a pointer-generator's steps. It changes no greedy parse."""

from collections.abc import Iterator, Sequence
from typing import TypeGuard

import numpy as np
import tensorflow as tf
from scipy.special import softmax

import loras_keras as lk
from loras_keras.data import Example, Tree
from loras_keras.parsing.evaluation.judging import Judged
from loras_keras.parsing.grammars.grammar import IMPOSSIBLE
from loras_keras.parsing.networks.parser_network import ParserNetwork
from loras_keras.parsing.networks.pointer_generator import PointerGenerator
from loras_keras.parsing.training.batches import collate

_BATCH = 64


def applies_to(network: ParserNetwork) -> TypeGuard[PointerGenerator]:
    return isinstance(network, PointerGenerator)


def fit(network: PointerGenerator, examples: Sequence[Example]) -> float:
    """Returns the temperature under which the right steps are likeliest."""
    _, actions, logits = zip(*_teacher_forced(network, examples), strict=True)
    width = max(z.shape[1] for z in logits)
    padded = [np.pad(z, [(0, 0), (0, width - z.shape[1])], constant_values=-np.inf) for z in logits]
    return lk.calibration.fit_temperature(np.concatenate(padded), np.concatenate(actions))


def chances(
    network: PointerGenerator, judged: Sequence[Judged], temperature: float
) -> list[np.ndarray]:
    """Returns the probability of each step of each predicted tree."""
    predicted = [Example(row.example.utterance, row.tree or Tree("")) for row in judged]
    by_row = [np.zeros(0)] * len(predicted)
    for index, actions, logits in _teacher_forced(network, predicted):
        by_row[index] = softmax(logits / temperature, axis=1)[range(len(actions)), actions]
    return by_row


def _teacher_forced(
    network: PointerGenerator, examples: Sequence[Example]
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yields the index, the actions and the logits of each row whose tree the decoder can write."""
    tokenizer, targets = network.tokenizer, {}
    for index, row in enumerate(tokenizer.rows([example.utterance for example in examples])):
        tree = examples[index].tree
        if IMPOSSIBLE not in (actions := network.grammar.actions(tree, row, tokenizer)):
            targets[index] = network.target(tree, row, actions)
    order = sorted(targets, key=lambda index: len(targets[index]["ids"]))
    signature = {
        key: tf.TensorSpec([None] * (x.ndim + 1), tf.int32) for key, x in targets[order[0]].items()
    }
    teach = tf.function(lambda batch: network.teach(batch)[0], [signature], autograph=False)
    for first in range(0, len(order), _BATCH):
        batch = order[first : first + _BATCH]
        logits = teach(collate([targets[index] for index in batch], tokenizer.pad_id)).numpy()
        for index, row_logits in zip(batch, logits, strict=True):
            yield index, targets[index]["actions"], row_logits[: targets[index]["steps"]]
