"""Annealing: the schedule of α, and the callback that follows it during `fit`."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, private_api
from loras_keras.layers.fused_head import FusedHead
from loras_keras.losses.smoothing_loss import SmoothingLoss, smoothing_losses
from loras_keras.ops.arguments import check_fraction, check_integer, check_number, invalid

FINAL, START, END = 0.005, 0.6, 0.85
_JUMPS = 4
_NOTICEABLE = 0.02  # of α that is left, which makes a model underconfident by about as much
_WIDEST_MARGIN = 0.02  # by which an annealed epoch may score lower, and still be kept
_LOW_RATE = 0.05  # of the highest learning rate; a cosine decay stays above it
_HIGHER_IS_BETTER = "acc", "auc", "f1", "precision", "recall", "iou"


def annealed(
    initial: float, final: float, progress: Tensor, start: float = START, end: float = END
) -> Tensor:
    """Returns α when that fraction of the run is done. A Python number gives a Python number."""
    share = (progress - start) / max(end - start, 1e-9)
    share = ops.clip(share, 0, 1) if ops.is_tensor(share) else min(max(share, 0), 1)
    return (1 - share) * initial + share * final


class AlphaSchedule(keras.callbacks.Callback):
    """Moves α linearly from the loss's own value to `final`, late in the run.

    Smoothing helps accuracy but leaves a model underconfident. Taking it away near the end keeps
    the first and removes most of the second.

    The callback finds our losses among the compiled ones and in any `FusedHead`, sets their α
    before each step, and logs it as `alpha`. The run is the `epochs` given to `fit`, so training
    can resume with `initial_epoch`. Afterwards each loss has its own α again. On JAX, unless the
    loss is attached (`lk.attach`), α moves in four jumps, and each compiles the step again.

    A callback that keeps the best epoch takes an annealed one, unless that is clearly worse. A
    learning rate that `ReduceLROnPlateau` has lowered goes back up while α moves.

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
        final: float = FINAL,
        start: float = START,
        end: float = END,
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
        self._steps, self._epochs = self.params["steps"], self.params["epochs"]
        self._progress = 1.0
        self._rates: list[tuple[float, float]] = []  # each epoch's progress and learning rate
        self._losses = self._find_losses()
        caller = private_api.nearest_caller(keras.callbacks.CallbackList)
        others = caller.f_locals["self"].callbacks if caller else []
        self._keepers = [_BestEpochKeeper(other) for other in others if _keeps_best_epoch(other)]
        self._reducers = [
            _RateReducer(other)
            for other in others
            if isinstance(other, keras.callbacks.ReduceLROnPlateau)
        ]
        if self.patience:
            self._length = max(1, min(self.patience, math.ceil((1 - self.start) * self._epochs)))
            self._first = self._epochs - self._length  # the epoch in which α starts to move
            self._best, self._best_epoch, self._best_weights = math.inf, math.inf, None

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch, self._steps_seen = epoch, 0
        for keeper in self._keepers:
            keeper.look(epoch, self._losses[0].alpha)
        begins, ends = self._progress_at(epoch), self._progress_at(epoch + 1)
        for reducer in self._reducers:
            reducer.look(undo=begins < self.end - 1e-9 and ends > self.start + 1e-9)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        done = batch + private_api.steps_per_execution(self)
        within = min(done / self._steps, 1) if self._steps else 0
        self._progress = self._progress_at(self._epoch + within)
        share = annealed(0, 1, self._progress, self.start, self.end)
        if backend.ON_JAX and not all(loss._state.attached for loss in self._losses):
            share = math.ceil(share * _JUMPS - 1e-9) / _JUMPS
        # On JAX, α is among the weights, where a callback may have restored an older one.
        self._move(share, always=backend.ON_JAX and batch == 0)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._steps_seen = batch + 1

    def on_test_end(self, logs: Any = None) -> None:
        if self._is_annealed:
            for keeper in self._keepers:
                keeper.make_room()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._steps = self._steps or self._steps_seen
        if logs is not None:
            logs["alpha"] = self._losses[0].alpha
        if (rate := getattr(self.model.optimizer, "learning_rate", None)) is not None:
            self._rates.append((self._progress, float(rate)))
        if self.patience:
            self._watch_for_plateau(epoch, logs or {})

    def on_train_end(self, logs: Any = None) -> None:
        for keeper in self._keepers:
            keeper.look(getattr(self, "_epoch", 0) + 1, self._losses[0].alpha)
            keeper.finish(self.final, self.params.get("verbose"))
        if not self._is_annealed and (self.patience or self.model.stop_training):
            warnings.warn(self._why_unfinished(), stacklevel=2)
        else:
            self._warn_of_low_rate()
        self._move(0, always=True)

    @property
    def _is_annealed(self) -> bool:
        return self._progress >= self.end - 1e-9

    def _find_losses(self) -> Sequence[SmoothingLoss]:
        layers = private_api.all_layers(self.model)
        heads = [layer for layer in layers if isinstance(layer, FusedHead)]
        if not (losses := smoothing_losses([self.model.loss, *(head.loss for head in heads)])):
            raise ValueError(
                "`AlphaSchedule` expected the model to be compiled with a loss from `lk.losses`, "
                f"or to hold a `FusedHead`. Received: loss={self.model.loss!r}"
            )
        if not self._steps and self._epochs * self.start < 1:
            raise ValueError(
                "`AlphaSchedule` cannot tell how long the first epoch is, and α must move in it. "
                "Pass `steps_per_epoch` to `fit`."
            )
        return losses

    def _progress_at(self, epochs_done: float) -> float:
        """The epochs after a plateau stand for the part of the run that follows `start`."""
        if not self.patience:
            return epochs_done / self._epochs
        return self.start + (1 - self.start) * (epochs_done - self._first) / self._length

    def _move(self, share: float, always: bool) -> None:
        """Puts each α that share of the way from the loss's own value to `final`."""
        alphas = [(1 - share) * loss._initial_alpha + share * self.final for loss in self._losses]
        if always or alphas != [loss.alpha for loss in self._losses]:
            _ = self.model  # on JAX, reading this makes the next step take the weights anew
            for loss, alpha in zip(self._losses, alphas, strict=True):
                loss._move_alpha(alpha)

    def _watch_for_plateau(self, epoch: int, logs: dict[str, Any]) -> None:
        score = self._score(logs)
        if score is not None and score < self._best:
            self._best, self._best_epoch = score, epoch
            self._best_weights = self.model.get_weights()
        if epoch + 1 < self._first and epoch - self._best_epoch >= (self.patience or 0):
            self._first = epoch + 1
        is_last = epoch + 1 == self._first + self._length
        if (is_last or epoch + 1 == self._first) and self._best_weights is not None:
            self.model.set_weights(self._best_weights)
        if not self._is_annealed and epoch + 1 >= self._first:
            self._best, self._best_weights = math.inf, None  # only annealed epochs may be kept
        self.model.stop_training |= is_last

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

    def _warn_of_low_rate(self) -> None:
        late = [rate for progress, rate in self._rates if progress > self.start]
        highest = max((rate for _, rate in self._rates), default=0)
        if late and (mean := sum(late) / len(late)) < _LOW_RATE * highest:
            warnings.warn(
                f"Once α began to fall, the learning rate was {mean / highest:.1%} of its highest, "
                "so the model may have stayed underconfident. Give `AlphaSchedule` an earlier "
                "`start` and `end`, or pass the model to `lk.calibration.calibrate`.",
                stacklevel=3,
            )

    def _why_unfinished(self) -> str:
        if self.patience:
            return "Another callback stopped the run before α was annealed. Remove `EarlyStopping`."
        return (
            f"Training stopped after {self._progress:.0%} of the run, before α reached its final "
            f"value at {self.end:.0%}. In place of `EarlyStopping`, use "
            "`lk.callbacks.AlphaSchedule(patience=...)`, which anneals and then stops."
        )


