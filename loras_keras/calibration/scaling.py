"""Fits a scale and a bias for the classes, or the sigmoids, that the rows give evidence of.

A class with few rows keeps the temperature's scale and no bias. Its absence is more often an
accident of the split than a sign that the model should stop predicting it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, log_expit, log_softmax, logsumexp, softmax
from scipy.stats import chi2

from loras_keras.calibration.temperature import blocks_of, log_sums
from loras_keras.classifier.predictions import Predictions

FEW = 5  # rows of a class
_LEVEL = 0.01  # the chance of finding a bias in a model that has none
_WIDE_PRIOR = 0.1  # the precision of a bias that is then tested
_LOWEST = -1e4

Cost = Callable[[np.ndarray], tuple[float, np.ndarray]]


class Scaling(NamedTuple):
    scale: np.ndarray
    bias: np.ndarray


def well_known(rows: Predictions) -> np.ndarray:
    """Says which classes have enough rows."""
    if rows.labels.ndim == 2:
        return rows.labels.sum(0) >= FEW
    return np.bincount(rows.labels, minlength=rows.logits.shape[1]) >= FEW


def log_odds(rows: Predictions) -> np.ndarray:
    return np.clip(np.diff(rows.logits.astype(np.float64))[:, 0], _LOWEST, -_LOWEST)


def vector_scaling(rows: Predictions, inverse: float) -> Scaling:
    """Has a standard normal prior on each bias, and on each log scale around the `inverse` of T."""
    classes = _KnownClasses(rows, inverse)
    if classes.count < 2:
        return classes.scaling(np.zeros(classes.count), np.zeros(classes.count))
    curvature = np.tile(classes.sizes, 2)
    found, _ = _minimise(classes.cost, curvature, np.ones_like(curvature))
    return classes.scaling(*np.split(found, 2))


def class_bias(rows: Predictions, inverse: float) -> Scaling | None:
    """Fits one scale and a bias for each class, if the rows show a bias."""
    classes = _KnownClasses(rows, inverse)
    if (count := classes.count) < 2:
        return None

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = classes.cost(np.r_[np.full(count, parameters[0]), parameters[1:]])
        return value, np.r_[gradient[:count].sum(), gradient[count:]]

    effect = _design_effect(*classes.squared_errors())
    if (found := _significant(cost, classes.sizes, count - 1, effect)) is None:
        return None
    classes = _KnownClasses(rows, inverse * np.exp(found[0]))
    return classes.scaling(np.zeros(count), found[1:])


def sigmoid_bias(rows: Predictions, inverse: float, sigmoids: int) -> Scaling | None:
    """Fits one scale and a bias for each sigmoid, if the rows show a bias."""
    columns = np.zeros(len(rows.labels), int) if rows.columns is None else rows.columns
    z, y = log_odds(rows) * inverse, rows.share_of(1)
    sizes = np.minimum(*(np.bincount(columns, share, sigmoids) for share in (y, 1 - y)))
    weights = rows.row_weights * (sizes >= FEW)[columns]

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = z * np.exp(parameters[0])
        odds = scaled + parameters[1:][columns]
        errors = weights * (expit(odds) - y)
        likelihood = y * log_expit(odds) + (1 - y) * log_expit(-odds)
        return -weights @ likelihood, np.r_[errors @ scaled, np.bincount(columns, errors, sigmoids)]

    if not (freedom := int((sizes >= FEW).sum())):
        return None
    errors = weights * (expit(z) - y)
    groups, index = np.unique(rows.examples * sigmoids + columns, return_inverse=True)
    of_examples = np.bincount(groups % sigmoids, np.bincount(index, errors) ** 2, sigmoids)
    effect = _design_effect(of_examples, np.bincount(columns, errors**2, sigmoids))
    if (found := _significant(cost, sizes, freedom, effect)) is None:
        return None
    return Scaling(np.full(sigmoids, inverse * np.exp(found[0])), found[1:])


def platt_scaling(rows: Predictions) -> np.ndarray:
    """Platt's targets stand in for 0 and 1, so that rows that are few give no certainty."""
    z, y, weights = log_odds(rows), rows.share_of(1), rows.row_weights
    ones, zeros, unit = weights @ y, weights @ (1 - y), max(1, z.std())
    targets = y * (ones + 1) / (ones + 2) + (1 - y) / (zeros + 2)
    features, weights = np.c_[z / unit, np.ones_like(z)], weights / weights.sum()

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        odds = features @ parameters
        likelihood = targets * log_expit(odds) + (1 - targets) * log_expit(-odds)
        return -weights @ likelihood, (weights * (expit(odds) - targets)) @ features

    return minimize(cost, [1.0, 0.0], jac=True, tol=1e-8).x / [unit, 1]


def _design_effect(of_examples: np.ndarray, of_rows: np.ndarray) -> float:
    """Returns how many rows weigh as much as an independent one (Rao and Scott, 1981).

    The pixels of an image, or the words of a text, err together. It takes each class's sum of
    squared errors, with and without first adding up an example's. The worst classes count most.
    """
    ratios = np.maximum(1, of_examples / (of_rows + 1e-30))
    return ratios @ ratios / ratios.sum()


