"""Small heads for intents and tags on a sentence encoder, which learn from very few rows."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.backbones.backbone import Backbone
from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.data.trees.tree import INTENT, Tree
from loras_keras.parsing.decoded import Decoded
from loras_keras.parsing.grammars.grammar import CLOSE
from loras_keras.parsing.grammars.top import TopGrammar
from loras_keras.parsing.grammars.top_choices import NO_TAG
from loras_keras.parsing.networks.character_grams import NUM_GRAMS, CharacterGrams
from loras_keras.parsing.networks.crf import negative_log_likelihood
from loras_keras.parsing.networks.parser_network import (
    SMALL_DATA,
    Encoded,
    NoiseClasses,
    Target,
    TrainingStep,
    in_words,
    mean_state,
    small_weights,
)
from loras_keras.parsing.networks.tagging_network import TaggingNetwork, begins_word, tag_names
from loras_keras.parsing.networks.transformer import Dropout, no_dropout
from loras_keras.parsing.networks.word_convolutions import WIDTH, WordConvolutions, normalised
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.tokenizers.tokenizer import Tokens

# The lengths of these features, where that of the last layer's mean is 1.
_MIDDLE_WEIGHT, _GRAM_WEIGHT = 0.6, 0.7
_INVERSE_PENALTY = 30.0  # the C of logistic regression
_INTENT_SCALE = 5.0  # features of unit length need larger weights than Adam's steps would reach
_HEAD_RATE = 30.0  # as a multiple of the learning rate
_TAGGED_DEPTHS = (1 / 3, 2 / 3, 1)


class _Rows(keras.layers.Layer):
    """A row for each label and each member, so that it can grow."""

    def __init__(self, labels: Sequence[str], members: int, width: int, name: str) -> None:
        super().__init__(dtype="float32", name=name)
        self.labels = tuple(labels)
        start = "zeros" if width != WIDTH else small_weights()
        self.rows = self.add_weight((len(labels), members, width), start, name="rows")
        self.bias = self.add_weight((len(labels), members), "zeros", name="bias")
        self.built = True


class SentenceTagger(TaggingNetwork):
    """An ensemble of heads on one encoder. Member k never trains on the rows of fold k.

    The intent is a logistic regression on the mean states of the last and the middle layer, and on
    character n-grams. The tags come from convolutions over the words, which are told the intent.
    With several members the encoder is frozen, so one run is also a cross-validation.
    """

    can_be_ensemble = True

    def __init__(self, backbone: Backbone, grammar: TopGrammar, settings: Settings) -> None:
        super().__init__(backbone, grammar, settings)
        self.members = members = settings.ensemble or 1
        width, intents = backbone.model.hidden_dim, grammar.symbols[1 : grammar.first_slot]
        self.grams = CharacterGrams()
        self.centre = self.add_weight((width,), "zeros", trainable=False, name="centre")
        self.intent_head = _Rows(intents, members, 2 * width + NUM_GRAMS, "intent_head")
        self.convolutions = None
        self.converts_to_onnx = not grammar.has_slots  # the loops of its CRF do not
        if grammar.has_slots:
            self.convolutions = WordConvolutions(members, len(_TAGGED_DEPTHS) * width)
            self.intent_hints = _Rows(intents, members, WIDTH, "intent_hints")
            self.tag_head = _Rows(tag_names(grammar), members, WIDTH, "tag_head")
        if members > 1:
            self.freeze_encoder(len(self.encoder.layers))

    @classmethod
    def default_settings(cls, rows: int) -> dict[str, Any]:
        return {"augment": 0.5} if rows < SMALL_DATA else {}

    def prepared(self, utterances: Sequence[str], targets: Sequence[Target]) -> list[Target]:
        """Learns the n-grams, and adds each intent's name as a row. No name belongs to a fold."""
        names = [in_words(label) for label in self.intent_head.labels]
        utterances, targets = list(utterances), list(targets)
        for index, (name, row) in enumerate(zip(names, self.tokenizer.rows(names), strict=True)):
            if not row.error:
                utterances.append(name)
                targets.append(self.target(Tree(INTENT), row, [1 + index, CLOSE]))
        self._learn_grams(utterances)
        means = self.in_batches(self._means, targets)
        if not self.centre.numpy().any():
            self.centre.assign(np.split(means, 2, axis=1)[1].mean(0))
        for first in range(0, len(targets), 1024):
            texts = tf.constant([text.encode() for text in utterances[first : first + 1024]])
            for i, grams in enumerate(self.grams.find(texts).numpy(), first):
                targets[i] = targets[i] | {"grams": grams[grams > 0]}
        if self.members == 1:
            return targets
        return [target | {"means": mean} for target, mean in zip(targets, means, strict=True)]

    def row_losses(self, step: TrainingStep) -> Tensor:
        batch, frozen = step.batch, self.members > 1
        intent, num_tags = batch["actions"][:, 0] - 1, len(tag_names(self.grammar))
        rows = tf.shape(intent)[0]
        if self.convolutions is not None or not frozen:
            dropout = no_dropout if frozen else step.dropout
            encoded = self.read(batch["ids"], batch["lengths"], dropout, step.dtype)
        means = batch["means"] if frozen else self._means(encoded)
        logits = self._intent_logits(means, self.grams.counts(batch["grams"]))
        classes = tf.tile(tf.range(num_tags, self.noise_classes().size)[None], [rows, 1])
        labels = tf.tile(intent[:, None], [1, self.members])
        losses = step.smoothed(labels, logits, step.alpha, classes) * self._trains(batch["fold"])
        penalty = tf.nn.l2_loss(self.intent_head.rows) * _INTENT_SCALE**2 / _INVERSE_PENALTY
        losses = tf.reduce_sum(losses, 1) + penalty / step.rows
        if self.convolutions is None:
            return losses / self.members

        trains = self._trains(batch["fold"]) * self._trains(batch["value_fold"])
        losses += tf.reduce_sum(self._tag_losses(step, encoded, intent) * trains, 1)
        return losses / self.members

    def look_up(self, tokens: Tokens) -> dict[str, Tensor]:
        return super().look_up(tokens) | {"grams": self.grams.counts(self.grams.find(tokens.texts))}

    def look_up_specs(self) -> dict[str, tf.TensorSpec]:
        return super().look_up_specs() | {"grams": tf.TensorSpec([None, NUM_GRAMS], name="grams")}

    def heads(self, encoded: Encoded, starts: Tensor, folds: Tensor, **found: Tensor) -> Decoded:
        """Averages the members' logits. A row with a fold gets only the member that lacks it."""
        has_member = (folds[:, None] != NO_FOLD) & (self.members > 1)
        votes = tf.where(has_member, 1 - self._trains(folds), 1 / self.members)
        logits = self._intent_logits(self._means(encoded), found["grams"])
        intents = tf.reduce_sum(logits * votes[..., None], 1)
        tags = tf.zeros_like(encoded.states[..., :1])
        if self.convolutions is not None:
            tags = self._tag_logits(encoded, begins_word(starts), tf.argmax(intents, 1), no_dropout)
            tags = tf.reduce_sum(tags * votes[..., None, None], 1)
        vectors = mean_state(encoded.states, encoded.source)
        return self.decode(starts, intents, tags, vectors, found.get("reaches"))

    def noise_classes(self) -> NoiseClasses:
        return NoiseClasses(0, [*tag_names(self.grammar), *self.intent_head.labels])

    def target_classes(self, target: Target) -> np.ndarray:
        intent = len(tag_names(self.grammar)) + target["actions"][0] - 1
        return np.r_[super().target_classes(target), intent]

    def labelled_rows(self) -> dict[str, Sequence[str]]:
        heads = [self.intent_head]
        heads += [self.intent_hints, self.tag_head] if self.convolutions is not None else []
        return {weight.path: head.labels for head in heads for weight in head.weights}

    def learning_rate_factors(self) -> dict[str, float]:
        return dict.fromkeys(super().learning_rate_factors(), _HEAD_RATE)

    def _tag_losses(self, step: TrainingStep, encoded: Encoded, intent: Tensor) -> Tensor:
        """Returns (B, members): the mean of the words' smoothed losses and of a CRF's."""
        first = encoded.copyable & (step.batch["tags"] != NO_TAG)
        logits = self._tag_logits(encoded, first, intent, step.dropout)
        rows, num_tags = tf.shape(intent)[0], len(self.tag_head.labels)
        tags, first = (
            tf.repeat(x, self.members, 0) for x in (tf.maximum(step.batch["tags"], 0), first)
        )
        of_words = step.smoothed(
            tf.reshape(tags, [rows, -1]),
            tf.reshape(logits, [rows, -1, num_tags]),
            step.alpha,
            tf.tile(tf.range(num_tags)[None], [rows, 1]),
        )
        of_words = tf.reduce_sum(tf.where(first, tf.reshape(of_words, tf.shape(first)), 0.0), 1)
        logits = tf.reshape(logits, [rows * self.members, -1, num_tags])
        losses = (of_words + negative_log_likelihood(logits, tags, first)) / 2
        return tf.reshape(losses, [rows, self.members]) / step.tokens_a_row

    def _learn_grams(self, utterances: Sequence[str]) -> None:
        """An n-gram that an earlier model knew keeps its weights."""
        before, weights = self.grams.hashes.numpy(), self.intent_head.rows.numpy()
        self.grams.learn(utterances)
        _, old, new = np.intersect1d(before, self.grams.hashes.numpy(), return_indices=True)
        kept = weights[..., old - NUM_GRAMS]
        weights[..., -NUM_GRAMS:] = 0
        weights[..., new - NUM_GRAMS] = kept
        self.intent_head.rows.assign(weights)

    def _trains(self, folds: Tensor) -> Tensor:
        """Returns 1 for each row and each member that trains on it, and else 0."""
        return 1 - tf.one_hot(folds, self.members)

    def _at_depth(self, encoded: Encoded, share: float) -> Tensor:
        return encoded.source.unpack(encoded.layers[math.ceil(share * len(encoded.layers)) - 1])

    def _means(self, encoded: Encoded) -> Tensor:
        layers = encoded.states, self._at_depth(encoded, 0.5)
        return tf.concat([mean_state(states, encoded.source) for states in layers], 1)

    def _intent_logits(self, means: Tensor, grams: Tensor) -> Tensor:
        """Returns (B, members, intents). The middle layer's means share one large component."""
        last, middle = tf.split(tf.ensure_shape(means, [None, 2 * self.centre.shape[0]]), 2, 1)
        parts = (
            tf.math.l2_normalize(last, 1),
            _MIDDLE_WEIGHT * tf.math.l2_normalize(middle - self.centre, 1),
            _GRAM_WEIGHT * self.grams.features(grams),
        )
        head, features = self.intent_head, _INTENT_SCALE * tf.concat(parts, 1)
        logits = tf.matmul(features, tf.reshape(head.rows, [-1, head.rows.shape[2]]), False, True)
        return tf.transpose(tf.reshape(logits, [-1, *head.bias.shape]) + head.bias, [0, 2, 1])

    def _tag_logits(
        self, encoded: Encoded, first: Tensor, intent: Tensor, dropout: Dropout
    ) -> Tensor:
        """Returns (B, members, S, tags). A word is the mean of its tokens, which get its tag."""
        assert self.convolutions is not None
        places = tf.cumsum(tf.cast(first, tf.int32), axis=1) - 1
        word_of = tf.one_hot(tf.where(encoded.copyable, places, -1), tf.shape(first)[1] - 2)
        states = tf.stack([self._at_depth(encoded, share) for share in _TAGGED_DEPTHS], 2)
        shape = tf.shape(first)[0], -1, *states.shape[2:]
        flat = shape[0], -1, shape[2] * shape[3]
        words = tf.matmul(word_of, tf.reshape(states, flat), transpose_a=True)
        words = tf.reshape(0.5 * normalised(tf.reshape(words, shape)), flat)
        hints = tf.gather(self.intent_hints.rows + self.intent_hints.bias[..., None], intent)
        hints = tf.transpose(hints, [1, 0, 2])
        states = self.convolutions.states(words, places[:, -1] + 1, hints, dropout)
        logits = tf.einsum("kbwd,tkd->bkwt", states, self.tag_head.rows)
        return tf.matmul(word_of[:, None], logits + tf.transpose(self.tag_head.bias)[:, None])
