"""Keeps TensorFlow from taking all of a GPU's memory when it first uses it."""

import contextlib
import os

import tensorflow as tf


def allow_memory_growth() -> None:
    """Does nothing once TensorFlow has started its devices, or if the user has configured them."""
    gpus = tf.config.get_visible_devices("GPU")
    if "TF_FORCE_GPU_ALLOW_GROWTH" in os.environ or any(map(_is_configured, gpus)):
        return
    with contextlib.suppress(RuntimeError):
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)


def _is_configured(gpu: tf.config.PhysicalDevice) -> bool:
    return bool(
        tf.config.get_logical_device_configuration(gpu)
        or tf.config.experimental.get_memory_growth(gpu)
    )
