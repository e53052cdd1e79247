"""Keras callbacks."""

from loras_keras.callbacks.alpha_schedule import AlphaSchedule

__all__ = ["AlphaSchedule"]