def _significant(cost: Cost, sizes: np.ndarray, freedom: int, effect: float) -> np.ndarray | None:
    """Fits a log scale and biases, tests their likelihood ratio, and shrinks them (James–Stein)."""
    prior = np.r_[1, np.full(len(sizes), _WIDE_PRIOR)]
    found, gain = _minimise(cost, np.r_[sizes.sum(), sizes], prior)
    if (statistic := 2 * gain / effect) < chi2.isf(_LEVEL, freedom):
        return None
    return found * (1 - freedom / statistic)


def _minimise(cost: Cost, curvature: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, float]:
    """Returns the most probable parameters, and how much lower their cost is than that of zeros."""
    unit = 1 / np.sqrt(curvature + prior)  # in which a frequent class and a rare one move alike

    def with_prior(steps: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = cost(parameters := steps * unit)
        return value + prior @ parameters**2 / 2, (gradient + prior * parameters) * unit

    start, bounds = np.zeros_like(unit), np.c_[-20 / unit, 20 / unit]
    options = {"maxiter": 100, "ftol": 1e-8}
    found = minimize(with_prior, start, jac=True, bounds=bounds, options=options).x * unit
    return found, cost(start)[0] - cost(found)[0]


class _KnownClasses:
    """The likelihood of a row's label, given that it is a `well_known` one, in blocks of rows."""

    def __init__(self, rows: Predictions, inverse: float) -> None:
        self.rows, self.inverse, self.known = rows, inverse, well_known(rows)
        self.count = int(self.known.sum())
        self.sizes = np.bincount(rows.classes, minlength=len(self.known))[self.known].astype(float)
        self._log_sums = (rows.logits.max(1) + log_sums(rows.logits, 1))[:, None].astype("float32")

    def cost(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Takes the known classes' log scales and then their biases."""
        log_scale, bias = np.split(parameters.astype("float32"), 2)
        value, gradient = 0.0, np.zeros((2, self.count))
        for _, z, targets in self._known_blocks():
            log_q = log_softmax((z := z * np.exp(log_scale)) + bias, axis=1)
            errors = np.exp(log_q) * targets.sum(1, keepdims=True) - targets
            value -= np.einsum("nk,nk->n", targets, log_q).sum(dtype=float)
            gradient += np.einsum("nk,nk->k", errors, z), errors.sum(0)
        return value, gradient.ravel()

    def squared_errors(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns what `_design_effect` takes, at the temperature."""
        examples, index = np.unique(self.rows.examples, return_inverse=True)
        if len(examples) == len(index):
            return np.ones(self.count), np.ones(self.count)
        sums, squares = np.zeros((len(examples), self.count), "float32"), np.zeros(self.count)
        for part, z, targets in self._known_blocks():
            errors = softmax(z, axis=1) * targets.sum(1, keepdims=True) - targets
            starts = np.flatnonzero(np.diff(index[part], prepend=-1))
            np.add.at(sums, index[part][starts], np.add.reduceat(errors, starts))
            squares += np.einsum("nk,nk->k", errors, errors)
        return np.einsum("nk,nk->k", sums, sums), squares

    def scaling(self, log_scale: np.ndarray, bias: np.ndarray) -> Scaling:
        """Shifts the biases together, so that the other classes keep their mean probability."""
        result = Scaling(np.full(len(self.known), self.inverse), np.zeros(len(self.known)))
        result.scale[self.known] *= np.exp(log_scale)
        result.bias[self.known] = bias
        if bias.any() and not self.known.all():
            wanted = logsumexp(log_expit(self._odds_of_others(1, 0)))
            odds = self._odds_of_others(np.exp(log_scale), bias)

            def excess(shift: float) -> float:
                return logsumexp(log_expit(odds - shift)) - wanted

            if excess(_LOWEST) > 0 > excess(-_LOWEST):
                result.bias[self.known] += brentq(excess, _LOWEST, -_LOWEST)
        return result

    def _odds_of_others(self, scale: np.ndarray | int, bias: np.ndarray | int) -> np.ndarray:
        """Returns each row's log-odds of a class that is not known."""
        odds = [
            logsumexp(z[:, ~self.known], 1) - logsumexp(z[:, self.known] * scale + bias, 1)
            for _, z in self._blocks()
        ]
        return np.concatenate(odds, dtype=float)

    def _known_blocks(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yields the known classes' log p and weighted labels."""
        classes, weights = np.flatnonzero(self.known), self.rows.row_weights
        for part, z in self._blocks():
            labels = self.rows.labels[part]
            targets = labels[:, classes] if labels.ndim == 2 else labels[:, None] == classes
            targets = np.multiply(targets, weights[part, None], dtype="float32")
            yield part, z if self.known.all() else z[:, classes], targets

    def _blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yields log p at the temperature."""
        for part in blocks_of(self.rows.logits):
            z = (self.rows.logits[part] - self._log_sums[part]) * np.float32(self.inverse)
            yield part, np.maximum(z, _LOWEST)
