"""Runs the tokenizer and the decoder on any number of Python strings."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.networks.parser_network import Decoded, ParserNetwork
from loras_keras.parsing.tokenizers.tokenizer import Row


class Guess(NamedTuple):
    """One row of `Decoded`, and its tree. Without a tree, `row.error` says why."""

    row: Row
    tree: Tree | None = None
    actions: Sequence[int] = ()
    log_probabilities: np.ndarray = np.zeros(0, np.float32)
    intents: np.ndarray = np.zeros(0, np.float32)
    choices: Sequence[int] = ()
    choice_log_probabilities: np.ndarray = np.zeros(0, np.float32)
    vector: np.ndarray = np.zeros(0, np.float32)
    in_scope: float = 1.0

    def record(self) -> dict[str, Any]:
        """Returns, for JSON, all that does not follow from the utterance, except the vector."""
        fields = self._asdict().items()
        return {k: np.asarray(x).tolist() for k, x in fields if k not in ("row", "tree", "vector")}


class Predictor:
    def __init__(self, network: ParserNetwork) -> None:
        self.network, self.tokenizer = network, network.tokenizer
        self._graphs: dict[int, tf.types.experimental.PolymorphicFunction] = {}

    def graph(self, beam: int) -> tf.types.experimental.PolymorphicFunction:
        """Returns the function from a batch of strings and their folds to their actions."""

        def run(texts: Tensor, folds: Tensor) -> Decoded:
            return self.network.predict(self.tokenizer(texts), beam, folds)

        if beam not in self._graphs:
            signature = [tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int32)]
            self._graphs[beam] = tf.function(run, input_signature=signature, autograph=False)
        return self._graphs[beam]

    def __call__(
        self,
        utterances: Sequence[str],
        beam: int,
        folds: Sequence[int] | None = None,
        batch_size: int = 64,
    ) -> list[Guess]:
        fold_of = np.full(len(utterances), NO_FOLD if folds is None else folds, np.int32)
        rows = self.tokenizer.rows(utterances)
        guesses = [Guess(row) for row in rows]
        usable = [i for i, row in enumerate(rows) if not row.error]
        usable.sort(key=lambda i: len(rows[i].ids))
        for first in range(0, len(usable), batch_size):
            batch = usable[first : first + batch_size]
            texts = tf.constant([utterances[i].encode() for i in batch])
            decoded = self.graph(beam)(texts, fold_of[batch])
            for i, *fields in zip(batch, *(x.numpy() for x in decoded), strict=True):
                guesses[i] = self._guess(utterances[i], rows[i], Decoded(*fields))
        return guesses

    def recorded(self, utterance: str, row: Row, record: Mapping[str, Any]) -> Guess:
        """Returns the guess that has this `record`."""
        arrays = (np.array(record[field]) for field in Decoded._fields if field != "vectors")
        decoded = Decoded(*arrays)._replace(vectors=Guess(row).vector)
        return self._guess(utterance, row, decoded)._replace(in_scope=record["in_scope"])

    def _guess(self, utterance: str, row: Row, decoded: Decoded) -> Guess:
        acted, chose = decoded.actions >= 0, decoded.choices >= 0
        actions = decoded.actions[acted].tolist()
        return Guess(
            row,
            self.network.grammar.tree(actions, utterance, row, self.tokenizer),
            actions,
            decoded.log_probabilities[acted],
            decoded.intents,
            decoded.choices[chose].tolist(),
            decoded.choice_log_probabilities[chose],
            decoded.vectors,
        )
