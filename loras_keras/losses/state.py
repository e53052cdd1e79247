"""The variables of a loss, in a layer so that a model can own them."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Protocol

import keras

from loras_keras import backend
from loras_keras.backend import private_api


class Owner(Protocol):
    """A model or a layer that has a `LossState` among its own layers."""

    def trains(self, state: LossState) -> bool: ...


@keras.saving.register_keras_serializable(package="loras_keras")
class LossState(keras.layers.Layer):
    """Holds α and, given a `shape`, L and the counter that its dropout masks follow.

    It is the loss's own until `attach_to` names an owner, whose optimizer then trains L.
    """

    def __init__(self, shape: tuple[int, ...] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shape = tuple(shape) if shape else None
        alpha = keras.Variable(
            keras.initializers.Zeros(),
            (),
            self.dtype,
            trainable=False,
            autocast=False,
            name="alpha",
        )
        # Keras tracks nothing in a namespace. Restoring a model's weights should leave α alone, and
        # only JAX needs it among them, to pass it into a compiled step.
        self.settings = SimpleNamespace(alpha=alpha, owner=None)
        if backend.ON_JAX:
            self._tracked_alpha = alpha
        if self.shape:
            self.embeddings = self.add_weight(
                shape=self.shape, initializer="ones", autocast=False, name="label_embeddings"
            )
            self.counter = self.add_weight(
                shape=(),
                initializer="zeros",
                dtype="int",
                trainable=False,
                aggregation="only_first_replica",
                name="counter",
            )
        self.built = True

    def attach_to(self, owner: Owner) -> None:
        self.settings.owner = owner

    @property
    def attached(self) -> bool:
        """Whether a model trains these variables, and not the loss itself."""
        return self.settings.owner is not None and self.settings.owner.trains(self)

    def set_alpha(self, value: float) -> None:
        if private_api.is_inside_jax_loop(self.settings.alpha):
            raise ValueError(
                "JAX holds the weights, and α among them, until the epoch ends. In a callback, "
                "write `self.model.loss.alpha = ...`, which fetches them first."
            )
        self.settings.alpha.assign(value)

    @property
    def layout(self) -> str | None:
        """What another state must have in common with this one to replace it, if anything."""
        return f"an L of shape {self.shape}" if self.shape else None

    @property
    def sums(self) -> list[keras.Variable]:
        """What the loss counts while it trains."""
        return []

    def copy(self) -> LossState:
        """Makes the same variables again, in the current distribution scope."""
        twin = type(self).from_config(self.get_config())
        twin.set_weights(self.get_weights())
        twin.set_alpha(self.settings.alpha.numpy())
        return twin

    def save_own_variables(self, store: Any) -> None:
        if self.shape:
            store["label_embeddings"] = self.embeddings
            store["counter"] = self.counter

    def load_own_variables(self, store: Any) -> None:
        if self.shape and "label_embeddings" in store.keys():  # noqa: SIM118 (not a dict)
            self.embeddings.assign(store["label_embeddings"][...])
            self.counter.assign(store["counter"][...])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "shape": self.shape}
