"""The one way to run a user's model, which gives what its `predict` gives.

That is more than calling it: `predict` applies a KerasHub task's preprocessor and any
`predict_step`, leaves training mode, and uses XLA only as `jit_compile` says.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import keras
import numpy as np

from loras_keras import backend
from loras_keras.backend import private_api
from loras_keras.classifier.batches import Batch, for_keras, take
from loras_keras.classifier.labels import are_probabilities, are_strings, as_array
from loras_keras.ops.arguments import invalid
from loras_keras.ops.labels import check_is_one_array, logits_behind

_ROWS_AT_ONCE = 256


def check_model(model: Any) -> keras.Model:
    if not isinstance(model, keras.Model):
        raise invalid("model", "a `keras.Model`", model)
    return model


def overrides(model: keras.Model, method: str) -> bool:
    own = vars(model).get(method, getattr(type(model), method))
    return own is not getattr(keras.Model, method)


def preprocessor_of(model: keras.Model) -> Callable[..., Any] | None:
    """Returns what a KerasHub task applies to `(x, y, sample_weight)` before it calls itself."""
    if getattr(model, "preprocessor", True) is None:
        return None
    return getattr(model, "preprocess_samples", None)


def preprocessed(model: keras.Model, x: Any, y: Any = None, weights: Any = None) -> Batch:
    if (preprocess := preprocessor_of(model)) is None:
        return Batch(x, y, weights)
    return Batch(*keras.utils.unpack_x_y_sample_weight(preprocess(x, y, weights)))


def infer(model: keras.Model, inputs: Any) -> Any:
    """Computes, inside another model, what `model` predicts for inputs that are preprocessed."""
    if not overrides(model, "predict_step"):
        return model(inputs, training=False)
    if backend.ON_JAX:
        raise ValueError(
            f"{type(model).__name__} has its own `predict_step`, which on JAX cannot run inside "
            "another model. Move its work into `call`."
        )
    return model.predict_step(keras.utils.pack_x_y_sample_weight(inputs))


def run_like(model: keras.Model, original: keras.Model) -> None:
    """Where there is a GPU, Keras would otherwise use XLA on a model that cannot run under it."""
    model.jit_compile, model.run_eagerly = original.jit_compile, original.run_eagerly


def predict_rows(model: keras.Model, x: Any) -> Any:
    """Returns the outputs alone, without the start-up of `predict`, for a model that runs often."""
    starts = range(0, keras.tree.flatten(x)[0].shape[0], _ROWS_AT_ONCE)
    parts = (take(x, slice(first, first + _ROWS_AT_ONCE)) for first in starts)
    outputs = [model.predict_on_batch(for_keras(part)) for part in parts]
    return keras.tree.map_structure(lambda *parts: as_array(np.concatenate(parts)), *outputs)


class Scores(NamedTuple):
    """One output for one batch, with what `predict` would drop."""

    values: np.ndarray
    logits: np.ndarray | None = None  # behind a softmax or a sigmoid, where Keras kept them
    mask: np.ndarray | None = None


class Runner:
    """Runs a model on batches, and traces it only once.

    Attributes:
        structure: How the model nests its outputs, once it has run.
    """

    def __init__(self, model: keras.Model) -> None:
        self.model = check_model(model)
        self.structure: Any = None
        self._probe = _Probe(model)

    def run(self, batch: Batch) -> tuple[list[Scores], Batch]:
        """Returns each output, and the batch as a preprocessor left it, which may resize labels."""
        x = for_keras(batch.x)
        if preprocessor_of(self.model) is None:
            batch = batch._replace(x=x)
        elif batch.y is None or any(map(are_strings, keras.tree.flatten(batch.y))):
            batch = batch._replace(x=preprocessed(self.model, x).x)
        else:
            batch = preprocessed(self.model, x, *batch[1:])
            batch = Batch(batch.x, *keras.tree.map_structure(_array_or_none, batch[1:]))
        outputs = [Scores(**parts) for parts in self._probe.predict_on_batch(batch.x)]
        if self.structure is None:
            self.structure = self._probe.traced.structure
            self._check_own_predict(x, outputs)
        return outputs, batch

    def one_output(self, x: Any) -> Scores:
        outputs = self.run(Batch(x))[0]
        single_output(self.structure)
        return outputs[0]

    def _check_own_predict(self, x: Any, outputs: list[Scores]) -> None:
        if hasattr(self.model, "preprocess_samples") or not overrides(self.model, "predict"):
            return
        theirs = keras.tree.flatten(self.model.predict(x))
        if len(theirs) != len(outputs) or not all(
            np.shape(a) == b.values.shape and np.allclose(a, b.values, 1e-2, 1e-3, equal_nan=True)
            for a, b in zip(theirs, outputs, strict=True)
        ):
            raise ValueError(
                f"{type(self.model).__name__} has its own `predict`, which gives other results "
                "than calling the model does. Move its work into `call`."
            )


class _Probe(keras.Model):
    def __init__(self, model: keras.Model) -> None:
        super().__init__(autocast=False, name="probe")
        self.model, self.traced = model, SimpleNamespace(structure=None)
        self.built = model.built
        run_like(self, model)

    def call(self, inputs: Any) -> list[dict[str, Any]]:
        outputs = infer(self.model, inputs)
        self.traced.structure = keras.tree.map_structure(lambda _: 0, outputs)
        return [self._parts_of(output) for output in keras.tree.flatten(outputs)]

    @staticmethod
    def _parts_of(output: Any) -> dict[str, Any]:
        check_is_one_array(output=output)
        parts = output, logits_behind(output), private_api.get_keras_mask(output)
        pairs = zip(Scores._fields, parts, strict=True)
        return {key: keras.ops.cast(part, "float32") for key, part in pairs if part is not None}


def single_output(outputs: Any) -> Any:
    if len(each := keras.tree.flatten(outputs)) != 1:
        raise ValueError(f"Expected a model with one output. Received: {len(each)} outputs")
    return each[0]


def are_logits(
    model: keras.Model, scores: Scores, axis: int = -1, loss_says: bool | None = None
) -> bool:
    """The one rule that tells logits from probabilities, where the user has not said which."""
    if scores.logits is not None:  # Keras's losses see through an activation too
        return False
    values = scores.values
    if loss_says or (values < 0).any() or (values > 1 + 1e-6).any():
        return True
    rows = values[:, None] if values.ndim == 1 else np.moveaxis(values, axis, -1)
    if rows.shape[-1] > 1 and are_probabilities(rows):
        return False
    return loss_says is None and _ends_in_linear_layer(model)  # whose logits may lie in [0, 1]


def _ends_in_linear_layer(layer: keras.Layer) -> bool:
    if isinstance(layer, keras.Model):
        has_one_output = len(getattr(layer, "outputs", None) or []) == 1
        return has_one_output and _ends_in_linear_layer(layer.layers[-1])
    is_linear = getattr(layer, "activation", None) is keras.activations.linear
    return is_linear and hasattr(layer, "kernel")


def _array_or_none(values: Any) -> np.ndarray | None:
    return None if values is None else as_array(values)