class DefaultSchedule(AlphaSchedule):
    """What an attached model's `fit` adds for the losses that ask to be annealed."""

    @staticmethod
    def losses_among(compiled: Any) -> list[SmoothingLoss]:
        return [x for x in smoothing_losses(compiled) if x.anneal and x._initial_alpha > FINAL]

    def _find_losses(self) -> Sequence[SmoothingLoss]:
        return self.losses_among(self.model.loss)


def _keeps_best_epoch(callback: keras.callbacks.Callback) -> bool:
    if isinstance(callback, keras.callbacks.ModelCheckpoint):
        return callback.save_best_only
    return isinstance(callback, keras.callbacks.EarlyStopping) and callback.restore_best_weights


class _BestEpochKeeper:
    """Leads another callback, which keeps the best epoch, to keep an annealed one.

    Annealing hardly changes a score such as the accuracy, so the best epoch is often an early one
    that was lucky on the validation rows.
    """

    def __init__(self, callback: Any) -> None:
        self.callback = callback
        self.best: Any = None
        self.to_beat = self.unannealed_best = None
        self.kept: tuple[int, float] | None = None  # the number and the α of its epoch
        self.has_looked = self.has_made_room = False

    def look(self, epochs_done: int, alpha: float) -> None:
        """Notes whether the callback has kept the epoch that just ended."""
        if self.has_looked and self.callback.best != self.to_beat:
            self.best, self.kept = self.callback.best, (epochs_done, alpha)
        self.to_beat, self.has_looked = self.callback.best, True

    def make_room(self) -> None:
        """Lowers the score to beat, once, by two standard errors on the validation rows."""
        if self.has_made_room or self.best is None:
            return
        self.has_made_room = True
        is_share = self.callback.monitor_op(1, 0) and 0 <= self.best <= 1
        if is_share and self.callback.monitor.startswith("val_"):
            rows = float(self.callback.model.metrics[0].count)  # which the logged loss counts
            share = (self.best * rows + 2) / (rows + 4)
            margin = 2 * math.sqrt(share * (1 - share) / (rows + 4))
            self.callback.best = self.to_beat = self.best - min(margin, _WIDEST_MARGIN)
            self.unannealed_best = self.best

    def finish(self, final: float, verbose: Any) -> None:
        if self.kept is None:
            return
        self.callback.best, (epoch, alpha) = self.best, self.kept
        if abs(alpha - final) > _NOTICEABLE:
            warnings.warn(
                f"`{type(self.callback).__name__}` kept epoch {epoch}, the best by "
                f"`{self.callback.monitor}`, when α was {alpha:.2g} and not yet annealed. That "
                "model may be underconfident: pass it to `lk.calibration.calibrate`, or use "
                "`lk.callbacks.AlphaSchedule(patience=...)`, which anneals from the best epoch.",
                stacklevel=3,
            )
        elif verbose and self.unannealed_best is not None and self.best < self.unannealed_best:
            print(
                f"{type(self.callback).__name__} kept the annealed epoch {epoch}. Its "
                f"{self.callback.monitor} is {self.best:.4f}, within the noise of the "
                f"{self.unannealed_best:.4f} that an earlier, underconfident epoch had."
            )


class _RateReducer:
    """Takes back what a `ReduceLROnPlateau` did, since at a tiny rate a model cannot follow α."""

    def __init__(self, callback: keras.callbacks.ReduceLROnPlateau) -> None:
        self.callback = callback
        self.lowered_by = 1.0
        self.was_due, self.best, self.rate = False, None, 0.0

    def look(self, undo: bool) -> None:
        """Notes whether it lowered the rate after the last epoch. Other schedules may have, too."""
        callback, optimizer = self.callback, self.callback.model.optimizer
        rate = float(optimizer.learning_rate)
        if self.was_due and callback.wait == 0 and callback.best == self.best and rate < self.rate:
            self.lowered_by *= max(callback.factor, rate / self.rate)
        if undo:
            callback.on_train_begin()  # which forgets the plateau
            if self.lowered_by < 1:
                optimizer.learning_rate = rate = rate / self.lowered_by
                self.lowered_by = 1.0
        self.was_due = callback.wait + 1 >= callback.patience
        self.best, self.rate = callback.best, rate
