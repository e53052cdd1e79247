"""The ways to calibrate one output, and the choice among them.

Each is fitted in NumPy, and then becomes Keras layers.
"""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import keras
import numpy as np
from scipy.special import expit, log_softmax, softmax
from sklearn.isotonic import IsotonicRegression

from loras_keras.calibration import scaling
from loras_keras.calibration.layers import IsotonicCalibration, VectorScaling
from loras_keras.calibration.temperature import best_temperature, blocks_of, log_sums
from loras_keras.classifier.predictions import Output, Predictions
from loras_keras.layers.temperature_scaling import TemperatureScaling

_FOLDS = 5
_IDENTITY = np.array([0.0, 1.0]), np.array([0.0, 1.0])

Blocks = Iterable[tuple[np.ndarray, np.ndarray]]  # places of rows, and their probabilities


class Calibrator(Protocol):
    def probabilities(self, rows: Predictions) -> np.ndarray: ...

    def layers(self, output: Output, suffix: str) -> list[keras.Layer]:
        """Returns the layers that turn the model's output into those probabilities."""


class Temperature(NamedTuple):
    """Divides all logits by one number (Guo et al., 2017), and may add a bias to each."""

    temperature: float
    bias: np.ndarray | None = None
    sigmoids: int = 0

    @classmethod
    def fit(cls, rows: Predictions, sigmoids: int) -> "Temperature":
        return cls(best_temperature(rows.logits, rows.labels, rows.weights))

    @classmethod
    def fit_with_bias(cls, rows: Predictions, sigmoids: int) -> "Temperature":
        plain = cls.fit(rows, sigmoids)
        if sigmoids:
            found = scaling.sigmoid_bias(rows, 1 / plain.temperature, sigmoids)
        else:
            found = scaling.class_bias(rows, 1 / plain.temperature)
        return plain if found is None else cls(1 / found.scale[0], found.bias, sigmoids)

    def probabilities(self, rows: Predictions) -> np.ndarray:
        if self.bias is None:
            return softmax(rows.logits / self.temperature, axis=1)
        scale = np.full_like(self.bias, 1 / self.temperature)
        return Vector(scale, self.bias, self.sigmoids).probabilities(rows)

    def layers(self, output: Output, suffix: str) -> list[keras.Layer]:
        options = _options(output, f"temperature_scaling{suffix}")
        layer = TemperatureScaling(self.temperature, bias=self.bias, **options)
        if not output.from_logits:
            return [layer]
        if output.sigmoids or options["axis"] == -1:  # `Softmax` reads a mask as one of classes
            activation = "sigmoid" if output.sigmoids else "softmax"
            return [layer, keras.layers.Activation(activation, dtype="float32")]
        return [layer, keras.layers.Softmax(options["axis"], dtype="float32")]


class Vector(NamedTuple):
    """A scale and a bias for each class (Guo et al., 2017), or for each sigmoid (Platt, 1999)."""

    scale: np.ndarray
    bias: np.ndarray
    sigmoids: int

    @classmethod
    def fit(cls, rows: Predictions, sigmoids: int) -> "Vector":
        inverse = 1 / best_temperature(rows.logits, rows.labels, rows.weights)
        if not sigmoids:
            return cls(*scaling.vector_scaling(rows, inverse), 0)
        parts = _by_sigmoid(rows, sigmoids)
        found = [(inverse, 0) if part is None else scaling.platt_scaling(part) for part in parts]
        scale, bias = np.array(found).T
        return cls(scale, bias, sigmoids)

    def probabilities(self, rows: Predictions) -> np.ndarray:
        if not self.sigmoids:
            return softmax(log_softmax(rows.logits, axis=1) * self.scale + self.bias, axis=1)
        columns = 0 if rows.columns is None else rows.columns
        return _both(expit(scaling.log_odds(rows) * self.scale[columns] + self.bias[columns]))

    def layers(self, output: Output, suffix: str) -> list[keras.Layer]:
        layer = VectorScaling(len(self.scale), **_options(output, f"vector_scaling{suffix}"))
        layer.set_weights([self.scale, self.bias])
        return [layer]


