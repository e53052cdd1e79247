"""Turns step probabilities into the chances that a tree, a slot and an intent are right."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loras_keras.parsing.grammars.grammar import Grammar

LEAST_DOUBT = 1e-6
# The most that a slot gets inside a label that never held it. The rows cannot calibrate such slots,
# since they hold none, and under half of them are right.
DOUBTFUL_SLOT = 0.5

# What a fit starts from, and stays near on few rows: the odds fall as the doubt grows.
PRIOR = (0.0, -0.35, -0.35, 0.0)


class ConfidencePrior(NamedTuple):
    """What a kind of network is known to need, and how many rows of evidence that is worth.

    Before the late rows join, a network is less sure of equally good answers than it ends up. The
    last two factors make up for that, in the intents' logits and in the other steps' doubts.
    """

    tree: tuple[float, ...] = PRIOR
    slot: tuple[float, ...] = PRIOR
    temperature: float = 1.0
    scope: tuple[float, ...] = (-3.0, 12.0, -4.0, 2.0)  # the weights of `Scope.features`
    rows: float = 0
    slotless: tuple[float, ...] | None = None  # if not the weights of the trees with slots
    early_logits: float = 1.0
    early_doubts: float = 1.0


def features(log_probabilities: np.ndarray) -> np.ndarray:
    """Returns a constant, the doubt in the weakest step, the doubt in all, and the length.

    Smoothing takes a little from every step, so the bare product mostly measures length.
    """
    doubts = -np.array([log_probabilities.min(), log_probabilities.sum()], np.float64)
    return np.array([1.0, *np.log(doubts + LEAST_DOUBT), np.log(len(log_probabilities))])


def confidence(weights: Sequence[float], log_probabilities: np.ndarray) -> float:
    """Returns the chance that these steps, of a tree or of one slot, are all right."""
    return float(sigmoid(features(log_probabilities) @ weights))


def steps_after_intent(log_probabilities: np.ndarray, grammar: Grammar) -> np.ndarray:
    return log_probabilities[1:] if grammar.intents else log_probabilities


def intent_chances(logits: np.ndarray, temperature: float) -> np.ndarray:
    logits = logits.astype(np.float64)
    odds = np.exp((logits - logits.max(-1, keepdims=True, initial=-np.inf)) / temperature)
    return odds / odds.sum(-1, keepdims=True)


def sigmoid(x: np.ndarray) -> np.ndarray:
    """Spares the light runtime SciPy, which is larger than ONNX Runtime."""
    return np.exp(-np.logaddexp(0, -x))
