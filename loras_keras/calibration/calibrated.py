"""`calibrate`, and the model that it returns: another model with layers behind its outputs."""

import json
from collections.abc import Callable, Sequence
from typing import Any, Self

import keras
import numpy as np

from loras_keras.backend import private_api
from loras_keras.calibration.calibrators import CALIBRATORS, best_method, held_out
from loras_keras.calibration.label_check import check_labels_look_right
from loras_keras.calibration.wrong_labels import with_true_classes
from loras_keras.classifier.attached import Attached
from loras_keras.classifier.inference import infer, run_like
from loras_keras.classifier.predictions import Output
from loras_keras.classifier.saved import check_like_fitted, read_source
from loras_keras.classifier.wrapper import Wrapper, innermost
from loras_keras.losses import RobustSmoothing
from loras_keras.losses.compiled import Reading
from loras_keras.ops.arguments import invalid

_AUTO = "auto"
_FORMAT_VERSION = 3  # the first two are told apart by their keys


def calibrate(
    model: Any,
    validation_data: Any,
    from_logits: bool | None = None,
    *,
    method: str = "bias_corrected",
    noise: RobustSmoothing | bool = True,
    names: Sequence[Any] | None = None,
    ignore_class: int | None = None,
    axis: int | None = None,
    multi_label: bool | None = None,
    batch_size: int = 32,
) -> keras.Model:
    """Corrects a trained classifier's probabilities, so that they match how often it is right.

    An output is a softmax, one sigmoid, several independent sigmoids, or the logits of those. Each
    output of the model gets its own layer, named `temperature_scaling`, `vector_scaling` or
    `isotonic_calibration`, and numbered if there are several. The new model holds only what
    inference needs, and saves and exports as any model does.

    Args:
        model: A trained classifier. Or the probabilities or logits that one of any framework gave
            for some rows; `validation_data` is then their labels, and the new model takes such
            predictions.
        validation_data: Rows that the model did not train on: `(x, y)`, `(x, y, sample_weight)` or
            a data set of such batches. Labels may be soft, and for several outputs they are a list
            or a dict, and an output that the dict leaves out stays as it is. Keras masks say which
            rows count.
        from_logits: Whether `model` returns logits. By default its outputs and its compiled loss
            tell.
        method: `"temperature"` divides the logits by one number, and never changes the predicted
            class. `"bias_corrected"` does the same, and adds a bias to each class if the rows
            clearly show one, as they do after class weights. `"vector"` fits a scale and a bias for
            each class, which for a sigmoid is Platt scaling. `"isotonic"` fits a rising curve for
            each class. `"auto"` takes the simplest that is as good as any in cross-validation.
        noise: A `RobustSmoothing`, whose noise lets the labels be wrong too, if the rows bear that
            out. An untrained one has even noise. `False` takes the labels as right.
            `True` takes the compiled loss if it is one, and otherwise raises an error if over a
            tenth of the labels look wrong, so that you can choose.
        names: The string label of each class, in the order of the output. By default, string
            labels stand for the classes in sorted order.
        ignore_class: A label whose rows do not count. By default, that of the compiled loss.
        axis: The class axis of the output. By default that of the compiled loss, or the last.
        multi_label: Whether the output is several independent sigmoids. By default the compiled
            loss tells, or else the first batch.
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
    if isinstance(from_logits, str):
        raise invalid("from_logits", "true or false; name a method with `method=`", from_logits)
    if not isinstance(noise, RobustSmoothing | bool):
        raise invalid("noise", "a `RobustSmoothing`, true or false", noise)
    name = {"platt": "vector"}.get(name := str(method).strip().lower(), name)
    if name not in (*CALIBRATORS, _AUTO):
        raise invalid("method", f"one of {', '.join(CALIBRATORS)} or {_AUTO}", method)
    reading = Reading(from_logits, ignore_class, axis, multi_label, names)
    model, _, outputs = read_source(
        model, validation_data, "validation_data", batch_size, reading, lifts=True
    )

    def head(output: Output, suffix: str) -> list[keras.Layer]:
        chosen, loss = name, output.loss if noise is True else noise
        if isinstance(loss, RobustSmoothing):
            output = output._replace(rows=with_true_classes(output.rows, loss, loss is noise))
        elif noise:
            check_labels_look_right(output.rows)
        if name == _AUTO:
            chosen = best_method(
                output.rows, {each: held_out(output, each) for each in CALIBRATORS}
            )
        return CALIBRATORS[chosen](output.rows, output.sigmoids).layers(output, suffix)

    return Calibrated.around(model, outputs, head, name="calibrated")


@keras.saving.register_keras_serializable(package="loras_keras")
class Calibrated(Wrapper):
    """Passes each output of `model` through the next `counts` of the `heads`.

    It has no loss, so it keeps in `readings` what the loss said of each output.
    """

    def __init__(
        self,
        model: keras.Model,
        heads: Sequence[keras.Layer],
        counts: Sequence[int],
        readings: Sequence[dict[str, Any]] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(model, **kwargs)
        self.heads, self.counts = list(heads), tuple(counts)
        # As text, which Keras does not track.
        self._readings = json.dumps(readings, default=np.generic.item)

    @classmethod
    def around(
        cls,
        model: keras.Model,
        outputs: Sequence[Output | Reading],
        head: Callable[[Output, str], list[keras.Layer]],
        **kwargs: Any,
    ) -> Self:
        """`head` makes an output's layers, given a suffix for their names. Other outputs stay."""
        heads, readings = [], []
        for index, output in enumerate(outputs):
            if isinstance(output, Output):
                try:
                    heads.append(head(output, f"_{index}" if len(outputs) > 1 else ""))
                except ValueError as error:
                    if len(outputs) > 1:
                        error.add_note(f"This is about output {index}.")
                    raise
                readings.append(output.reading._replace(from_logits=False)._asdict())
            else:
                heads.append([])
                readings.append(output._asdict())
        inner = model.model if isinstance(model, Attached) else model
        layers = [layer for each in heads for layer in each]
        wrapped = cls(inner, layers, list(map(len, heads)), readings, **kwargs)
        run_like(wrapped, model)
        return wrapped

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        outputs = self.model(inputs, training=True) if training else infer(self.model, inputs)
        results, layers = keras.tree.flatten(outputs), iter(self.heads)
        for index, count in enumerate(self.counts):
            for _ in range(count):
                results[index] = next(layers)(results[index])
        return results[0] if len(results) == 1 else keras.tree.pack_sequence_as(outputs, results)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        """Refuses saved predictions that are not like those that it was fitted on."""
        check_like_fitted(innermost(self), x, json.loads(self._readings))
        return super().predict(x, *args, **kwargs)

    def save(self, *args: Any, **kwargs: Any) -> Any:
        """Leaves out the optimizer of the user's model, which is twice the size of its weights."""
        layers = private_api.all_layers(self)
        compiled = [(m, m.optimizer) for m in layers if m is not self and hasattr(m, "optimizer")]
        try:
            for model, _ in compiled:
                model.optimizer = None
            return super().save(*args, **kwargs)
        finally:
            for model, optimizer in compiled:
                model.optimizer = optimizer

    def kept_readings(self) -> list[Reading]:
        return [Reading(**reading) for reading in json.loads(self._readings)]

    def get_config(self) -> dict[str, Any]:
        parts = keras.saving.serialize_keras_object(
            {"model": self.model, "heads": list(self.heads)}
        )
        return {
            "format_version": _FORMAT_VERSION,
            "name": self.name,
            **_uncompiled(parts),
            "counts": list(self.counts),
            "readings": json.loads(self._readings),
            "jit_compile": self.jit_compile,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        config = dict(config)
        if (version := config.pop("format_version", 2)) > _FORMAT_VERSION:
            raise ValueError(
                f"This model has format version {version}, and this loras_keras reads up to "
                f"{_FORMAT_VERSION}; upgrade it"
            )
        allows_xla = config.pop("jit_compile", True)
        parts = keras.saving.deserialize_keras_object(config, custom_objects)
        if scaling := parts.pop("scaling", None):  # the first format had only a temperature
            heads = [scaling]
            if scaling.from_logits:
                heads.append(keras.layers.Softmax(scaling.axis, dtype="float32"))
            parts |= {"heads": heads, "counts": [len(heads)]}
        model = cls(**parts)
        model.jit_compile = allows_xla and model.jit_compile
        return model


def _uncompiled(config: Any) -> Any:
    """Drops the losses and metrics from a config, so that loading needs none of their classes."""
    if isinstance(config, dict):
        return {key: _uncompiled(part) for key, part in config.items() if key != "compile_config"}
    return [_uncompiled(part) for part in config] if isinstance(config, list) else config
