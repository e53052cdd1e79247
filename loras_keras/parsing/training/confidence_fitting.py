"""Fits the regressions and the temperature that make a parser's confidences."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_expit, log_softmax, softmax

from loras_keras.parsing.confidence import PRIOR, features

_PRIOR_DEVIATION = 0.5
_TEMPERATURES = 0.1, 10.0


def fit_confidence(
    steps: Sequence[np.ndarray],
    correct: Sequence[bool],
    prior: tuple[float, ...] = PRIOR,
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
