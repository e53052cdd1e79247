"""Lets a calibrator be fitted on labels of which some are wrong, given what the mistakes are."""

import copy
import warnings
from typing import NamedTuple

import numpy as np
from keras import ops
from scipy.optimize import minimize
from scipy.special import softmax

from loras_keras.calibration.temperature import blocks_of
from loras_keras.classifier.labels import as_array
from loras_keras.classifier.predictions import Predictions
from loras_keras.losses import RobustSmoothing

LEAST_GAIN, _LEAST_SHARE = 6, 0.02  # in log-likelihood, and of wrong labels, to believe in them
# Where the training labels look this wrong, a few hundred rows need to show less.
_LIKELY_SHARE, _LEAST_GAINS_IF_LIKELY = 0.1, ([200, 1000], [0.5, LEAST_GAIN])
# The log-likelihood that rules their share out. With two classes a doubt only leads to a question.
_LEAST_LOSS, _LEAST_LOSS_OF_TWO = 2, LEAST_GAIN
_SHARES, _LOG_SCALES = (7e-5, 0.7), (-7, 7)


class _Fit(NamedTuple):
    log_likelihood: float
    wrong_share: float
    true_classes: np.ndarray  # (N, K): the chance of each


def with_true_classes(
    rows: Predictions, loss: RobustSmoothing, is_sure: bool = True
) -> Predictions:
    """Replaces each label by the chance of each true class, if there is reason to doubt the labels.

    With two classes, the user has to be sure that they are wrong.
    """
    size = rows.logits.shape[1]
    if not loss.num_classes:  # a new one may serve other outputs too, and a loaded one has counts
        loss = copy.deepcopy(loss)
        loss._build(size)
    if size != loss.num_classes:
        raise ValueError(f"Expected `noise` for {size} classes. Received: {loss.num_classes}")
    if are_soft(rows):
        return rows
    if not (best := _likeliest_noise(rows, loss)):
        if is_sure:
            warnings.warn(
                "The validation labels are taken as right, since these rows do not clearly show "
                "wrong ones. With few rows, pass the loss that trained the model. No rows can show "
                "mistakes that the model has learned to repeat.",
                stacklevel=5,
            )
        return rows
    if size == 2 and not is_sure:
        raise ValueError(
            "Of two classes, wrong labels look just like an outcome that is partly random, and "
            "this data shows one or the other. Pass the loss as `noise` if the labels are wrong, "
            "or `noise=False` if they are right."
        )
    warnings.warn(
        f"Calibrating as if {best.wrong_share:.0%} of the validation labels were wrong. If they "
        "are right, as the record of an outcome that is partly random is, pass `noise=False`.",
        stacklevel=5,
    )
    return rows._replace(labels=best.true_classes)


def _likeliest_noise(rows: Predictions, loss: RobustSmoothing) -> _Fit | None:
    """Takes the share that the rows clearly show, or else that of training if it fits them.

    The learned noise also holds some of the model's own confusions, which clean labels would seem
    to confirm. So it is noise that is spread evenly that has to show, and the learned noise counts
    only where the training labels looked wrong.
    """
    table, share = loss._learned.table(), loss.wrong_share
    frequency = as_array(table.frequency)
    noisy, gain = with_even_noise(rows, frequency)
    shown = gain if noisy.wrong_share >= _LEAST_SHARE else 0
    if share <= _LIKELY_SHARE:
        return noisy if shown >= LEAST_GAIN else None
    if shown < np.interp(len(rows.labels), *_LEAST_GAINS_IF_LIKELY):
        as_trained = _fit(rows, _even_noise(rows, frequency), (share, share))
        lost = noisy.log_likelihood - gain - as_trained.log_likelihood  # against right labels
        least = _LEAST_LOSS_OF_TWO if len(frequency) == 2 else _LEAST_LOSS
        return as_trained if lost < least else None
    labels, classes = rows.classes.astype(np.int32), np.arange(len(frequency), dtype=np.int32)
    learned = [
        as_array(table.chances(*map(ops.convert_to_tensor, (labels[part, None], classes))))
        for part in blocks_of(rows.logits)
    ]
    fitted = _fit(rows, np.concatenate(learned), _SHARES)
    return max(fitted, noisy, key=lambda fit: fit.log_likelihood)


def are_soft(rows: Predictions) -> bool:
    """Soft labels state their own doubt."""
    return rows.labels.ndim == 2 and bool((rows.labels.max(1) < 0.999).any())


def with_even_noise(rows: Predictions, frequency: np.ndarray) -> tuple[_Fit, float]:
    """Returns the fit with wrong labels of that frequency, and what it gains over one without."""
    even = _even_noise(rows, frequency)
    clean, noisy = (_fit(rows, even, shares) for shares in ((0, 0), _SHARES))
    return noisy, noisy.log_likelihood - clean.log_likelihood


def _even_noise(rows: Predictions, frequency: np.ndarray) -> np.ndarray:
    labels = rows.classes[:, None]
    return frequency[labels] / (1 - frequency) * (labels != np.arange(len(frequency)))


def _fit(rows: Predictions, noise: np.ndarray, shares: tuple[float, float]) -> _Fit:
    """Fits a temperature, a bias for each class and the share of wrong labels, by likelihood.

    `noise` is the chance of each row's label, if it is wrong and the row is of each class.
    `shares` are the least and the most that can be wrong.
    """
    logits = np.maximum(rows.logits - rows.logits.max(1, keepdims=True), -1e4)
    labels, weights, parts = rows.classes, rows.row_weights, list(blocks_of(logits))

    def of_block(values: np.ndarray, part: slice) -> tuple[np.ndarray, np.ndarray]:
        """Returns the negative log-likelihood followed by its gradient, and the true classes."""
        scale, share, z = np.exp(values[0]), values[1], logits[part].astype(float)
        p, cells = softmax(scale * z + values[2:], axis=1), (np.arange(len(z)), labels[part])
        q = p * noise[part]
        if_right, if_wrong = p[cells] + 1e-100, q.sum(1)
        chance = (1 - share) * if_right + share * if_wrong
        q *= (share / chance)[:, None]
        q[cells] = (1 - share) * if_right / chance
        p -= q
        terms = -np.log(chance), scale * np.einsum("nk,nk->n", p, z), (if_right - if_wrong) / chance
        return np.r_[np.dot(terms, weights[part]), weights[part] @ p], q

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        sums, bias = np.sum([of_block(values, part)[0] for part in parts], 0), values[2:]
        return sums[0] + bias @ bias / 2, sums[1:] + np.r_[0, 0, bias]

    spread = np.median(-logits[logits < 0]) if logits.any() else 1
    log_scale, share = np.log(4 / spread).clip(*_LOG_SCALES), max(shares[0], shares[1] / 4)
    start = np.r_[log_scale, share, np.zeros(logits.shape[1])]
    bounds = [_LOG_SCALES, shares, *[(None, None)] * logits.shape[1]]
    best = minimize(loss, start, jac=True, bounds=bounds)
    true_classes = [of_block(best.x, part)[1].astype(logits.dtype) for part in parts]
    return _Fit(-best.fun, best.x[1], np.concatenate(true_classes))
