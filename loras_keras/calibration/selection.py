"""Chooses among the calibrators by cross-validation."""

import warnings

import numpy as np

from loras_keras.calibration.calibrators import CALIBRATORS
from loras_keras.calibration.rows import Output, Predictions

_FOLDS = 5


def held_out_probabilities(output: Output, method: str) -> np.ndarray:
    """Calibrates each fold by the others. The rows of a sequence or an image stay together."""
    rows = output.rows
    examples, index = np.unique(rows.examples, return_inverse=True)
    if len(examples) < 2:
        raise ValueError("Expected 2 or more examples to cross-validate on. Received: 1")
    folds = (np.random.default_rng(0).permutation(len(examples)) % _FOLDS)[index]
    result = np.zeros(rows.logits.shape)
    with warnings.catch_warnings(action="ignore"):  # the fit on all rows gives its own
        for fold in np.unique(folds):
            fitted = CALIBRATORS[method].fit(rows.take(folds != fold), output.sigmoids)
            result[folds == fold] = fitted.probabilities(rows.take(folds == fold))
    return result


def best_method(rows: Predictions, held_out: dict[str, np.ndarray]) -> str:
    """Returns the simplest method whose Brier score is within a standard error of the best."""
    errors = {method: _squared_errors(rows, chances) for method, chances in held_out.items()}
    best = min(errors.values(), key=np.sum)
    return next(
        method
        for method, own in errors.items()
        if (own - best).mean() <= (own - best).std() / np.sqrt(len(own))
    )


def _squared_errors(rows: Predictions, chances: np.ndarray) -> np.ndarray:
    """Returns a weighted sum for each example."""
    size = chances.shape[1]
    targets = rows.labels if rows.labels.ndim == 2 else rows.labels[:, None] == np.arange(size)
    errors = ((chances - targets) ** 2).sum(1) * (1 if rows.weights is None else rows.weights)
    return np.bincount(np.unique(rows.examples, return_inverse=True)[1], errors)
