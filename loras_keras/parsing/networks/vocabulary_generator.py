"""The network for logical forms, which generates every token and copies none."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.errors import InputError
from loras_keras.parsing.backbones.backbone import Backbone
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.grammars.grammar import CLOSE
from loras_keras.parsing.grammars.logical_forms import FormGrammar
from loras_keras.parsing.networks.parser_network import Target, TrainingStep, small_weights
from loras_keras.parsing.networks.seq2seq import Memory, Seq2Seq
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.tokenizers.rows import Row


class _Ontology(keras.layers.Layer):
    def __init__(self, size: int, width: int) -> None:
        super().__init__(dtype="float32", name="ontology")
        self.symbol_embeddings = self.add_weight(
            shape=(size, width), initializer=small_weights(), name="symbol_embeddings"
        )
        self.symbol_bias = self.add_weight(shape=(size,), initializer="zeros", name="symbol_bias")
        self.built = True


class VocabularyGenerator(Seq2Seq):
    """Scores the ontology and the whole vocabulary against their embeddings, as BART does."""

    grammar_class = FormGrammar

    def __init__(self, backbone: Backbone, grammar: FormGrammar, settings: Settings) -> None:
        super().__init__(backbone, grammar, settings)
        self.head = _Ontology(len(grammar.symbols), self.width)

    @classmethod
    def check(
        cls, family: type[Backbone], grammar: FormGrammar, examples: Sequence[Example]
    ) -> None:
        if not family.has_decoder:
            raise InputError("logical forms need a BART backbone, such as bart-fast")

    def target(self, tree: Tree, row: Row, actions: Sequence[int]) -> Target:
        previous = np.array([CLOSE, *actions[:-1]], np.int32)
        return super().target(tree, row, actions) | {"previous": previous}

    def row_losses(self, step: TrainingStep) -> Tensor:
        """Padding is left out, since each step has a logit for the whole vocabulary."""
        states, packing, _ = self.forced(step.batch, step.dropout, step.dtype)
        symbols, tokens = self.scores(states, step.dtype)
        classes = self.target_classes(step.batch)
        alpha = packing.pack(ops.broadcast_to(step.alpha, ops.shape(classes)))
        losses = step.smoothed(packing.pack(classes), tf.concat([tokens, symbols], 1), alpha)
        return step.over_steps(packing.unpack(losses))

    def target_classes(self, target: Target) -> np.ndarray:
        """The actions have the symbols first, and the classes have them last."""
        classes = self.noise_classes()
        return (target["actions"] + classes.num_tokens) % classes.size

    def _inputs(self, memory: Memory, others: Tensor) -> Tensor:
        return self.token_embedding(others)

    def logits(
        self, memory: Memory, states: Tensor, previous: Tensor, cursor: Tensor, depth: Tensor
    ) -> Tensor:
        # A product of rank 3 would read the whole vocabulary once for each row.
        scores = tf.concat(self.scores(tf.reshape(states, [-1, self.width])), 1)
        return tf.reshape(scores, [tf.shape(states)[0], tf.shape(states)[1], scores.shape[-1]])

    def scores(self, states: Tensor, dtype: str = "float32") -> tuple[Tensor, Tensor]:
        """Returns the logits of the symbols and of the tokens, for states of shape (N, width)."""
        tokens = ops.cast(self.token_embedding.embeddings, dtype)
        tokens = ops.cast(tf.matmul(ops.cast(states, dtype), tokens, transpose_b=True), "float32")
        symbols = tf.matmul(states, self.head.symbol_embeddings, transpose_b=True)
        return symbols + self.head.symbol_bias, tokens
