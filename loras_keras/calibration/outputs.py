"""Works out how to read each output of a user's model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import keras

from loras_keras.losses.attached import Attached
from loras_keras.ops.arguments import invalid

_SIGMOID_LOSSES = keras.losses.BinaryCrossentropy, keras.losses.BinaryFocalCrossentropy


class Reading(NamedTuple):
    """A field that is `None` is not known. For `multi_label`, the data then decides."""

    from_logits: bool | None = None
    ignore_class: int | None = None
    axis: int | None = None
    multi_label: bool | None = None
    is_stated: bool = False  # whether the user, and not the compiled loss, gave `from_logits`


def readings(model: keras.Model, count: int, outputs: Any, given: Reading) -> list[Reading]:
    """Fills what the user has not `given` from each output's compiled loss, and then by default."""
    losses = in_order_of(model, outputs, getattr(model, "loss", None), "the compiled losses")
    results, given = [], given._replace(is_stated=given.from_logits is not None)
    for loss in losses * count if len(losses) == 1 else losses:
        pairs = zip(given, _of_loss(loss), Reading(from_logits=False), strict=True)
        fields = (next((x for x in xs if x is not None), None) for xs in pairs)
        results.append(Reading._make(fields))
    return results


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


def bare(model: Any) -> keras.Model:
    """Returns the user's own model without its optimizer, losses and metrics, for inference."""
    if not isinstance(model, keras.Model):
        raise invalid("model", "a `keras.Model`", model)
    model = model.model if isinstance(model, Attached) else model
    if not _is_compiled(model) or not model.built:
        return model
    # `clone_model` would compile its clone as the original is compiled.
    if is_chain(model):
        layers = [input_like(model.inputs[0]), *map(_shared, model.layers)]
        return keras.Sequential(layers, name=model.name)
    if type(model).__name__ == "Functional":
        uncompiled = keras.Model(model.input, model.output, name=model.name)
        return keras.models.clone_model(uncompiled, clone_function=_shared)
    try:
        twin = type(model).from_config(model.get_config())
        twin.build_from_config(model.get_build_config() or {})
        twin.set_weights(model.get_weights())
    except (NotImplementedError, TypeError, ValueError):  # then it cannot be saved either way
        return model
    return twin


def is_chain(model: keras.Model) -> bool:
    """Says whether this is a plain Sequential model that knows its one input."""
    return type(model) is keras.Sequential and len(getattr(model, "inputs", ())) == 1


def input_like(tensor: keras.KerasTensor) -> keras.KerasTensor:
    return keras.Input(
        batch_shape=tensor.shape, dtype=tensor.dtype, sparse=tensor.sparse, name=tensor.name
    )


def _shared(layer: keras.Layer) -> keras.Layer:
    return bare(layer) if isinstance(layer, keras.Model) else layer


def _is_compiled(model: keras.Model) -> bool:
    inner = (layer for layer in model.layers if isinstance(layer, keras.Model))
    return model.compiled or any(map(_is_compiled, inner))


def _of_loss(loss: Any) -> Reading:
    if not isinstance(loss, keras.Loss):
        name = loss if isinstance(loss, str) else getattr(loss, "__name__", "")
        return Reading(multi_label=name.lower().startswith(("binary", "bce")) or None)
    is_sigmoid = isinstance(loss, _SIGMOID_LOSSES) or getattr(loss, "multi_label", False)
    config = (
        loss.get_config() if isinstance(loss, keras.losses.SparseCategoricalCrossentropy) else {}
    )
    from_logits, ignore_class, axis = (
        config.get(key, getattr(loss, key, None)) for key in ("from_logits", "ignore_class", "axis")
    )
    return Reading(from_logits, ignore_class, axis, is_sigmoid or None)
