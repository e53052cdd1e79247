"""The ways to calibrate one output. Each is fitted in NumPy, and then becomes Keras layers."""

from typing import Any, NamedTuple, Protocol

import keras
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.isotonic import IsotonicRegression

from loras_keras.calibration.layers import IsotonicCalibration, VectorScaling
from loras_keras.calibration.rows import Output, Predictions
from loras_keras.calibration.temperature import best_temperature
from loras_keras.layers.temperature_scaling import TemperatureScaling

_FEW = 5  # a sigmoid with fewer rows of one kind shares the calibration of all the sigmoids


class Calibrator(Protocol):
    def probabilities(self, rows: Predictions) -> np.ndarray: ...

    def layers(self, output: Output, suffix: str) -> list[keras.Layer]:
        """Returns the layers that turn the model's output into those probabilities."""


class Temperature(NamedTuple):
    """Divides all logits by one number (Guo et al., 2017)."""

    temperature: float

    @classmethod
    def fit(cls, rows: Predictions, sigmoids: int) -> "Temperature":
        return cls(best_temperature(rows.logits, rows.labels, rows.weights))

    def probabilities(self, rows: Predictions) -> np.ndarray:
        return softmax(rows.logits / self.temperature, axis=1)

    def layers(self, output: Output, suffix: str) -> list[keras.Layer]:
        options = _options(output, f"temperature_scaling{suffix}")
        scaling = TemperatureScaling(self.temperature, **options)
        if not output.from_logits:
            return [scaling]
        if output.sigmoids:
            return [scaling, keras.layers.Activation("sigmoid", dtype="float32")]
        return [scaling, keras.layers.Softmax(options["axis"], dtype="float32")]


class Vector(NamedTuple):
    """A scale and a bias for each class (Guo et al., 2017), or for each sigmoid (Platt, 1999)."""

    scale: np.ndarray
    bias: np.ndarray
    sigmoids: int

    @classmethod
    def fit(cls, rows: Predictions, sigmoids: int) -> "Vector":
        if not sigmoids:
            return cls(*_vector_scaling(rows), 0)
        scale, bias = np.transpose([_platt_scaling(part) for part in _by_sigmoid(rows, sigmoids)])
        return cls(scale, bias, sigmoids)

    def probabilities(self, rows: Predictions) -> np.ndarray:
        if not self.sigmoids:
            return softmax(log_softmax(rows.logits, axis=1) * self.scale + self.bias, axis=1)
        columns = 0 if rows.columns is None else rows.columns
        return _both(expit(_log_odds(rows) * self.scale[columns] + self.bias[columns]))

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
        if sigmoids:
            parts = _by_sigmoid(rows, sigmoids)
            return cls([_curve(p, softmax(p.logits, axis=1)[:, 1], 1) for p in parts], sigmoids)
        chances = softmax(rows.logits, axis=1)
        return cls([_curve(rows, column, k) for k, column in enumerate(chances.T)], 0)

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


# From the simplest to the most flexible.
CALIBRATORS: dict[str, Any] = {"temperature": Temperature, "vector": Vector, "isotonic": Isotonic}


def _options(output: Output, name: str) -> dict[str, Any]:
    axis = -1 if output.axis is None else output.axis
    sigmoid = output.sigmoids > 0
    return {"from_logits": output.from_logits, "axis": axis, "sigmoid": sigmoid, "name": name}


def _share(rows: Predictions, k: int) -> np.ndarray:
    return rows.labels[:, k] if rows.labels.ndim == 2 else (rows.labels == k).astype(float)


def _weights(rows: Predictions) -> np.ndarray:
    return np.ones(len(rows.labels)) if rows.weights is None else rows.weights


def _log_odds(rows: Predictions) -> np.ndarray:
    return np.clip(np.diff(rows.logits.astype(np.float64))[:, 0], -1e4, 1e4)


def _both(chances: np.ndarray) -> np.ndarray:
    return np.c_[1 - chances, chances]


def _by_sigmoid(rows: Predictions, sigmoids: int) -> list[Predictions]:
    if rows.columns is None:
        return [rows]
    parts = (rows.take(rows.columns == k) for k in range(sigmoids))
    return [p if min(_share(p, k).sum() for k in (0, 1)) >= _FEW else rows for p in parts]


def _curve(rows: Predictions, chances: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """A class that the rows lack keeps its probability, which would otherwise be 0 for good."""
    if not (shares := _share(rows, k)).any():
        return np.array([0.0, 1.0]), np.array([0.0, 1.0])
    fitted = IsotonicRegression().fit(chances.astype(np.float64), shares, _weights(rows))
    return fitted.X_thresholds_, fitted.y_thresholds_


def _platt_scaling(rows: Predictions) -> np.ndarray:
    """Platt's targets stand in for 0 and 1, so that rows that are few give no certainty."""
    z, y, weights = _log_odds(rows), _share(rows, 1), _weights(rows)
    ones, zeros, unit = weights @ y, weights @ (1 - y), max(1, z.std())
    targets = y * (ones + 1) / (ones + 2) + (1 - y) / (zeros + 2)
    features, weights = np.c_[z / unit, np.ones_like(z)], weights / weights.sum()

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        odds = features @ parameters
        likelihood = targets * log_expit(odds) + (1 - targets) * log_expit(-odds)
        return -weights @ likelihood, (weights * (expit(odds) - targets)) @ features

    return minimize(cost, [1.0, 0.0], jac=True, tol=1e-8).x / [unit, 1]


def _vector_scaling(rows: Predictions) -> tuple[np.ndarray, np.ndarray]:
    """A standard normal prior on log scale and bias keeps a rare class near the temperature."""
    size, weights = rows.logits.shape[1], _weights(rows)
    inverse = 1 / best_temperature(rows.logits, rows.labels, rows.weights)
    log_p = log_softmax(rows.logits.astype(np.float64), axis=1)
    z, exists = np.where(log_p > -np.inf, log_p, 0) * inverse, log_p > -np.inf
    targets = rows.labels if rows.labels.ndim == 2 else rows.labels[:, None] == np.arange(size)
    targets = targets * weights[:, None]

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scale, bias = np.exp(parameters[:size]), parameters[size:]
        log_q = log_softmax(np.where(exists, z * scale + bias, -np.inf), axis=1)
        errors = np.exp(log_q) * targets.sum(1, keepdims=True) - targets
        slopes = np.r_[(errors * z).sum(0) * scale, errors.sum(0)] + parameters
        return parameters @ parameters / 2 - targets[exists] @ log_q[exists], slopes

    found = minimize(cost, np.zeros(2 * size), jac=True, method="L-BFGS-B").x
    return inverse * np.exp(found[:size]), found[size:]
