"""Every use of a private name of Keras or its backends. Check this file when one is upgraded."""

import inspect
from types import FrameType, ModuleType
from typing import Any

import keras
from keras.src.backend.common import AutocastScope
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask  # noqa: F401
from keras.src.export.export_utils import get_input_signature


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


def loss_arguments(loss: keras.Loss) -> dict[str, Any]:
    """Returns the settings of one of Keras's own losses, whose config may leave out `axis`."""
    return getattr(loss, "_fn_kwargs", {})


def compiled_metrics(model: keras.Model) -> list[Any]:
    """Returns the `metrics` that were given to `compile`."""
    given = getattr(getattr(model, "_compile_metrics", None), "_user_metrics", None)
    return keras.tree.flatten(given or [])


def steps_per_execution(callback: keras.callbacks.Callback) -> int:
    """Avoids `callback.model`, which on JAX copies all the weights back to the model."""
    return getattr(callback._model, "steps_per_execution", 1)


def is_inside_jax_loop(variable: keras.Variable) -> bool:
    """Says whether `fit` on JAX has taken the value, and will overwrite one that is set now."""
    return variable._value is None and variable._initializer is None


def nearest_caller(kind: type) -> FrameType | None:
    """Returns the nearest method of a `kind` on the call stack.

    Keras tells a metric nothing of its model, and a callback nothing of the other callbacks.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if "self" in frame.f_code.co_varnames and isinstance(frame.f_locals.get("self"), kind):
            return frame
    return None


def has_shuffle_step(dataset: Any) -> bool:
    """Looks through a `tf.data` pipeline."""
    sources = dataset._inputs() if hasattr(dataset, "_inputs") else []
    return "Shuffle" in type(dataset).__name__ or any(map(has_shuffle_step, sources))


def input_signature(model: keras.Model) -> list[Any]:
    """Returns what `export` would take, also for a subclassed model that was just loaded."""
    model._called |= model.built
    return get_input_signature(model)


def is_validation_in_fit(arguments: dict[str, Any]) -> bool:
    """Says whether `fit` made this call of `evaluate`, with data that it has already prepared."""
    return arguments.get("_use_cached_eval_dataset", False)


def variable_index(optimizer: keras.Optimizer, variable: Any) -> int:
    return optimizer._get_variable_index(variable)
