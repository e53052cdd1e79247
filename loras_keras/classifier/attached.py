"""`attach`: a model around the user's that owns the variables of its losses."""

import itertools
import os
from collections.abc import Sequence
from typing import Any

import h5py
import keras

from loras_keras import backend
from loras_keras.callbacks.alpha_schedule import AlphaSchedule, DefaultSchedule
from loras_keras.classifier.inference import check_model, overrides
from loras_keras.classifier.wrapper import Wrapper, export, named_arguments
from loras_keras.losses.compiled import in_order_of
from loras_keras.losses.label_noise import LabelNoise
from loras_keras.losses.smoothing_loss import SmoothingLoss, smoothing_losses
from loras_keras.losses.state import LossState
from loras_keras.ops.arguments import invalid

_VERSION_KEY = "attached_version"
_STEPS = "train_step", "test_step", "predict_step", "compute_loss", "compute_metrics"
_LOOPS = "fit", "evaluate", "predict"  # which a KerasHub task overrides only to preprocess


def attach(model: keras.Model, loss: Any) -> keras.Model:
    """Returns a model around `model` that has the loss's L among its own weights.

    The model's optimizer, callbacks, checkpoints and gradient accumulation then treat L like any
    other weight, on every backend. Compile and fit the returned model with that same loss. It
    shares its layers with `model`, which is what its `export` writes; after loading, that is
    its `model` attribute. The noise of a `RobustSmoothing` becomes the model's in the same
    way, though it is counted and not trained.

    Args:
        model: A Keras model without a `train_step`, or a similar method, of its own.
        loss: One of our losses, or the list or dict of losses that `compile` will get.

    Returns:
        A model with the same inputs and outputs, which is not compiled yet.

    Example:

    >>> inner = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "softmax")])
    >>> loss = lk.losses.ConfusionSmoothing(3)
    >>> model = lk.attach(inner, loss)
    >>> model.compile("adam", loss)
    >>> len(model.trainable_weights) - len(inner.trainable_weights)
    1
    """
    check_model(model)
    losses = list({id(smoothing): smoothing for smoothing in smoothing_losses(loss)}.values())
    if not losses:
        raise invalid("loss", "a loss from `lk.losses`, or a list or dict with one", loss)
    if own := own_methods(model):
        raise ValueError(
            f"{type(model).__name__} has its own `{own[0]}`, which a model around it cannot use. "
            "Attach the loss to the network inside it and train the result there, or on "
            "TensorFlow compile this model with the loss itself."
        )
    _build_for(model, losses)
    return Attached(model, [smoothing._state_to_own() for smoothing in losses])


def own_methods(model: keras.Model) -> list[str]:
    """Names the model's own ways to train or predict, which a model around it would not use."""
    methods = _STEPS if hasattr(model, "preprocess_samples") else _STEPS + _LOOPS
    return [method for method in methods if overrides(model, method)]


