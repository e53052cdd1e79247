"""Runs the tokenizer and the decoder on any number of Python strings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.networks.parser_network import Decoded, Encoder
from loras_keras.parsing.tokenizers.tokenizer import Row, Tokenizer


class Guess(NamedTuple):
    """One row of `Decoded`, and its tree. Without a tree, `row.error` says why."""

    row: Row
    tree: Tree | None = None
    actions: Sequence[int] = ()
    log_probabilities: np.ndarray = np.zeros(0, np.float32)
    intents: np.ndarray = np.zeros(0, np.float32)
    choices: Sequence[int] = ()
    choice_log_probabilities: np.ndarray = np.zeros(0, np.float32)


class Predictor:
    def __init__(self, tokenizer: Tokenizer, network: Encoder) -> None:
        self.tokenizer = tokenizer
        self.network = network
        self._graphs: dict[int, tf.types.experimental.PolymorphicFunction] = {}

    def graph(self, beam: int) -> tf.types.experimental.PolymorphicFunction:
        """Returns the function from a batch of strings to their actions."""

        def run(texts: Tensor) -> Decoded:
            return self.network.predict(self.tokenizer(texts), beam)

        if beam not in self._graphs:
            signature = [tf.TensorSpec([None], tf.string)]
            self._graphs[beam] = tf.function(run, input_signature=signature, autograph=False)
        return self._graphs[beam]

    def __call__(self, utterances: Sequence[str], beam: int, batch_size: int = 64) -> list[Guess]:
        rows = self.tokenizer.rows(utterances)
        guesses = [Guess(row) for row in rows]
        usable = [i for i, row in enumerate(rows) if not row.error]
        usable.sort(key=lambda i: len(rows[i].ids))
        for first in range(0, len(usable), batch_size):
            batch = usable[first : first + batch_size]
            decoded = self.graph(beam)(tf.constant([utterances[i].encode() for i in batch]))
            for i, *own in zip(batch, *(x.numpy() for x in decoded), strict=True):
                guesses[i] = self._guess(utterances[i], rows[i], Decoded(*own))
        return guesses

    def _guess(self, utterance: str, row: Row, found: Decoded) -> Guess:
        acted, chose = found.actions >= 0, found.choices >= 0
        actions = found.actions[acted].tolist()
        return Guess(
            row,
            self.network.grammar.tree(actions, utterance, row, self.tokenizer),
            actions,
            found.log_probabilities[acted],
            found.intents,
            found.choices[chose].tolist(),
            found.choice_log_probabilities[chose],
        )
