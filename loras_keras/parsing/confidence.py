"""Turns step probabilities into the chances that a tree, a slot and an intent are right."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_expit, log_softmax, softmax

from loras_keras.parsing.grammars.grammar import Grammar

LEAST_DOUBT = 1e-6
# The most that a slot gets inside a label that never held it. The rows cannot calibrate such slots,
# since they hold none, and under half of them are right.
DOUBTFUL_SLOT = 0.5

# What a fit starts from, and stays near on few rows: the odds fall as the doubt grows.
_PRIOR = (0.0, -0.35, -0.35, 0.0)
_PRIOR_DEVIATION = 0.5
_TEMPERATURES = 0.1, 10.0


class ConfidencePrior(NamedTuple):
    """What a kind of network is known to need, and how many rows of evidence that is worth.

    Before the late rows join, a network is less sure of equally good answers than it ends up. The
    last two factors make up for that, in the intents' logits and in the other steps' doubts.
    """

    tree: tuple[float, ...] = _PRIOR
    slot: tuple[float, ...] = _PRIOR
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
    return float(expit(features(log_probabilities) @ weights))


def steps_after_intent(log_probabilities: np.ndarray, grammar: Grammar) -> np.ndarray:
    return log_probabilities[1:] if grammar.intents else log_probabilities


def fit_confidence(
    steps: Sequence[np.ndarray],
    correct: Sequence[bool],
    prior: tuple[float, ...] = _PRIOR,
    prior_rows: float = 0,
) -> tuple[float, ...]:
    """Returns the weights of `features`: a logistic regression with a Gaussian prior on its slopes.

    Platt's (1999) targets stand in for 0 and 1, so that rows that are few, all right or all wrong
    give no certainty. The prior's own answers count as much as `prior_rows` more rows.
    """
    if not correct:
        return prior
    x, right = np.array([features(row) for row in steps]), sum(correct)
    targets = np.where(correct, (right + 1) / (right + 2), 1 / (len(correct) - right + 2))
    targets += (expit(x @ prior) - targets) * prior_rows / (prior_rows + len(correct))
    stiffness = (np.arange(len(prior)) > 0) / _PRIOR_DEVIATION**2

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        z, pull = x @ weights, stiffness * (weights - prior)
        likelihood = targets @ log_expit(z) + (1 - targets) @ log_expit(-z)
        return pull @ (weights - prior) / 2 - likelihood, pull + (expit(z) - targets) @ x

    return tuple(minimize(cost, prior, jac=True).x.tolist())


def intent_chances(logits: np.ndarray, temperature: float) -> np.ndarray:
    return softmax(logits.astype(np.float64) / temperature, -1) if logits.size else logits


def fit_intents(
    logits: Sequence[np.ndarray], labels: Sequence[int], prior: float = 1, prior_rows: float = 0
) -> float:
    """Returns the temperature of the root intent.

    As with Platt's targets, each label leaves a little to its strongest rival, so that rows that
    are all right do not drive the temperature to zero. `prior_rows` is as in `fit_confidence`.
    """
    if not labels or len(logits[0]) < 2:
        return prior
    z, doubt = np.array(logits, np.float64), 1 / (len(labels) + 2)
    is_label = np.equal.outer(labels, np.arange(z.shape[1]))
    rival = np.argmax(np.where(is_label, -np.inf, z), axis=1)
    targets = (1 - doubt) * is_label + doubt * np.equal.outer(rival, np.arange(z.shape[1]))
    targets += (softmax(z / prior, 1) - targets) * prior_rows / (prior_rows + len(labels))

    def cost(temperature: float) -> float:
        return -np.sum(targets * log_softmax(z / temperature, axis=1))

    return float(minimize_scalar(cost, bounds=_TEMPERATURES).x)