@keras.saving.register_keras_serializable(package="loras_keras")
class Attached(Wrapper):
    """What `attach` returns."""

    def __init__(self, model: keras.Model, states: Sequence[LossState], **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        self.loss_states = list(states)
        self._inner_optimizer_id: int | None = None  # as it was when this model was last used
        for index, state in enumerate(states):  # `tf.train.Checkpoint` does not look into lists
            setattr(self, f"state_{index}", state)
            state.attach_to(self)

    def trains(self, state: LossState) -> bool:
        """It does, unless the inner model has the loss too, and was the last to be compiled."""
        if not any(
            loss._state is state for loss in smoothing_losses(getattr(self.model, "loss", None))
        ):
            return True
        return self._inner_optimizer_id == id(self.model.optimizer)

    def _take_states(self) -> None:
        self._inner_optimizer_id = id(getattr(self.model, "optimizer", None))
        for state in self.loss_states:
            state.attach_to(self)

    def get_layer(self, name: str | None = None, index: int | None = None) -> keras.Layer:
        return super().get_layer(name) if index is None else self.model.get_layer(name, index)

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        for state in self.loss_states:
            if training and state.shape:
                state.counter.assign_add(1)
        return self.model(inputs, training=training)

    @backend.without_autograph
    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        value = super().compute_loss(x, y, y_pred, sample_weight, training)
        if training and backend.ON_JAX:
            outputs = keras.tree.flatten(y_pred)
            given = {"the losses": self.loss, "the labels": y, "the weights": sample_weight}
            parts = (in_order_of(self, y_pred, values, name) for name, values in given.items())
            for output, loss, labels, weights in zip(
                outputs, *map(itertools.cycle, parts), strict=False
            ):
                if isinstance(loss, SmoothingLoss) and labels is not None:
                    loss._observe_batch(labels, output, weights)
        return value

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        """Anneals the losses that ask for it, unless the user has passed a schedule."""
        self._take_states()
        given = named_arguments(super(Wrapper, self).fit, args, kwargs)
        if DefaultSchedule.losses_among(self.loss):
            callbacks = given.get("callbacks")
            callbacks = keras.tree.flatten(getattr(callbacks, "callbacks", callbacks) or [])
            if not any(isinstance(callback, AlphaSchedule) for callback in callbacks):
                given["callbacks"] = [DefaultSchedule(), *callbacks]
        return super().fit(**given)

    def compile(
        self, optimizer: Any = "rmsprop", loss: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        """A loss that is not attached yet takes over a free L of its shape, as after loading."""
        losses = smoothing_losses(loss)
        _build_for(self.model, losses)
        free = [
            s for s in self.loss_states if not any(smoothing._state is s for smoothing in losses)
        ]
        for smoothing in losses:
            state = smoothing._state
            if state in self.loss_states:
                continue
            twin = next(
                (s for s in free if (s.layout, s.dtype) == (state.layout, state.dtype)), None
            )
            if twin is not None and not state.attached:
                free.remove(twin)
                smoothing._use_state(twin)
            elif state.layout:
                raise ValueError(
                    "Expected the losses that were given to `attach`, which learn "
                    f"{[s.layout for s in self.loss_states if s.layout]}. Received: another loss "
                    f"{smoothing.name!r} with {state.layout}"
                    + (", which is attached to another model" if state.attached else "")
                )
        self._take_states()
        given = named_arguments(super().compile, (optimizer, loss, *args), kwargs)
        if given.get("jit_compile", "auto") == "auto" and not self.model.jit_compile:
            given["jit_compile"] = False
        super().compile(**given)

    @property
    def metrics(self) -> list[keras.Metric]:
        """Adds the inner model's own, which Keras leaves out for a nested model."""
        ours = super().metrics
        taken = {"loss", "compile_metrics", *(metric.name for metric in ours)}
        return ours + [metric for metric in self.model.metrics if metric.name not in taken]

    def save_own_variables(self, store: Any) -> None:
        store[_VERSION_KEY] = 1

    def load_own_variables(self, store: Any) -> None:
        """The wrapper has no variables of its own, and its files have had only one version."""

    def load_weights(self, filepath: Any, *args: Any, **kwargs: Any) -> None:
        """Also takes a weights file of the inner model."""
        target: Any = super()
        if str(filepath).endswith(".weights.h5") and os.path.isfile(filepath):
            with h5py.File(filepath) as file:
                target = target if f"vars/{_VERSION_KEY}" in file else self.model
        target.load_weights(filepath, *args, **kwargs)

    def export(self, *args: Any, **kwargs: Any) -> Any:
        """Exports the inner model, and so no L."""
        return export(self.model, named_arguments(super(Wrapper, self).export, args, kwargs))

    def get_compile_config(self) -> dict[str, Any] | None:
        config = super().get_compile_config()
        if not config:
            return config
        index = {id(state): i for i, state in enumerate(self.loss_states)}
        return {
            **config,
            "states": [
                index.get(id(smoothing._state)) for smoothing in smoothing_losses(self.loss)
            ],
        }

    def compile_from_config(self, config: dict[str, Any]) -> None:
        arguments = keras.saving.deserialize_keras_object(config)
        for smoothing, index in zip(
            smoothing_losses(arguments["loss"]), arguments.pop("states"), strict=True
        ):
            if index is not None:
                smoothing._use_state(self.loss_states[index])
        self.compile(**arguments)
        if self.built and self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)

    def get_config(self) -> dict[str, Any]:
        parts = {"model": self.model, "states": list(self.loss_states)}
        return {"name": self.name, **keras.saving.serialize_keras_object(parts)}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "Attached":
        return cls(**keras.saving.deserialize_keras_object(_migrated(config), custom_objects))


def _migrated(config: dict[str, Any]) -> dict[str, Any]:
    """`RobustSmoothing` once had a teacher and sums of its verdicts. Its noise starts afresh."""
    noise = {"registered_name": keras.saving.get_registered_name(LabelNoise)}
    states = [s | noise if s["class_name"] == "TrustState" else s for s in config["states"]]
    return {key: part for key, part in config.items() if key != "teacher"} | {"states": states}


def _build_for(model: keras.Model, losses: Sequence[SmoothingLoss]) -> None:
    """Tells the number of classes to the losses that were made without it."""
    outputs = getattr(model, "outputs", None) or []
    for loss in losses:
        loss._build(loss._classes_in(outputs[0].shape) if len(outputs) == 1 else None)
