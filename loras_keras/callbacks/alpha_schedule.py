"""Anneals α during `fit`."""

import math
from collections.abc import Iterator
from typing import Any

import keras

from loras_keras.backend import private_api
from loras_keras.layers.fused_head import FusedHead
from loras_keras.losses.annealing import Annealing
from loras_keras.losses.smoothing_loss import SmoothingLoss
from loras_keras.ops import annealing
from loras_keras.ops.arguments import check_fraction, check_integer, check_number, invalid

_HIGHER_IS_BETTER = "acc", "auc", "f1", "precision", "recall", "iou"


class AlphaSchedule(Annealing):
    """Moves α linearly from the loss's own value to `final`, late in the run.

    Smoothing helps accuracy but leaves a model underconfident. Taking it away near the end keeps
    the first and removes most of the second.

    The callback finds our losses among the compiled ones and in any `FusedHead`, sets their α
    before each step, and logs it as `alpha`. The run is the `epochs` given to `fit`, so training
    can resume with `initial_epoch`. Afterwards each loss has its own α again. On JAX, unless the
    loss is attached (`lk.attach`), α moves in four stairs, and each compiles the step again.

    With `patience`, the callback takes the place of `EarlyStopping`. Once `monitor` has not
    improved for that many epochs, it goes back to the best weights, anneals α from there over
    `patience` more epochs, and stops. The model ends with the best of those epochs.

    Args:
        final: The last value of α, in [0, 1).
        start: The fraction of the run at which α starts to move.
        end: The fraction of the run at which it reaches `final`.
        patience: How many epochs without improvement start the annealing. Without a plateau, it
            starts in time to end with the `epochs`.
        monitor: What `patience` watches. Without a `NegativeLogLikelihood` metric, the default
            stands for `val_loss`.
        mode: `"min"` or `"max"`, the direction in which `monitor` improves. `"auto"` goes by its
            name.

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
        *,
        patience: int | None = None,
        monitor: str = "val_nll",
        mode: str = "auto",
    ) -> None:
        super().__init__()
        self.final = check_number("final", final, below=1)
        self.start = check_fraction("start", start)
        self.end = check_fraction("end", end)
        if self.end < self.start or self.start == 1:
            raise invalid("start", f"a fraction below 1 and up to `end`, which is {end}", start)
        self.patience = None if patience is None else check_integer("patience", patience, 1)
        if mode not in ("auto", "min", "max"):
            raise invalid("mode", "'auto', 'min' or 'max'", mode)
        self.monitor, self.mode = monitor, mode

    def on_train_begin(self, logs: Any = None) -> None:
        super().on_train_begin(logs)
        self._losses = list({id(loss): loss for loss in _losses_of(self.model)}.values())
        if not self._losses:
            raise ValueError(
                "`AlphaSchedule` expected the model to be compiled with a loss from `lk.losses`, "
                f"or to hold a `FusedHead`. Received: loss={self.model.loss!r}"
            )
        if not self._steps and self._epochs * self.start < 1:
            raise ValueError(
                "`AlphaSchedule` cannot tell how long the first epoch is, and α must move in it. "
                "Pass `steps_per_epoch` to `fit`."
            )
        if self.patience:
            self._length = max(1, min(self.patience, math.ceil((1 - self.start) * self._epochs)))
            self._first = self._epochs - self._length  # the epoch in which α starts to move
            self._best, self._best_epoch, self._best_weights = math.inf, math.inf, None

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_end(epoch, logs)
        if not self.patience:
            return
        score = self._score(logs or {})
        if score is not None and score < self._best:
            self._best, self._best_epoch = score, epoch
            self._best_weights = self.model.get_weights()
        if epoch + 1 < self._first and epoch - self._best_epoch >= self.patience:
            self._first = epoch + 1
        is_last = epoch + 1 == self._first + self._length
        if (is_last or epoch + 1 == self._first) and self._best_weights is not None:
            self.model.set_weights(self._best_weights)
        if self._progress < self.end - 1e-9 and epoch + 1 >= self._first:
            self._best, self._best_weights = math.inf, None  # only annealed epochs may be kept
        self.model.stop_training |= is_last

    def _progress_at(self, epochs_done: float) -> float:
        """The epochs after a plateau stand for the part of the run that follows `start`."""
        if not self.patience:
            return super()._progress_at(epochs_done)
        return self.start + (1 - self.start) * (epochs_done - self._first) / self._length

    def _unfinished(self) -> str | None:
        if not self.patience:
            return super()._unfinished()
        return "Another callback stopped the run before α was annealed. Remove `EarlyStopping`."

    def _score(self, logs: dict[str, Any]) -> float | None:
        """Lower is better. An epoch that `validation_freq` skips has no score."""
        name = "val_loss" if self.monitor == "val_nll" and "val_nll" not in logs else self.monitor
        if name in logs:
            by_name = any(word in name.lower() for word in _HIGHER_IS_BETTER)
            is_higher = self.mode == "max" or (self.mode == "auto" and by_name)
            return -float(logs[name]) if is_higher else float(logs[name])
        validates = self._best_epoch < math.inf or self._epoch + 1 < (self.patience or 0)
        if name.startswith("val_") and validates and not any(k.startswith("val_") for k in logs):
            return None
        raise ValueError(
            f"`AlphaSchedule` expected `monitor` to be one of {sorted(logs)}; a name with val_ "
            f"needs `validation_data`. Received: monitor={self.monitor!r}"
        )


def _losses_of(model: keras.Model) -> Iterator[SmoothingLoss]:
    losses = keras.tree.flatten(model.loss)
    losses += [
        layer.loss for layer in private_api.all_layers(model) if isinstance(layer, FusedHead)
    ]
    return (loss for loss in losses if isinstance(loss, SmoothingLoss))
