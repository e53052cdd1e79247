"""Moves the α of some losses during `fit`. `AlphaSchedule` is its public form."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import keras

from loras_keras import backend
from loras_keras.backend import private_api
from loras_keras.losses.smoothing_loss import SmoothingLoss
from loras_keras.ops import annealing

_STAIRS = 4


class Annealing(keras.callbacks.Callback):
    """Follows the share of the run that is done, and gives the losses their own α back after it."""

    final, start, end = annealing.FINAL, annealing.START, annealing.END

    def __init__(self, losses: Sequence[SmoothingLoss] = ()) -> None:
        super().__init__()
        self._losses = list(losses)

    def on_train_begin(self, logs: Any = None) -> None:
        self._steps, self._epochs = self.params["steps"], self.params["epochs"]
        self._progress = 1.0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch, self._steps_seen = epoch, 0

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        done = batch + private_api.steps_per_execution(self)
        within = min(done / self._steps, 1) if self._steps else 0
        self._progress = self._progress_at(self._epoch + within)
        share = annealing.annealed(0, 1, self._progress, self.start, self.end)
        if self._alpha_is_compiled_in():
            share = math.ceil(share * _STAIRS - 1e-9) / _STAIRS
        # On JAX, α is among the weights, where a callback may have restored an older one.
        self._move(share, always=backend.ON_JAX and batch == 0)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._steps_seen = batch + 1

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._steps = self._steps or self._steps_seen
        if logs is not None:
            logs["alpha"] = self._losses[0].alpha

    def on_train_end(self, logs: Any = None) -> None:
        if self._progress < self.end - 1e-9 and (advice := self._unfinished()):
            warnings.warn(advice, stacklevel=2)
        self._move(0, always=True)

    def _move(self, share: float, always: bool) -> None:
        """Puts each α that share of the way from the loss's own value to `final`."""
        alphas = [(1 - share) * loss._initial_alpha + share * self.final for loss in self._losses]
        has_moved = alphas != [loss.alpha for loss in self._losses]
        if has_moved or always:
            model = self.model  # on JAX, reading this makes the next step take the weights anew
            for loss, alpha in zip(self._losses, alphas, strict=True):
                loss._move_alpha(alpha)
            if has_moved and self._alpha_is_compiled_in():
                model.make_train_function(force=True)
                model.make_test_function(force=True)

    def _alpha_is_compiled_in(self) -> bool:
        return backend.ON_JAX and not all(loss._parts.state.attached for loss in self._losses)

    def _progress_at(self, epochs_done: float) -> float:
        return epochs_done / self._epochs

    def _unfinished(self) -> str | None:
        """Returns what to tell a user whose run ended before α reached its final value."""
        if not self.model.stop_training:
            return None
        return (
            f"Training stopped after {self._progress:.0%} of the run, before α reached its final "
            f"value at {self.end:.0%}. In place of `EarlyStopping`, use "
            "`lk.callbacks.AlphaSchedule(patience=...)`, which anneals and then stops."
        )
