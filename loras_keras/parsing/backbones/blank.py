"""Builds layers without drawing the random weights that stored ones are about to replace."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import tensorflow as tf


def blank_weights() -> AbstractContextManager[None]:
    """Within this scope, kernels and embeddings start as zeros."""
    return tf.variable_creator_scope(_create)


def _create(create: Callable[..., Any], **arguments: Any) -> Any:
    draw = arguments["initial_value"]
    if arguments["name"] in ("kernel", "embeddings") and callable(draw):
        with tf.Graph().as_default():  # a graph tells the shape, and computes nothing
            drawn = draw()
        arguments["initial_value"] = lambda: tf.zeros(drawn.shape, drawn.dtype)
    return create(**arguments)