class Isotonic(NamedTuple):
    """A rising curve for each class's probability (Zadrozny and Elkan, 2002)."""

    curves: list[tuple[np.ndarray, np.ndarray]]
    sigmoids: int

    @classmethod
    def fit(cls, rows: Predictions, sigmoids: int) -> "Isotonic":
        """A class with few rows keeps its probability, and the others share what it leaves."""
        if sigmoids:
            curves = [
                _IDENTITY
                if part is None
                else _curve(expit(scaling.log_odds(part)), part.share_of(1), part.row_weights)
                for part in _by_sigmoid(rows, sigmoids)
            ]
            return cls(curves, sigmoids)
        known, log_sum = scaling.well_known(rows), rows.logits.max(1) + log_sums(rows.logits, 1)

        def chances(k: int) -> np.ndarray:
            return np.exp(rows.logits[:, k] - log_sum)

        left = 1 - sum(chances(k) for k in np.flatnonzero(~known).tolist())
        mass = known[rows.labels] if rows.labels.ndim == 1 else rows.labels @ known
        curves = [_IDENTITY] * len(known)
        for k in np.flatnonzero(known).tolist():
            targets = left * rows.share_of(k) / np.maximum(mass, 1e-12)
            curves[k] = _curve(chances(k), targets, rows.row_weights * mass)
        return cls(curves, 0)

    def probabilities(self, rows: Predictions) -> np.ndarray:
        chances = softmax(rows.logits, axis=1)
        if self.sigmoids:
            result = np.zeros(len(chances))
            for k, curve in enumerate(self.curves):
                own = slice(None) if rows.columns is None else rows.columns == k
                result[own] = np.interp(chances[own, 1], *curve)
            return _both(result)
        result = np.transpose(
            [np.interp(p, *c) for p, c in zip(chances.T, self.curves, strict=True)]
        )
        result = np.where(result.any(1, keepdims=True), result, chances)
        return result / result.sum(1, keepdims=True)

    def layers(self, output: Output, suffix: str) -> list[keras.Layer]:
        knots = max(2, *(len(x) for x, _ in self.curves))
        options = _options(output, f"isotonic_calibration{suffix}")
        layer = IsotonicCalibration(len(self.curves), knots, **options)
        padded = [[np.pad(x, (0, knots - len(x)), "edge") for x in pair] for pair in self.curves]
        layer.set_weights(list(np.transpose(padded, (1, 0, 2))))
        return [layer]


# How to fit each, from the simplest to the most flexible.
CALIBRATORS: dict[str, Any] = {
    "temperature": Temperature.fit,
    "bias_corrected": Temperature.fit_with_bias,
    "vector": Vector.fit,
    "isotonic": Isotonic.fit,
}


def held_out(output: Output, method: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Calibrates each fold by the others. The rows of a sequence or an image stay together."""
    rows = output.rows
    examples, index = np.unique(rows.examples, return_inverse=True)
    if len(examples) < 2:
        raise ValueError("Expected 2 or more examples to cross-validate on. Received: 1")
    folds = (np.random.default_rng(0).permutation(len(examples)) % _FOLDS)[index]
    for fold in np.unique(folds):
        with warnings.catch_warnings(action="ignore"):  # the fit on all rows gives its own
            fitted = CALIBRATORS[method](rows.take(folds != fold), output.sigmoids)
        places = np.flatnonzero(folds == fold)
        for part in blocks_of(rows.logits[: len(places)]):
            yield places[part], fitted.probabilities(rows.take(places[part]))


def best_method(rows: Predictions, results: Mapping[str, Blocks]) -> str:
    """Returns the simplest method whose Brier score is within a standard error of the best."""
    errors = {method: _squared_errors(rows, blocks) for method, blocks in results.items()}
    best = min(errors.values(), key=np.sum)
    return next(
        method
        for method, own in errors.items()
        if (own - best).mean() <= (own - best).std() / np.sqrt(len(own))
    )


def _squared_errors(rows: Predictions, blocks: Blocks) -> np.ndarray:
    """Returns a weighted sum for each example."""
    errors, classes = np.zeros(len(rows.labels)), np.arange(rows.logits.shape[1])
    for places, chances in blocks:
        labels = rows.labels[places]
        targets = labels if labels.ndim == 2 else labels[:, None] == classes
        errors[places] = ((chances - targets) ** 2).sum(1)
    return np.bincount(np.unique(rows.examples, return_inverse=True)[1], errors * rows.row_weights)


def _options(output: Output, name: str) -> dict[str, Any]:
    axis = -1 if output.axis is None else output.axis
    sigmoid = output.sigmoids > 0
    return {"from_logits": output.from_logits, "axis": axis, "sigmoid": sigmoid, "name": name}


def _both(chances: np.ndarray) -> np.ndarray:
    return np.c_[1 - chances, chances]


def _by_sigmoid(rows: Predictions, sigmoids: int) -> Iterator[Predictions | None]:
    """Yields each sigmoid's rows, or `None` if they hold too few ones or too few zeros."""
    for k in range(sigmoids):
        own = rows if rows.columns is None else rows.take(rows.columns == k)
        yield own if scaling.well_known(own).all() else None


def _curve(chances: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[Any, Any]:
    fitted = IsotonicRegression().fit(chances.astype(np.float64), targets, weights)
    return fitted.X_thresholds_, fitted.y_thresholds_
