"""Runs any network on TensorFlow."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.decoded import Decoded
from loras_keras.parsing.engines.engine import Engine
from loras_keras.parsing.networks.parser_network import ParserNetwork
from loras_keras.parsing.tokenizers.rows import Row


class KerasEngine(Engine):
    def __init__(self, network: ParserNetwork) -> None:
        super().__init__(network.grammar, network.tokenizer)
        self.network = network
        self._graphs: dict[int, tf.types.experimental.PolymorphicFunction] = {}

    def graph(self, beam: int) -> tf.types.experimental.PolymorphicFunction:
        """Returns the function from a batch of strings and their folds to their actions."""

        def run(texts: Tensor, folds: Tensor) -> Decoded:
            return self.network.predict(self.network.tokenizer(texts), beam, folds)

        if beam not in self._graphs:
            signature = [tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int32)]
            self._graphs[beam] = tf.function(run, input_signature=signature, autograph=False)
        return self._graphs[beam]

    def decode(
        self, texts: Sequence[str], rows: Sequence[Row], beam: int, folds: np.ndarray
    ) -> Decoded:
        decoded = self.graph(beam)(tf.constant([text.encode() for text in texts]), folds)
        return Decoded(*(field.numpy() for field in decoded))

    def judge(self, choices: Sequence[int], tree: Tree, row: Row) -> list[bool]:
        return self.network.judge(choices, tree, row)


@contextmanager
def true_float32() -> Iterator[None]:
    """Recent GPUs round products to TF32, whose error can pass an export's tolerance."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)
