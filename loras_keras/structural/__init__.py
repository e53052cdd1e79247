"""Structural label smoothing (Li, Dasarathy and Berisha, AISTATS 2020)."""

from loras_keras.structural.bounds import bayes_error_bounds
from loras_keras.structural.critical import critical_sample_ratio
from loras_keras.structural.strengths import smoothing_strengths
from loras_keras.structural.structural_smoother import StructuralSmoother

__all__ = [
    "StructuralSmoother",
    "bayes_error_bounds",
    "critical_sample_ratio",
    "smoothing_strengths",
]
