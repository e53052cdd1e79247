"""Learns a parser's `Scope` from its own rows and from built-in unrelated messages."""

import re
from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from loras_keras.parsing.confidence import ConfidencePrior
from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.scope import LEAST_DISTANCE, Scope, ScopeFeatures

UNRELATED_SHARE = 0.1  # of a bot's messages, as `in_scope` assumes
FILLER = re.compile(r"[.?!*-]+|h+m+|u+[hm]+")  # near to `yes` and `no`, but neither
_PARTS = 5  # an unrelated message is not compared with those of its own part
_USUAL_SIMILARITY = 0.7  # of a new row to its nearest training row, if no row is held out

_DEVIATIONS = np.array([30.0, 6.0, 3.0, 2.0])  # of the weights from their prior
_BOUNDS = (None, None), (1, None), (None, 0), (0, None)


def unrelated_messages() -> list[str]:
    """Returns general questions, small talk and junk. A language model wrote them."""
    return resources.files(__package__).joinpath("unrelated.txt").read_text("utf-8").splitlines()


class KnownMessages(NamedTuple):
    """What a network makes of the messages that a `Scope` can remember."""

    related: ScopeFeatures  # training rows in scope
    own_unrelated: ScopeFeatures  # the team's own examples of what is out of scope
    built_in: ScopeFeatures  # the `unrelated_messages`


def fit_scope(
    held_out: ScopeFeatures,
    stages: Sequence[KnownMessages],
    centred: bool,
    is_filler: Sequence[bool] | bool = False,
    prior: Sequence[float] = ConfidencePrior().scope,
) -> list[Scope]:
    """Returns a scope for each stage of a network. All have the weights that suit the first.

    A built-in message is left out if it is nearer to the rows than most held-out rows are.

    Args:
        held_out: Rows in scope that the first stage, or the member that judged them, has not seen.
        stages: The same messages, as each stage sees them.
        centred: Whether the vectors share a large component, as all but a sentence encoder's do.
        is_filler: Which built-in messages are left out only if they are among the rows.
        prior: The weights that the fit starts from, and stays near on few rows.
    """
    start, first = np.array(prior), stages[0]
    scope, _ = _remembering(first, False, centred)
    nearest = scope.features(held_out)[:, 1]
    usual = np.median(nearest) if nearest.size else _USUAL_SIMILARITY
    is_apart = scope.features(first.built_in)[:, 1] < np.where(is_filler, 1 - LEAST_DISTANCE, usual)
    scope, unrelated = _remembering(first, is_apart, centred)
    weights = _weights([scope.features(held_out), scope.features(unrelated)], start)
    return [_remembering(stage, is_apart, centred)[0]._replace(weights=weights) for stage in stages]


def _remembering(
    known: KnownMessages, is_apart: np.ndarray | bool, centred: bool
) -> tuple[Scope, ScopeFeatures]:
    """Returns a scope without weights, and the unrelated messages that it remembers."""
    related = known.related if known.related.folds.size else known.built_in
    is_apart = np.broadcast_to(is_apart, known.built_in.folds.shape)
    unrelated = known.own_unrelated.joined(known.built_in.only(is_apart))
    parts = np.arange(len(unrelated.folds)) % _PARTS
    unrelated = unrelated._replace(
        folds=np.where(unrelated.folds == NO_FOLD, parts, unrelated.folds)
    )
    both = related.joined(unrelated)
    is_related = np.arange(len(both.folds)) < len(related.folds)
    centre = related.vectors.mean(0) * centred
    scope = Scope(centre, both.vectors, both.folds, is_related, np.zeros(0))
    return scope._replace(vectors=scope.unit(both.vectors)), unrelated


def _weights(features: Sequence[np.ndarray], prior: np.ndarray) -> np.ndarray:
    """Fits a logistic regression to rows in and out of scope, weighted to `UNRELATED_SHARE`."""
    counts = np.array([len(rows) for rows in features])
    shares = np.array([1 - UNRELATED_SHARE, UNRELATED_SHARE]) * 2 * counts.min()
    x, signs = np.concatenate(features), np.repeat([1, -1], counts)
    importance = np.repeat(shares / np.maximum(counts, 1), counts)

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins, pull = signs * (x @ weights), (weights - prior) / _DEVIATIONS**2
        value = pull @ (weights - prior) / 2 - importance @ log_expit(margins)
        return value, pull - (importance * signs * expit(-margins)) @ x

    return minimize(cost, prior, jac=True, bounds=_BOUNDS).x
