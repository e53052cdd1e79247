"""`attach`: a model around the user's that owns the variables of its losses."""

import warnings
from collections.abc import Sequence
from typing import Any

import keras

from loras_keras.losses.smoothing_loss import SmoothingLoss
from loras_keras.losses.state import LossState
from loras_keras.ops.arguments import invalid
from loras_keras.ops.backend import made_in_current_scope


def attach(model: keras.Model, loss: Any) -> keras.Model:
    """Returns a model around `model` that has the loss's L among its own weights.

    The model's optimizer, callbacks, checkpoints and gradient accumulation then treat L like any
    other weight, on every backend. Compile and fit the returned model with that same loss. It
    shares its layers with `model`, which is the one to export; after loading, that is its
    `model` attribute.

    Args:
        model: Any Keras model.
        loss: One of our losses, or the list or dict of losses that `compile` will get.

    Example:

    >>> inner = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "softmax")])
    >>> loss = lk.losses.LoRAS(3)
    >>> model = lk.attach(inner, loss)
    >>> model.compile("adam", loss)
    >>> len(model.trainable_weights) - len(inner.trainable_weights)
    1
    """
    if not isinstance(model, keras.Model):
        raise invalid("model", "a `keras.Model`", model)
    losses = list({id(one): one for one in _ours(loss)}.values())
    if not losses:
        raise invalid("loss", "a loss from `lk.losses`, or a list or dict with one", loss)
    for method in ("train_step", "test_step", "compute_loss"):
        if getattr(type(model), method) is not getattr(keras.Model, method):
            warnings.warn(
                f"The model that `attach` returns uses Keras's `{method}`, not the one of "
                f"{type(model).__name__}.",
                stacklevel=2,
            )
    for one in losses:
        state = one._parts.state
        one._use_state(state if made_in_current_scope(state.alpha) else state.copy())
    return Attached(model, [one._parts.state for one in losses])


@keras.saving.register_keras_serializable(package="loras_keras")
class Attached(keras.Model):
    def __init__(self, model: keras.Model, states: Sequence[LossState], **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.model = model
        self.loss_states = list(states)
        for state in states:
            state.attached = True
        if hasattr(model, "output_names"):  # `compile` matches a dict of losses to these
            self.output_names = list(model.output_names)
        self.built = model.built

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        if training:
            for state in self.loss_states:
                if state.shape:
                    state.counter.assign_add(1)
        return self.model(inputs, training=training)

    def compile(
        self, optimizer: Any = "rmsprop", loss: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        """A loss that is not attached yet takes over a free L of its shape, as after loading."""
        losses = _ours(loss)
        free = [s for s in self.loss_states if not any(one._parts.state is s for one in losses)]
        for one in losses:
            own = one._parts.state
            if own in self.loss_states:
                continue
            state = next((s for s in free if (s.shape, s.dtype) == (own.shape, own.dtype)), None)
            if state is not None:
                free.remove(state)
                one._use_state(state)
            elif own.shape:
                raise ValueError(
                    "Expected the losses that were given to `attach`, whose L have the shapes "
                    f"{[s.shape for s in self.loss_states if s.shape]}. Received: another loss "
                    f"{one.name!r} with an L of shape {own.shape}"
                )
        super().compile(optimizer, loss, *args, **kwargs)

    def get_compile_config(self) -> dict[str, Any] | None:
        config = super().get_compile_config()
        if not config:
            return config
        index = {id(state): i for i, state in enumerate(self.loss_states)}
        return {**config, "states": [index.get(id(one._parts.state)) for one in _ours(self.loss)]}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        arguments = keras.saving.deserialize_keras_object(config)
        for one, index in zip(_ours(arguments["loss"]), arguments.pop("states"), strict=True):
            if index is not None:
                one._use_state(self.loss_states[index])
        self.compile(**arguments)
        if self.built and self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)

    def get_config(self) -> dict[str, Any]:
        parts = {"model": self.model, "states": list(self.loss_states)}
        return {"name": self.name, **keras.saving.serialize_keras_object(parts)}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "Attached":
        return cls(**keras.saving.deserialize_keras_object(config, custom_objects))


def _ours(loss: Any) -> list[SmoothingLoss]:
    return [one for one in keras.tree.flatten(loss) if isinstance(one, SmoothingLoss)]
