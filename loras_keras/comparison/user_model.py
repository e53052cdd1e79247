"""Builds, checks and compiles the model of a user's `build_model`."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from loras_keras import backend
from loras_keras.classifier.attached import attach, own_methods
from loras_keras.classifier.batches import Batches, for_keras, take
from loras_keras.classifier.inference import Runner, are_logits, preprocessed
from loras_keras.classifier.labels import are_probabilities
from loras_keras.losses.learning_loss import LearningLoss
from loras_keras.losses.robust_smoothing import RobustSmoothing
from loras_keras.losses.smoothing_loss import SmoothingLoss

BuildModel = Callable[[], keras.Model]


def built(build_model: BuildModel, seed: int, earlier: keras.Model | None = None) -> keras.Model:
    """Seeds the global random generators. The model may not share what `earlier` trains."""
    if isinstance(build_model, keras.Model) or not callable(build_model):
        raise ValueError(
            "Expected `build_model` to be a function that returns a new model. "
            f"Received: a {type(build_model).__name__}"
        )
    keras.utils.set_random_seed(seed)
    model = build_model()
    if not isinstance(model, keras.Model):
        raise ValueError(
            f"Expected `build_model` to return a Keras model. Received: {type(model).__name__}"
        )
    if earlier and {*map(id, model.trainable_weights)} & {*map(id, earlier.trainable_weights)}:
        raise ValueError(
            "Expected `build_model` to make new layers in each call, or to share only frozen "
            "ones. Received: a model with the trainable weights of an earlier one"
        )
    return model


def inspect_output(
    model: keras.Model, x: Any, from_logits: bool | None, axis: int = -1
) -> tuple[int, bool]:
    """Returns the number of classes, and whether the model returns logits."""
    scores = Runner(model).one_output(x)
    output = scores.values
    output = output[:, None] if output.ndim == 1 else np.moveaxis(output, axis, -1)
    if np.isnan(output).any():
        raise ValueError(
            "Expected the untrained model to predict numbers. Received: NaN; check `x`"
        )
    if from_logits is None:
        from_logits = are_logits(model, scores, axis)
        if not from_logits and output.shape[-1] > 1 and not are_probabilities(output):
            raise ValueError(
                "Expected a softmax, one sigmoid or logits; for logits pass `from_logits=True`. "
                "Received: several outputs between 0 and 1 that do not sum to 1, as in a "
                "multi-label model"
            )
    return max(2, output.shape[-1]), bool(from_logits)


def check_finite(build_model: BuildModel, data: Batches) -> None:
    """Refuses NaN and inf, unless the model fills such gaps. A ReLU would hide their harm."""
    done = 0
    for batch in data:
        x = for_keras(batch.x)
        arrays = [a for a in keras.tree.flatten(x) if isinstance(a, np.ndarray)]
        finite = [np.isfinite(a).reshape(len(a), -1).all(1) for a in arrays if a.dtype.kind == "f"]
        if (bad := np.flatnonzero(~np.all(finite, axis=0))).size:
            if _survives(built(build_model, 0), take(x, bad)):
                return
            names = data.row_names(done + bad[:1])
            where = f"row {names[0]}" if names else "a row of a shuffled data set"
            raise ValueError(
                f"Expected finite numbers in `{data.name}`; fill the gaps, as scikit-learn's "
                f"`SimpleImputer` does. Received: NaN or inf in {where}"
            )
        done += keras.tree.flatten(x)[0].shape[0]


def _survives(model: keras.Model, x: Any) -> bool:
    """Says whether the weights are still finite after a step on these rows."""
    model.compile(
        "sgd", lambda _, output: keras.ops.mean(output**2), metrics=None, jit_compile=False
    )
    loss = model.train_on_batch(x, np.zeros(keras.tree.flatten(x)[0].shape[0]))
    return all(np.isfinite(values).all() for values in (loss, *model.get_weights()))


def needs_attaching(loss: keras.Loss) -> bool:
    if isinstance(loss, LearningLoss):
        return not backend.ON_TENSORFLOW
    return backend.ON_JAX and isinstance(loss, RobustSmoothing)


def check_attachable(model: keras.Model, purpose: str) -> None:
    if own := own_methods(model):
        raise ValueError(
            f"{type(model).__name__} has its own `{own[0]}`, which {purpose} cannot use, since it "
            "trains a model around yours. Let `build_model` return the plain network."
        )


def compiled(inner: keras.Model, loss: keras.Loss, metrics: Any = None) -> keras.Model:
    """Keeps the user's optimizer and options, and attaches the loss where it needs that."""
    # On JAX that is faster, and unlike a KerasHub task's `fit`, the wrapper's shuffles arrays.
    gains = isinstance(loss, SmoothingLoss if backend.ON_JAX else RobustSmoothing)
    model = (
        attach(inner, loss)
        if needs_attaching(loss) or (gains and not own_methods(inner))
        else inner
    )
    names = (
        ("jit_compile", "steps_per_execution", "run_eagerly")
        if inner.compiled
        else ("jit_compile",)
    )
    options = {name: getattr(inner, name) for name in names}
    model.compile(getattr(inner, "optimizer", None) or "adam", loss, metrics=metrics, **options)
    return model


class Restartable:
    """Trains many times, and traces once. The model and the counts of a loss start afresh."""

    def __init__(self, build_model: BuildModel, loss: keras.Loss, x: Any = None) -> None:
        """`x` is a batch, for a model that is built by its first call."""
        self._build_model, self._x, self._inner = build_model, x, None
        self._inner = self._new(0)
        self._model = model = compiled(self._inner, loss)
        model.optimizer.build(model.trainable_variables)
        own = {*map(id, self._inner.variables)}
        counts = loss.sums if isinstance(loss, SmoothingLoss) else []
        others = (
            v for v in model.variables + model.optimizer.variables + counts if id(v) not in own
        )
        self._start = [(variable, np.array(variable.numpy())) for variable in others]

    def start(self, seed: int) -> keras.Model:
        """Returns the compiled model, with the weights that `build_model` draws for that seed."""
        assert self._inner is not None
        fresh = zip(self._inner.variables, self._new(seed).variables, strict=True)
        for variable, value in [*self._start, *((v, new.numpy()) for v, new in fresh)]:
            variable.assign(value)
        keras.utils.set_random_seed(seed)
        return self._model

    def _new(self, seed: int) -> keras.Model:
        model = built(self._build_model, seed, self._inner)
        if not model.built:
            model(preprocessed(model, self._x).x)
        return model
