"""Puts layers behind the outputs of a trained model."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras

from loras_keras.calibration.outputs import bare, input_like, is_chain
from loras_keras.calibration.predictions import batches
from loras_keras.calibration.rows import Output


def with_heads(
    model: keras.Model,
    outputs: Sequence[Output | None],
    head: Callable[[Output, str], list[keras.Layer]],
    data: Any,
    name: str,
) -> keras.Model:
    """`head` makes an output's layers, given a suffix for their names. Other outputs stay."""
    model = bare(model)
    heads = [
        [] if output is None else head(output, f"_{index}" * (len(outputs) > 1))
        for index, output in enumerate(outputs)
    ]
    if is_chain(model) and len(heads) == 1:  # it takes other lengths too
        return keras.Sequential([input_like(model.inputs[0]), model, *heads[0]], name=name)
    names = getattr(model, "output_names", ())
    if len({*names}) == len(heads) > 1:  # so that a dict of labels still finds its outputs
        for layers, output_name in zip(heads, names, strict=True):
            layers.append(keras.layers.Identity(name=output_name, dtype="float32"))
    layers = [layer for each in heads for layer in each]
    wrapped = Calibrated(model, layers, list(map(len, heads)), name=name)
    if not is_chain(model) and (
        isinstance(model, keras.Sequential) or not hasattr(model, "inputs")
    ):
        if not isinstance(data, Iterator):  # saving and exporting need one call
            wrapped(next(batches(data, 1, "data"))[0])
        return wrapped
    # A Functional model knows its inputs, which `export` and `summary` use.
    given = model.inputs[0] if is_chain(model) else model.input
    inputs = keras.tree.map_structure(input_like, given)
    return keras.Model(inputs, wrapped.call(inputs), name=name)


@keras.saving.register_keras_serializable(package="loras_keras")
class Calibrated(keras.Model):
    """Wraps a subclassed model. Each output passes through the next `counts` of the `heads`."""

    def __init__(
        self, model: keras.Model, heads: Sequence[keras.Layer], counts: Sequence[int], **kwargs: Any
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.model, self.heads, self.counts = model, list(heads), tuple(counts)

    def call(self, inputs: Any) -> Any:
        outputs, layers = self.model(inputs), iter(self.heads)
        results = keras.tree.flatten(outputs)
        for index, count in enumerate(self.counts):
            for _ in range(count):
                results[index] = next(layers)(results[index])
        return results[0] if len(results) == 1 else keras.tree.pack_sequence_as(outputs, results)

    def get_config(self) -> dict[str, Any]:
        parts = {"model": self.model, "heads": list(self.heads), "counts": list(self.counts)}
        return {"name": self.name, **keras.saving.serialize_keras_object(parts)}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "Calibrated":
        parts = keras.saving.deserialize_keras_object(config, custom_objects)
        if scaling := parts.pop("scaling", None):  # the first format had only a temperature
            softmax = [keras.layers.Softmax(scaling.axis, dtype="float32")] * scaling.from_logits
            parts |= {"heads": [scaling, *softmax], "counts": [1 + len(softmax)]}
        return cls(**parts)
