"""The base of the models that we build around a user's model."""

import inspect
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from loras_keras import backend
from loras_keras.backend import private_api
from loras_keras.classifier.batches import for_keras, take
from loras_keras.classifier.inference import infer, preprocessed, preprocessor_of, run_like
from loras_keras.losses.compiled import Reading

_ROWS = "x", "y", "sample_weight"


class Wrapper(keras.Model):
    """Takes what the inner `model` takes, in every method, and has its layers and output names.

    As with a KerasHub task, calling the wrapper skips the preprocessor and all else applies it.
    """

    _was_built = False

    def __init__(self, model: keras.Model, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.model = model
        if hasattr(model, "output_names"):  # a dict of losses or of labels is matched to these
            self.output_names = list(model.output_names)
        run_like(self, model)

    @property
    def built(self) -> bool:
        """Follows the inner model, which Keras 3.16 builds only after it has loaded the wrapper."""
        return self._was_built or (hasattr(self, "model") and self.model.built)

    @built.setter
    def built(self, value: bool) -> None:
        self._was_built = value

    @property
    def preprocess_samples(self) -> Callable[..., Any] | None:
        return preprocessor_of(self.model)

    def kept_readings(self) -> list[Reading]:
        """Says how to read each output, if that is not as the inner model's losses say."""
        return []

    def get_layer(self, name: str | None = None, index: int | None = None) -> keras.Layer:
        if name is None or any(layer.name == name for layer in self.layers):
            return super().get_layer(name, index)
        return self.model.get_layer(name, index)

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        given = named_arguments(super().fit, args, kwargs)
        if self.preprocess_samples:
            rows = [given.pop(key, None) for key in _ROWS]
            size, validation = given.pop("batch_size", None), given.get("validation_data")
            if (split := given.pop("validation_split", 0)) and validation is None:
                rows, validation = _split(rows, split)
            if validation is not None:
                held_out = validation if isinstance(validation, tuple | list) else [validation]
                held_out_size = given.pop("validation_batch_size", None) or size
                given["validation_data"] = self._data_set(held_out, held_out_size)
            given |= {"x": self._data_set(rows, size, given.get("shuffle", True)), "shuffle": False}
        return super().fit(**given)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        return self._on_data_set(super().evaluate, args, kwargs)

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        return self._on_data_set(super().predict, args, kwargs)

    def train_on_batch(self, *args: Any, **kwargs: Any) -> Any:
        return self._on_batch(super().train_on_batch, args, kwargs)

    def test_on_batch(self, *args: Any, **kwargs: Any) -> Any:
        return self._on_batch(super().test_on_batch, args, kwargs)

    def predict_on_batch(self, x: Any) -> Any:
        return super().predict_on_batch(preprocessed(self, x).x)

    def export(self, *args: Any, **kwargs: Any) -> Any:
        """Writes a model that takes what `predict` takes, and gives what it gives."""
        return export(self, named_arguments(super().export, args, kwargs))

    def _on_data_set(self, method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        given = named_arguments(method, args, kwargs)
        if self.preprocess_samples and not private_api.is_validation_in_fit(given):
            rows = [given.pop(key, None) for key in _ROWS]
            given["x"] = self._data_set(rows, given.pop("batch_size", None))
        return method(**given)

    def _on_batch(self, method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        given = named_arguments(method, args, kwargs)
        return method(*preprocessed(self, *(given.pop(key, None) for key in _ROWS)), **given)

    def _data_set(self, rows: Any, size: int | None, shuffle: bool = False) -> Any:
        import tensorflow as tf  # KerasHub preprocesses in `tf.data` on every backend

        data = rows[0]
        if not isinstance(data, tf.data.Dataset):
            arrays = keras.utils.pack_x_y_sample_weight(*_lists_as_arrays(rows))
            data = tf.data.Dataset.from_tensor_slices(arrays)
            data = (data.shuffle(len(data)) if shuffle else data).batch(size or 32)
        return data.map(self.preprocess_samples, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


def named_arguments(method: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, Any]:
    return inspect.signature(method).bind_partial(*args).arguments | kwargs


def innermost(model: keras.Model) -> keras.Model:
    return innermost(model.model) if isinstance(model, Wrapper) else model


def export(model: keras.Model, arguments: dict[str, Any]) -> Any:
    """Keras's own `export` leaves random augmentation on, and a preprocessor out."""
    core, has_preprocessor = innermost(model), preprocessor_of(model) is not None
    if has_preprocessor and not backend.ON_TENSORFLOW:
        raise ValueError(
            "A preprocessor can be exported only on the TensorFlow backend. Save the model, and "
            "load and export it there."
        )
    if arguments.get("input_signature") is None:
        signature = _raw_signature if has_preprocessor else private_api.input_signature
        arguments["input_signature"] = signature(core)
    return _Served(model).export(**arguments)


class _Served(keras.Model):
    def __init__(self, model: keras.Model) -> None:
        super().__init__(autocast=False, name=model.name)
        self.model, self.built = model, True

    def call(self, inputs: Any) -> Any:
        return infer(self.model, preprocessed(self.model, inputs).x)


def _raw_signature(task: keras.Model) -> list[keras.InputSpec]:
    preprocessor = getattr(task, "preprocessor", None)
    takes_text, takes_images = (
        getattr(preprocessor, part, None) is not None for part in ("tokenizer", "image_converter")
    )
    if takes_text == takes_images:
        raise ValueError("Pass `input_signature`, which says what the task's preprocessor takes.")
    if takes_text:
        return [keras.InputSpec("string", (None,), name="texts")]
    axis = 1 if keras.config.image_data_format() == "channels_first" else 3
    shape = [task.inputs[0].shape[i] if i == axis else None for i in range(4)]
    return [keras.InputSpec("float32", tuple(shape), name="images")]


def _lists_as_arrays(rows: Any) -> list[Any]:
    """As in `tf.data`, a tuple or a dict holds several arrays, and a list is one."""
    return [for_keras(np.array(part) if isinstance(part, list) else part) for part in rows]


def _split(rows: Any, share: float) -> tuple[Any, Any]:
    rows = _lists_as_arrays(rows)
    first = int(len(keras.tree.flatten(rows)[0]) * (1 - share))
    return take(rows, slice(first)), take(rows, slice(first, None))
