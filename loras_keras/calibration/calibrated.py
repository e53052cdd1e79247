"""`calibrate`: a model that returns another model's probabilities at the best temperature."""

from collections.abc import Iterator
from typing import Any

import keras

from loras_keras.calibration.predictions import batches, predict, single_output
from loras_keras.calibration.temperature import best_temperature
from loras_keras.layers.temperature_scaling import TemperatureScaling
from loras_keras.losses.attached import Attached
from loras_keras.ops.arguments import check_integer, invalid


def calibrate(
    model: keras.Model,
    validation_data: Any,
    from_logits: bool = False,
    *,
    ignore_class: int | None = None,
    axis: int = -1,
    batch_size: int = 32,
) -> keras.Model:
    """Calibrates a trained classifier by temperature scaling (Guo et al., 2017).

    The temperature is fitted as in `fit_temperature`. The new model shares the layers of `model`,
    predicts the same classes, and saves and exports as `model` does. Its layer
    `"temperature_scaling"` holds the `temperature`.

    Args:
        model: A trained classifier with one output.
        validation_data: Rows that the model did not train on: `(x, y)` or a data set of batches.
            Keras masks, and sample weights of 0 or 1, say which rows count.
        from_logits: Whether `model` returns logits.
        ignore_class: A label whose rows do not count.
        axis: The class axis of the output.
        batch_size: How many rows are predicted at once, if the data are arrays.

    Returns:
        An uncompiled model that takes the same inputs and returns float32 probabilities.

    Example:

    >>> model = keras.Sequential([keras.Input((2,)), keras.layers.Rescaling(2 * np.log(3))])
    >>> rows = np.array([[1.0, 0.0]] * 4), np.array([0, 0, 0, 1])
    >>> calibrated = lk.calibration.calibrate(model, rows, from_logits=True)
    >>> calibrated.predict(rows[0][:1], verbose=0).round(2)
    array([[0.75, 0.25]], dtype=float32)
    >>> round(calibrated.get_layer("temperature_scaling").temperature, 2)
    2.0
    """
    if not isinstance(model, keras.Model):
        raise invalid("model", "a `keras.Model`", model)
    model = model.model if isinstance(model, Attached) else model
    predictions = predict(
        model,
        validation_data,
        name="validation_data",
        from_logits=from_logits,
        ignore_class=ignore_class,
        axis=axis,
        batch_size=check_integer("batch_size", batch_size, minimum=1),
    )
    scaling = TemperatureScaling(
        best_temperature(predictions.logits, predictions.labels),
        from_logits=from_logits,
        axis=axis,
        name="temperature_scaling",
    )
    calibrated = Calibrated(model, scaling, name="calibrated")
    if not hasattr(model, "inputs"):
        if not isinstance(validation_data, Iterator):  # saving and exporting need one call
            calibrated(next(batches(validation_data, batch_size, "validation_data"))[0])
        return calibrated
    if isinstance(model, keras.Sequential) and axis == -1:  # it takes other lengths than its first
        softmax = [keras.layers.Activation("softmax", dtype="float32")] if from_logits else []
        return keras.Sequential(
            [_input_like(model.inputs[0]), model, scaling, *softmax], name="calibrated"
        )
    # A Functional model knows its inputs, which `export` and `summary` use.
    inputs = keras.tree.map_structure(_input_like, _inputs_of(model))
    return keras.Model(inputs, calibrated.call(inputs), name="calibrated")


def _inputs_of(model: keras.Model) -> Any:
    return model.inputs[0] if isinstance(model, keras.Sequential) else model.input


def _input_like(tensor: keras.KerasTensor) -> keras.KerasTensor:
    return keras.Input(
        batch_shape=tensor.shape, dtype=tensor.dtype, sparse=tensor.sparse, name=tensor.name
    )


@keras.saving.register_keras_serializable(package="loras_keras")
class Calibrated(keras.Model):
    """What `calibrate` returns for a subclassed model."""

    def __init__(self, model: keras.Model, scaling: TemperatureScaling, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.model, self.scaling = model, scaling

    def call(self, inputs: Any) -> Any:
        scaled = self.scaling(single_output(self.model(inputs)))
        if not self.scaling.from_logits:
            return scaled
        return keras.activations.softmax(scaled, self.scaling.axis)

    def get_config(self) -> dict[str, Any]:
        parts = {"model": self.model, "scaling": self.scaling}
        return {"name": self.name, **keras.saving.serialize_keras_object(parts)}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "Calibrated":
        return cls(**keras.saving.deserialize_keras_object(config, custom_objects))
