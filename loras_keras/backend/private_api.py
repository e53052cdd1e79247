"""Every use of a private name of Keras or its backends. Check this file when one is upgraded."""

from types import ModuleType
from typing import Any

import keras
from keras.src.backend.common import AutocastScope
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask  # noqa: F401


def inside_xla(tf: ModuleType) -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None


def recorded_logits(probabilities: Any) -> Any:
    """Returns the input that Keras's softmax or sigmoid noted on its output, or `None`."""
    return getattr(probabilities, "_keras_logits", None)


def jax_primitive_of(tracer: Any) -> str | None:
    """Names the operation that made a traced value, in the versions of JAX that record it."""
    while hasattr(tracer, "primal"):
        tracer = tracer.primal
    return getattr(getattr(getattr(tracer, "parent", None), "primitive", None), "name", None)


def all_layers(model: keras.Model) -> list[keras.Layer]:
    """Includes the layers inside custom layers, which `model.layers` does not reach."""
    return model._flatten_layers()


def without_autocast() -> Any:
    """Returns a scope in which variables are read in their own type, under any policy."""
    return AutocastScope(None)


def mark_direction(metric: keras.Metric, is_higher_better: bool) -> None:
    """Tells `EarlyStopping` and `ModelCheckpoint` the direction of a metric."""
    metric._direction = "up" if is_higher_better else "down"


def compiled_metrics(model: keras.Model) -> list[Any]:
    """Returns the `metrics` that were given to `compile`."""
    given = getattr(getattr(model, "_compile_metrics", None), "_user_metrics", None)
    return keras.tree.flatten(given or [])


def steps_per_execution(callback: keras.callbacks.Callback) -> int:
    """Avoids `callback.model`, which on JAX copies all the weights back to the model."""
    return getattr(callback._model, "steps_per_execution", 1)


def variable_index(optimizer: keras.Optimizer, variable: Any) -> int:
    return optimizer._get_variable_index(variable)
