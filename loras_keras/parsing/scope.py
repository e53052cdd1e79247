"""Tells the messages that a parser was made for from all others, by their sentence vectors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from loras_keras.parsing.confidence import intent_chances, sigmoid
from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.data.out_of_scope import means_out_of_scope
from loras_keras.parsing.decoded import Guess
from loras_keras.parsing.grammars.grammar import Grammar

LEAST_IN_SCOPE = 0.5  # under it, a message is taken to be out of scope
LEAST_DISTANCE = 1e-3  # nearer vectors are those of one text
# By the encoder's bits. Fine-tuning puts the rows of one intent very close, but 8 bits move a
# vector by up to about 0.01.
_SAME_TEXT = {32: 1e-5, 8: 0.03}


def out_of_scope_mask(grammar: Grammar) -> np.ndarray:
    return np.array([means_out_of_scope(intent) for intent in grammar.intents], bool)


class ScopeFeatures(NamedTuple):
    """What a network made of some messages."""

    vectors: np.ndarray  # (N, width)
    folds: np.ndarray  # (N,)
    top: np.ndarray  # (N,): the probability of the likeliest intent in scope, or 0 without intents
    outside: np.ndarray  # (N,): the probability of the intent for unrelated messages

    @classmethod
    def of(
        cls,
        guesses: Sequence[Guess],
        folds: Sequence[int],
        grammar: Grammar,
        temperature: float,
        width: int,
    ) -> "ScopeFeatures":
        vectors = np.array([guess.vector for guess in guesses], np.float32).reshape(-1, width)
        logits = np.reshape([g.intents for g in guesses], (len(guesses), len(grammar.intents)))
        chances, outside = intent_chances(logits, temperature), out_of_scope_mask(grammar)
        top = chances[:, ~outside].max(1, initial=0)
        return cls(vectors, np.array(folds, np.int32), top, chances[:, outside].sum(1))

    def only(self, rows: Any) -> "ScopeFeatures":
        return ScopeFeatures(*(field[rows] for field in self))

    def joined(self, other: "ScopeFeatures") -> "ScopeFeatures":
        return ScopeFeatures(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))


class Scope(NamedTuple):
    """Remembers the unit vectors of messages in scope, and of unrelated ones.

    The chance of being in scope is a logistic regression on a message's similarity to the nearest
    of each kind, and on the probability of its likeliest intent. It is at most the ratio of those
    two distances, so a message that is known to be unrelated gets 0.
    """

    centre: np.ndarray  # (width,): what is subtracted from each vector first
    vectors: np.ndarray  # (N, width): those in scope come first
    folds: np.ndarray  # (N,)
    is_related: np.ndarray  # (N,)
    weights: np.ndarray  # of the `features`

    def unit(self, vectors: np.ndarray) -> np.ndarray:
        centred = vectors - self.centre
        return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-6)

    def remembers(self, vector: np.ndarray, bits: int) -> bool:
        """Says whether a vector is that of a training row or, in 8 bits, of its near twin."""
        similarities = (self.vectors @ self.unit(vector[None])[0])[self.is_related]
        return bool(similarities.max(initial=0) > 1 - _SAME_TEXT[bits])

    def features(self, seen: ScopeFeatures) -> np.ndarray:
        """A message with a fold is not compared with the remembered ones of that fold."""
        similarities = self.unit(seen.vectors) @ self.vectors.T
        for fold in set(seen.folds.tolist()) - {NO_FOLD}:
            similarities[np.ix_(seen.folds == fold, self.folds == fold)] = 0
        nearest = (x.max(1, initial=0) for x in np.split(similarities, [self.is_related.sum()], 1))
        return np.stack([np.ones(len(seen.top)), *nearest, seen.top], 1)

    def chances(self, seen: ScopeFeatures) -> np.ndarray:
        features = self.features(seen)
        to_related, to_unrelated = np.maximum(1 - features[:, 1:3].T, LEAST_DISTANCE)
        bound = np.minimum(to_unrelated / to_related, np.maximum(1 - seen.outside, 0))
        return np.minimum(sigmoid(features @ self.weights), bound)
