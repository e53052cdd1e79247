"""The joint intent and slot tagger of Chen, Zhuo and Wang (2019)."""

from collections.abc import Sequence

import keras
import tensorflow as tf
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.ops.crossentropy import at_labels
from loras_keras.parsing.backbones.backbone import Backbone
from loras_keras.parsing.decoded import Decoded
from loras_keras.parsing.grammars.top import TopGrammar
from loras_keras.parsing.grammars.top_choices import NO_TAG
from loras_keras.parsing.networks.parser_network import (
    Encoded,
    NoiseClasses,
    TrainingStep,
    mean_state,
    small_weights,
)
from loras_keras.parsing.networks.tagging_network import TaggingNetwork, tag_names
from loras_keras.parsing.settings import Settings


class _Head(keras.layers.Layer):
    """A dense layer with a row for each label, so that it can grow."""

    def __init__(self, labels: Sequence[str], width: int, name: str) -> None:
        super().__init__(dtype="float32", name=name)
        self.labels = tuple(labels)
        self.rows = self.add_weight((len(labels), width), small_weights(), name="rows")
        self.bias = self.add_weight(shape=(len(labels),), initializer="zeros", name="bias")
        self.built = True

    def call(self, states: Tensor) -> Tensor:
        return tf.matmul(states, self.rows, transpose_b=True) + self.bias


class Tagger(TaggingNetwork):
    """Reads the intent from the first state, and each word's tag from that of its first token."""

    def __init__(self, backbone: Backbone, grammar: TopGrammar, settings: Settings) -> None:
        super().__init__(backbone, grammar, settings)
        self.intent_head = _Head(grammar.intents, backbone.model.hidden_dim, "intent_head")
        self.tag_head = _Head(tag_names(grammar), backbone.model.hidden_dim, "tag_head")

    def row_losses(self, step: TrainingStep) -> Tensor:
        """As in the LoRAS paper, only the tags are smoothed."""
        batch, tags = step.batch, step.batch["tags"]
        encoded = self.read(batch["ids"], batch["lengths"], step.dropout, step.dtype)
        intents, logits = self.logits(step.dropout(encoded.states))
        of_tags = step.smoothed(ops.maximum(tags, 0), logits, step.alpha)
        of_intents = -at_labels(ops.log_softmax(intents), batch["actions"][:, 0] - 1)
        return of_intents + step.over_tokens(ops.where(tags == NO_TAG, 0, of_tags))

    def labelled_rows(self) -> dict[str, Sequence[str]]:
        heads = self.intent_head, self.tag_head
        return {weight.path: head.labels for head in heads for weight in head.weights}

    def noise_classes(self) -> NoiseClasses:
        return NoiseClasses(0, self.tag_head.labels)

    def logits(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the logits of the intents (B, intents) and of the tags (B, S, tags)."""
        return self.intent_head(states[:, 0]), self.tag_head(states)

    def heads(self, encoded: Encoded, starts: Tensor, folds: Tensor, **found: Tensor) -> Decoded:
        vectors = mean_state(encoded.states, encoded.source)
        return self.decode(starts, *self.logits(encoded.states), vectors, **found)
