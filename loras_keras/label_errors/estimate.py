"""From predictions for unseen rows to the chance that each label is wrong, and to their number."""

import math

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from loras_keras.calibration.temperature import blocks_of

_UNSURE_SHARES = 0.0, 0.3, 0.5, 0.7  # of each predicted class's rows, which are left out
_LEAST_WRONG = 0.005
_EVEN_ROWS, _EVEN_SHARE = 10, 0.5  # rows with even noise, which are added to each class's own


def is_beaten(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A label that ties with the best class is not."""
    return scores[np.arange(len(labels)), labels] < scores.max(1)


def most_suspect(
    chances: np.ndarray, ids: np.ndarray, count: int, beaten: np.ndarray
) -> np.ndarray:
    """Flags up to `count` of the labels that are `beaten`."""
    order = np.lexsort([chances[np.arange(len(ids)), ids], ~beaten])
    return beaten & (np.argsort(order) < count)


def wrong_count(logits: np.ndarray, labels: np.ndarray) -> int:
    return _wrong(_confusions(logits, labels))


def true_class_chances(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, int]:
    """Weighs the probabilities, at their likeliest temperature, by the noise of each label.

    It also returns the `wrong_count`.
    """
    counts, size = _confusions(logits, labels), logits.shape[1]
    share = max(_wrong(counts) / len(labels), _LEAST_WRONG)
    frequency = (np.bincount(labels, minlength=size) + 0.01) / (len(labels) + 0.01 * size)
    rows = counts.sum(0)
    added = _EVEN_ROWS + _EVEN_SHARE * rows

    def joint(part: slice, log_scale: float) -> np.ndarray:
        given, block = labels[part, None], logits[part].astype(np.float64)
        even = np.where(
            given == np.arange(size), 1 - share, share * frequency[given] / (1 - frequency)
        )
        noise = (counts[labels[part]].toarray() + added * even) / (rows + added)
        return softmax(block * math.exp(log_scale), axis=1) * noise

    def loss(log_scale: float) -> float:
        return -sum(np.log(joint(part, log_scale).sum(1)).sum() for part in blocks_of(logits))

    best = minimize_scalar(loss, bounds=(-4, 3), options={"xatol": 0.01}).x
    chances = np.concatenate([joint(part, best) for part in blocks_of(logits)])
    return chances / chances.sum(1, keepdims=True), _wrong(counts)


def _confusions(logits: np.ndarray, labels: np.ndarray) -> sparse.csr_array:
    """Estimates the rows of each label (a row) and true class (a column).

    A model is nearly always right about the rows that it is surest of, so those stand for all that
    it puts into the same class. Where more rows give the same result within chance, they are used.
    """
    predicted, size = np.where(is_beaten(logits, labels), logits.argmax(1), labels), logits.shape[1]
    top = np.concatenate([np.partition(logits[part], -2)[:, -2:] for part in blocks_of(logits)])
    order = np.lexsort(
        [np.random.default_rng(0).random(len(top)), top[:, 1] - top[:, 0], predicted]
    )
    sizes = np.bincount(predicted, minlength=size)
    ranks = np.argsort(order) - (sizes.cumsum() - sizes)[predicted]

    def among(unsure: float) -> sparse.csr_array:
        left_out = (unsure * sizes).astype(int)
        sure = ranks >= left_out[predicted]
        weights = (sizes / np.maximum(sizes - left_out, 1))[predicted[sure]]
        return sparse.csr_array((weights, (labels[sure], predicted[sure])), (size, size))

    estimates, kept = [*map(among, _UNSURE_SHARES)], 1 - _UNSURE_SHARES[-1]
    seen = kept * _wrong(estimates[-1])
    most = (seen + 1 + math.sqrt(seen + 1)) / kept
    return next(counts for counts in estimates if _wrong(counts) <= most)


def _wrong(counts: sparse.csr_array) -> int:
    return round(counts.sum() - counts.trace())
