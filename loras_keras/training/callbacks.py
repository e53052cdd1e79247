"""What runs beside `fit`: validation, and the progress bar."""

import math
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import keras
from rich import progress
from rich.console import Console

from loras_keras.data.example import Example
from loras_keras.errors import InputError
from loras_keras.evaluation.scores import matches
from loras_keras.models.predictor import Predictor
from loras_keras.ops import annealing
from loras_keras.settings import Settings

MONITOR = "val_frame_accuracy"
_SECONDS_BETWEEN_LINES = 60


class Validation(keras.callbacks.Callback):
    """Logs the frame accuracy of each epoch, stops early, and keeps the best weights.

    Of equally good epochs it keeps the last, unlike `EarlyStopping`: on a few rows ties are
    common, and the first would be the least trained. With a `final_alpha`, only the epochs that
    end at that α count, since an earlier one would lack the calibration that it is for.
    """

    def __init__(self, predictor: Predictor, rows: Sequence[Example], settings: Settings) -> None:
        super().__init__()
        self.predictor = predictor
        self.rows = rows
        self.settings = settings
        self.best_accuracy = -1.0
        self.best_epoch = self.last_gain = 0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not math.isfinite(logs["loss"]):
            raise InputError("training diverged (the loss is not finite); lower learning_rate")

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        guesses = self.predictor([row.utterance for row in self.rows], self.settings.beam)
        logs[MONITOR] = sum(map(matches, self.rows, (g.tree for g in guesses))) / len(self.rows)
        anneals = self.settings.final_alpha is not None and self.settings.smoothing != "none"
        if anneals and (epoch + 1) / self.params["epochs"] < annealing.END:
            return
        if logs[MONITOR] > self.best_accuracy:
            self.last_gain = epoch
        if logs[MONITOR] >= self.best_accuracy:
            self.best_accuracy, self.best_epoch = logs[MONITOR], epoch
            self.best_weights = [weight.numpy() for weight in self.model.trainable_weights]
        self.model.stop_training = epoch - self.last_gain >= self.settings.patience

    def on_train_end(self, logs: Any = None) -> None:
        for weight, value in zip(self.model.trainable_weights, self.best_weights, strict=True):
            weight.assign(value)


class Progress(keras.callbacks.Callback):
    """Shows the time left on standard error: a bar on a terminal, and otherwise a line a minute."""

    def __init__(self) -> None:
        super().__init__()
        self.bar = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=Console(stderr=True),
            speed_estimate_period=600,
            transient=True,
        )
        self.bar.disable = not self.bar.console.is_terminal

    def on_train_begin(self, logs: Any = None) -> None:
        self.task = self.bar.add_task(
            "Training", total=self.params["epochs"] * self.params["steps"]
        )
        self.began = self.last_line = time.monotonic()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.bar.update(self.task, advance=1, description=f"loss {logs['loss']:.3f}")
        if self.bar.disable and time.monotonic() - self.last_line > _SECONDS_BETWEEN_LINES:
            task = self.bar.tasks[0]
            self._say(f"step {task.completed:.0f}/{task.total:.0f}: {task.description}")

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        logs["seconds"] = round(time.monotonic() - self.began, 1)
        self._say(
            f"epoch {epoch + 1}/{self.params['epochs']}: loss {logs['loss']:.3f}, "
            f"validation frame accuracy {logs[MONITOR]:.1%}"
        )

    def _say(self, line: str) -> None:
        self.last_line = time.monotonic()
        left = timedelta(seconds=self.bar.tasks[0].time_remaining or 0)
        self.bar.console.print(
            f"{line}, {left} left", markup=False, highlight=False, soft_wrap=True
        )
