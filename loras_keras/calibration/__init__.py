"""Measuring, correcting and drawing how well confidences match outcomes."""

from loras_keras.calibration.calibrated import calibrate
from loras_keras.calibration.decisions import decision_threshold
from loras_keras.calibration.measures import (
    bootstrap_interval,
    brier_score,
    classwise_calibration_error,
    expected_calibration_error,
    maximum_calibration_error,
    negative_log_likelihood,
)
from loras_keras.calibration.pages.classifier import report
from loras_keras.calibration.plots import plot_noise, plot_reliability, plot_risk_coverage
from loras_keras.calibration.sets import conformal
from loras_keras.calibration.temperature import fit_temperature
from loras_keras.calibration.threshold import (
    area_under_risk_coverage,
    precision_threshold,
    risk_coverage_curve,
)

__all__ = [
    "area_under_risk_coverage",
    "bootstrap_interval",
    "brier_score",
    "calibrate",
    "classwise_calibration_error",
    "conformal",
    "decision_threshold",
    "expected_calibration_error",
    "fit_temperature",
    "maximum_calibration_error",
    "negative_log_likelihood",
    "plot_noise",
    "plot_reliability",
    "plot_risk_coverage",
    "precision_threshold",
    "report",
    "risk_coverage_curve",
]
