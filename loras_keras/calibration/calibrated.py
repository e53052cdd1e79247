"""`calibrate`: a model that returns another model's probabilities, corrected."""

from typing import Any

import keras

from loras_keras.calibration.calibrators import CALIBRATORS
from loras_keras.calibration.outputs import Reading
from loras_keras.calibration.predictions import predict_each
from loras_keras.calibration.rows import Output
from loras_keras.calibration.selection import best_method, held_out_probabilities
from loras_keras.calibration.wrapping import with_heads
from loras_keras.ops.arguments import check_integer, invalid

_AUTO = "auto"


def calibrate(
    model: keras.Model,
    validation_data: Any,
    from_logits: bool | None = None,
    *,
    method: str = "temperature",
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
        model: A trained classifier.
        validation_data: Rows that the model did not train on: `(x, y)`, `(x, y, sample_weight)` or
            a data set of such batches. Labels may be soft, and for several outputs they are a list
            or a dict, and an output that the dict leaves out stays as it is. Keras masks say which
            rows count.
        from_logits: Whether `model` returns logits. By default, what its compiled loss says.
        method: `"temperature"` divides the logits by one number, and never changes the predicted
            class. `"vector"` fits a scale and a bias for each class, which for a sigmoid is Platt
            scaling, and so undoes class weights. `"isotonic"` fits a rising curve for each class.
            `"auto"` takes the simplest of them that is as good as any in cross-validation.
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
    name = {"platt": "vector"}.get(name := str(method).strip().lower(), name)
    if name not in (*CALIBRATORS, _AUTO):
        raise invalid("method", f"one of {', '.join(CALIBRATORS)} or {_AUTO}", method)
    reading = Reading(from_logits, ignore_class, axis, multi_label)
    batch_size = check_integer("batch_size", batch_size, minimum=1)
    outputs = predict_each(model, validation_data, "validation_data", reading, batch_size)

    def head(output: Output, suffix: str) -> list[keras.Layer]:
        chosen = name
        if name == _AUTO:
            held_out = {each: held_out_probabilities(output, each) for each in CALIBRATORS}
            chosen = best_method(output.rows, held_out)
        return CALIBRATORS[chosen].fit(output.rows, output.sigmoids).layers(output, suffix)

    return with_heads(model, outputs, head, validation_data, "calibrated")
