"""Turns the step probabilities of a tree into the chance that the whole tree is right."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

LEAST_DOUBT = 1e-6


def features(log_probabilities: np.ndarray) -> np.ndarray:
    """Returns a constant, the doubt in the weakest step, the doubt in all, and the length.

    Smoothing takes a little from every step, so the bare product mostly measures length.
    """
    doubts = -np.array([log_probabilities.min(), log_probabilities.sum()], np.float64)
    return np.array([1.0, *np.log(doubts + LEAST_DOUBT), np.log(len(log_probabilities))])


def confidence(weights: Sequence[float], log_probabilities: np.ndarray) -> float:
    return float(expit(features(log_probabilities) @ weights))


def fit_confidence(steps: Sequence[np.ndarray], correct: Sequence[bool]) -> tuple[float, ...]:
    """Fits a logistic regression on validation rows, and returns the weights of `features`.

    Platt's (1999) targets stand in for 0 and 1, so that rows that are few, all right or all wrong
    give no certainty.
    """
    right = sum(correct)
    targets = np.where(correct, (right + 1) / (right + 2), 1 / (len(correct) - right + 2))
    x = np.array([features(row)[1:] for row in steps])
    model = LogisticRegression(max_iter=1000).fit(
        np.concatenate([x, x]),
        np.repeat([1, 0], len(x)),
        sample_weight=np.concatenate([targets, 1 - targets]),
    )
    return (float(model.intercept_[0]), *model.coef_[0].tolist())
