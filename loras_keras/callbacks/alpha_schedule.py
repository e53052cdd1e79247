"""Anneals α during `fit`."""

import warnings
from collections.abc import Iterator
from typing import Any

import keras

from loras_keras import backend
from loras_keras.backend import private_api
from loras_keras.layers.fused_head import FusedHead
from loras_keras.losses.smoothing_loss import SmoothingLoss
from loras_keras.ops import annealing
from loras_keras.ops.arguments import check_fraction, check_number, invalid


class AlphaSchedule(keras.callbacks.Callback):
    """Moves α linearly from the loss's own value to `final`, late in the run.

    Smoothing helps accuracy but leaves a model underconfident. Taking it away near the end keeps
    the first and removes most of the second.

    The callback finds our losses among the compiled ones and in any `FusedHead`, sets their α
    before each step, and logs it as `alpha`. The run is the `epochs` given to `fit`, so training
    can resume with `initial_epoch`. Afterwards α stays at `final`; another run with a schedule
    starts from the loss's own value again. On JAX the loss must be attached (`lk.attach`).

    Args:
        final: The last value of α, in [0, 1).
        start: The fraction of the run at which α starts to move.
        end: The fraction of the run at which it reaches `final`.

    Example:

    >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "softmax")])
    >>> model.compile("adam", lk.losses.UniformSmoothing(0.2))
    >>> schedule = lk.callbacks.AlphaSchedule(final=0.0, start=0.25, end=0.75)
    >>> x, y = np.eye(4), np.array([0, 1, 2, 0])
    >>> model.fit(x, y, epochs=4, callbacks=[schedule], verbose=0).history["alpha"]
    [0.2, 0.1, 0.0, 0.0]
    """

    def __init__(
        self,
        final: float = annealing.FINAL,
        start: float = annealing.START,
        end: float = annealing.END,
    ) -> None:
        super().__init__()
        self.final = check_number("final", final, below=1)
        self.start = check_fraction("start", start)
        self.end = check_fraction("end", end)
        if self.end < self.start or self.start == 1:
            raise invalid("start", f"a fraction below 1 and up to `end`, which is {end}", start)

    def on_train_begin(self, logs: Any = None) -> None:
        self._losses = list({id(loss): loss for loss in _losses_of(self.model)}.values())
        if not self._losses:
            raise ValueError(
                "`AlphaSchedule` expected the model to be compiled with a loss from `lk.losses`, "
                f"or to hold a `FusedHead`. Received: loss={self.model.loss!r}"
            )
        if backend.ON_JAX and not all(loss._parts.state.attached for loss in self._losses):
            raise ValueError(
                "On JAX, α can only change as a weight of the model. Write "
                "`model = lk.attach(model, loss)` before `model.compile(loss=loss)`."
            )
        self._steps, self._epochs = self.params["steps"], self.params["epochs"]
        if not self._steps and self._epochs * self.start < 1:
            raise ValueError(
                "`AlphaSchedule` cannot tell how long the first epoch is, and α must move in it. "
                "Pass `steps_per_epoch` to `fit`."
            )
        self._progress = 1.0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch, self._steps_seen = epoch, 0

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        done = batch + private_api.steps_per_execution(self)
        within = min(done / self._steps, 1) if self._steps else 0
        self._progress = (self._epoch + within) / self._epochs
        for loss in self._losses:
            alpha = annealing.annealed(
                loss._initial_alpha, self.final, self._progress, self.start, self.end
            )
            # A step on JAX works on its own copy of the weights, and a callback may have restored
            # an older α among them. Reading `self.model` makes it take them anew.
            if alpha != loss.alpha or (backend.ON_JAX and batch == 0):
                _ = self.model
                loss._move_alpha(alpha)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._steps_seen = batch + 1

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._steps = self._steps or self._steps_seen
        if logs is not None:
            logs["alpha"] = self._losses[0].alpha

    def on_train_end(self, logs: Any = None) -> None:
        if self._progress < self.end and self.model.stop_training:
            warnings.warn(
                f"Training stopped after {self._progress:.0%} of the run, before α reached its "
                f"final value at {self.end:.0%}. Lower `epochs`, or give `EarlyStopping` a later "
                "`start_from_epoch`.",
                stacklevel=2,
            )


def _losses_of(model: keras.Model) -> Iterator[SmoothingLoss]:
    losses = keras.tree.flatten(model.loss)
    losses += [
        layer.loss for layer in private_api.all_layers(model) if isinstance(layer, FusedHead)
    ]
    return (loss for loss in losses if isinstance(loss, SmoothingLoss))
