"""The network for logical forms, which generates every token and copies none."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.parsing.grammars.logical_forms import FormGrammar
from loras_keras.parsing.grammars.top import State
from loras_keras.parsing.networks.seq2seq import Memory, Seq2Seq, small_weights
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer, Tokens


class _Ontology(keras.layers.Layer):
    def __init__(self, size: int, width: int) -> None:
        super().__init__(dtype="float32", name="ontology")
        self.symbol_embeddings = self.add_weight(
            shape=(size, width), initializer=small_weights(), name="symbol_embeddings"
        )
        self.symbol_bias = self.add_weight(shape=(size,), initializer="zeros", name="symbol_bias")
        self.built = True


class Generator(Seq2Seq):
    """Scores the ontology and the whole vocabulary against their embeddings, as BART does."""

    def __init__(
        self, backbone: Any, decoder_layers: int, grammar: FormGrammar, tokenizer: Tokenizer
    ) -> None:
        super().__init__(backbone, decoder_layers, grammar)
        self.head = _Ontology(len(grammar.symbols), self.width)
        self._allowed = lambda state: grammar.allowed(state, tokenizer)

    def _inputs(self, memory: Memory, others: Tensor) -> Tensor:
        return self.token_embedding(others)

    def allowed(self, state: State, tokens: Tokens) -> Tensor:
        return self._allowed(state)

    def logits(
        self, memory: Memory, states: Tensor, previous: Tensor, cursor: Tensor, depth: Tensor
    ) -> Tensor:
        # A product of rank 3 would read the whole vocabulary once for each row.
        scores = self.scores(tf.reshape(states, [-1, self.width]))
        return tf.reshape(scores, [tf.shape(states)[0], tf.shape(states)[1], scores.shape[-1]])

    def scores(self, states: Tensor, dtype: str = "float32") -> Tensor:
        """Takes the states of the steps as (N, width)."""
        tokens = ops.cast(self.token_embedding.embeddings, dtype)
        tokens = ops.cast(tf.matmul(ops.cast(states, dtype), tokens, transpose_b=True), "float32")
        symbols = tf.matmul(states, self.head.symbol_embeddings, transpose_b=True)
        return ops.concatenate([symbols + self.head.symbol_bias, tokens], axis=-1)
