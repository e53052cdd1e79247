"""Measures of how well confidences match outcomes."""

from loras_keras.calibration.ece import expected_calibration_error

__all__ = ["expected_calibration_error"]
