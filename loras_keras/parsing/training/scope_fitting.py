"""Learns a parser's `Scope` from its own rows and from built-in unrelated messages."""

import re
from collections.abc import Sequence
from importlib import resources

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.scope import LEAST_DISTANCE, Scope, ScopeFeatures

UNRELATED_SHARE = 0.1  # of a bot's messages, as `in_scope` assumes
FILLER = re.compile(r"[.?!*-]+|h+m+|u+[hm]+")  # near to `yes` and `no`, but neither
_PARTS = 5  # an unrelated message is not compared with those of its own part

# The fit starts from these weights of `Scope.features`, and stays near them on few rows.
_PRIOR = np.array([-3.0, 12.0, -4.0, 2.0])
_DEVIATIONS = np.array([30.0, 6.0, 3.0, 2.0])
_BOUNDS = (None, None), (1, None), (None, 0), (0, None)


def unrelated_messages() -> list[str]:
    """Returns general questions, small talk and junk. A language model wrote them."""
    return resources.files(__package__).joinpath("unrelated.txt").read_text("utf-8").splitlines()


def fit_scope(
    related: ScopeFeatures,
    held_out: ScopeFeatures,
    own_unrelated: ScopeFeatures,
    built_in: ScopeFeatures,
    centred: bool,
    is_filler: Sequence[bool] | bool = False,
) -> Scope:
    """A built-in message is left out if it is nearer to the rows than most held-out rows are.

    Args:
        related: Training rows in scope, to remember.
        held_out: Rows in scope that the network, or the member that judged them, has not seen.
        own_unrelated: The team's own examples of what is out of scope.
        built_in: The `unrelated_messages`.
        centred: Whether the vectors share a large component, as all but a sentence encoder's do.
        is_filler: Which built-in messages are left out only if they are among the rows.
    """
    centre = related.vectors.mean(0) * centred
    scope = _remembering(centre, related, built_in.only([]))
    usual = np.median(scope.features(held_out)[:, 1])
    is_apart = scope.features(built_in)[:, 1] < np.where(is_filler, 1 - LEAST_DISTANCE, usual)
    unrelated = own_unrelated.joined(built_in.only(is_apart))
    parts = np.arange(len(unrelated.folds)) % _PARTS
    unrelated = unrelated._replace(
        folds=np.where(unrelated.folds == NO_FOLD, parts, unrelated.folds)
    )
    scope = _remembering(centre, related, unrelated)
    return scope._replace(weights=_weights([scope.features(held_out), scope.features(unrelated)]))


def _remembering(centre: np.ndarray, related: ScopeFeatures, unrelated: ScopeFeatures) -> Scope:
    both = related.joined(unrelated)
    is_related = np.arange(len(both.folds)) < len(related.folds)
    scope = Scope(centre, both.vectors, both.folds, is_related, _PRIOR)
    return scope._replace(vectors=scope.unit(both.vectors))


def _weights(features: Sequence[np.ndarray]) -> np.ndarray:
    """Fits a logistic regression to rows in and out of scope, weighted to `UNRELATED_SHARE`."""
    counts = np.array([len(rows) for rows in features])
    shares = np.array([1 - UNRELATED_SHARE, UNRELATED_SHARE]) * 2 * counts.min()
    x, signs = np.concatenate(features), np.repeat([1, -1], counts)
    importance = np.repeat(shares / np.maximum(counts, 1), counts)

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins, pull = signs * (x @ weights), (weights - _PRIOR) / _DEVIATIONS**2
        value = pull @ (weights - _PRIOR) / 2 - importance @ log_expit(margins)
        return value, pull - (importance * signs * expit(-margins)) @ x

    return minimize(cost, _PRIOR, jac=True, bounds=_BOUNDS).x
