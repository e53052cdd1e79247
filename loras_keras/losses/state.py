"""The variables of a loss, in a layer so that a model can own them."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import keras


@keras.saving.register_keras_serializable(package="loras_keras")
class LossState(keras.layers.Layer):
    """Holds α and, given a `shape`, L and the counter that its dropout masks follow."""

    def __init__(self, shape: tuple[int, ...] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shape = tuple(shape) if shape else None
        self.attached = False
        alpha = keras.Variable(
            keras.initializers.Zeros(),
            (),
            self.dtype,
            trainable=False,
            autocast=False,
            name="alpha",
        )
        # α is a setting, so restoring a model's weights should leave it alone. Only JAX needs it
        # among them, to pass it into a compiled step.
        self._untracked = SimpleNamespace(alpha=alpha)
        if keras.backend.backend() == "jax":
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

    @property
    def alpha(self) -> keras.Variable:
        return self._untracked.alpha

    @property
    def layout(self) -> object:
        """What another state must have in common with this one to replace it, if anything."""
        return self.shape

    def copy(self) -> LossState:
        """Makes the same variables again, in the current distribution scope."""
        twin = type(self).from_config(self.get_config())
        twin.set_weights(self.get_weights())
        twin.alpha.assign(self.alpha.numpy())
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
