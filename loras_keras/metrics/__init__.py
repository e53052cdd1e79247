"""Streaming Keras metrics of calibration."""

from loras_keras.metrics import accuracy  # noqa: F401 (registers what `compare` compiles with)
from loras_keras.metrics.expected_calibration_error import ExpectedCalibrationError
from loras_keras.metrics.negative_log_likelihood import NegativeLogLikelihood

__all__ = ["ExpectedCalibrationError", "NegativeLogLikelihood"]
