"""What the losses that a model is compiled with, ours or Keras's, say about its outputs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import keras

from loras_keras.backend import private_api

_SIGMOID_LOSSES = keras.losses.BinaryCrossentropy, keras.losses.BinaryFocalCrossentropy


class Reading(NamedTuple):
    """How to read one output and its labels. A field that is `None` is not known."""

    from_logits: bool | None = None
    ignore_class: int | None = None
    axis: int | None = None
    multi_label: bool | None = None
    names: Any = None  # of the classes, in the order of the output

    def filled_from(self, other: "Reading") -> "Reading":
        pairs = zip(self, other, strict=True)
        return Reading._make(theirs if own is None else own for own, theirs in pairs)


def compiled_losses(model: keras.Model, outputs: Any) -> list[Any]:
    """Returns the loss of each of the flattened `outputs`, or `None`."""
    losses = in_order_of(model, outputs, getattr(model, "loss", None), "the compiled losses")
    return losses * len(keras.tree.flatten(outputs)) if len(losses) == 1 else losses


def compiled_readings(model: keras.Model, outputs: Any) -> list[Reading]:
    return [reading_of(loss) for loss in compiled_losses(model, outputs)]


def reading_of(loss: Any) -> Reading:
    if not isinstance(loss, keras.Loss):
        name = loss if isinstance(loss, str) else getattr(loss, "__name__", "")
        return Reading(multi_label=name.lower().startswith(("binary", "bce")) or None)
    is_sigmoid = isinstance(loss, _SIGMOID_LOSSES) or getattr(loss, "multi_label", False)
    config = private_api.loss_arguments(loss)
    from_logits, ignore_class, axis = (
        config.get(key, getattr(loss, key, None)) for key in ("from_logits", "ignore_class", "axis")
    )
    return Reading(from_logits, ignore_class, axis, is_sigmoid or None)


def in_order_of(model: keras.Model, outputs: Any, values: Any, name: str) -> list[Any]:
    """Matches labels, weights or losses to the flattened outputs, as `compile` and `fit` do.

    A single value stays one.
    """
    if isinstance(values, Mapping):
        names = getattr(model, "output_names", None) or []
        keys = sorted(outputs) if isinstance(outputs, Mapping) else names
        if type(outputs).__name__ == "OrderedDict":
            keys = list(outputs)
        if not values.keys() <= set(keys) and len(values) == len(keras.tree.flatten(outputs)):
            return keras.tree.flatten(values)
        if not values.keys() <= set(keys):
            raise ValueError(f"Expected {name} under the keys {keys}. Received: {list(values)}")
        return [values.get(key) for key in keys]
    return list(values) if isinstance(values, list | tuple) else [values]
