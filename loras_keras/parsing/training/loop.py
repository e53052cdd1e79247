"""The epochs of a run: steps, validation, early stopping and checkpoints."""

import logging
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras

from loras_keras.callbacks import alpha_schedule
from loras_keras.errors import InputError
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.engines.keras_engine import KerasEngine
from loras_keras.parsing.evaluation.scores import matches
from loras_keras.parsing.networks.parser_network import Target
from loras_keras.parsing.training.batches import make_dataset
from loras_keras.parsing.training.checkpoint import Arrays, Checkpoint, RunState
from loras_keras.parsing.training.curves import Curves
from loras_keras.parsing.training.devices import Devices
from loras_keras.parsing.training.interruption import Interruption
from loras_keras.parsing.training.late_rows import early_epochs
from loras_keras.parsing.training.objective import Objective
from loras_keras.parsing.training.progress import TrainingProgress

logger = logging.getLogger(__name__)

_STEPS_A_POINT = 10
_MOST_REPORTS = 25  # of epochs that end with a line and a checkpoint
_FEW_ROWS = 200
_ROWS_AT_ONCE = 512  # validation looks for a signal between them


class Loop:
    """Trains from `state` on. If that has steps behind it, the weights are the checkpoint's."""

    def __init__(
        self,
        objective: Objective,
        engine: KerasEngine,
        state: RunState,
        checkpoint: Checkpoint,
        devices: Devices,
    ) -> None:
        self.objective, self.engine, self.state = objective, engine, state
        self.checkpoint, self.devices, self.settings = checkpoint, devices, state.settings
        self.weights, self.variables = objective.trained_weights(), objective.checkpoint_variables()
        self.kept: Arrays = {}  # of the best epoch, or if rows rejoin, of the last without them
        if state.step:
            self.kept = checkpoint.restore(self.variables, list(self.weights))
            logger.info(f"Resuming at step {state.step} of {objective.steps_a_run}")
        self.interruption = Interruption()
        self.progress = TrainingProgress(state.step, objective.steps_a_run)
        folders = self.settings.dvclive_dir, self.settings.tensorboard_dir
        self.curves = Curves(*folders) if devices.is_chief else Curves(None, None)
        for point in state.curve:
            self.curves.add(point)
        self.began = time.monotonic() - state.seconds

    def run(
        self, targets_of: Callable[[int], Sequence[Target]], validation: Sequence[Example]
    ) -> None:
        """Ends with the weights of the best epoch, or without validation rows those of the last.

        If rows rejoin, it keeps the weights from just before, for `early_weights`.
        """
        objective, state, pad_id = self.objective, self.state, self.engine.tokenizer.pad_id
        callback = keras.callbacks.LambdaCallback(on_train_batch_end=self._after_step)
        with self.progress, self.interruption.held_back():
            while not state.finished:
                if steps := objective.steps_an_epoch - len(state.epoch_losses):
                    targets = targets_of(len(state.history))
                    batches = make_dataset(targets, pad_id, self.settings, state.step)
                    objective.fit(
                        batches,
                        steps_per_epoch=steps,
                        callbacks=[callback],
                        shuffle=False,
                        verbose=0,
                    )
                self._after_epoch(
                    self._accuracy(validation) if validation else None, len(validation)
                )
        if not self.settings.rejoin:
            self._assign(self.kept)

    @contextmanager
    def early_weights(self) -> Iterator[None]:
        """Within this scope, the network is as it was before any rows rejoined."""
        final = self._values()
        self._assign(self.kept)
        try:
            yield
        finally:
            self._assign(final)

    def _values(self) -> Arrays:
        return {name: weight.numpy() for name, weight in self.weights.items()}

    def _assign(self, values: Arrays) -> None:
        for name, value in values.items():
            self.weights[name].assign(value)

    def _after_step(self, _: int, logs: dict[str, Any]) -> None:
        state, loss = self.state, float(logs["loss"])
        if not math.isfinite(loss):
            raise InputError("training diverged (the loss is not finite); lower learning_rate")
        state.step += 1
        state.epoch_losses.append(loss)
        self.progress.after_step(state.step, loss)
        if state.step % _STEPS_A_POINT == 0 or state.step == 1:
            self._plot(
                loss=statistics.fmean(state.epoch_losses[-_STEPS_A_POINT:]),
                learning_rate=float(self.objective.optimizer.learning_rate),
            )
        self._stop_if_asked()
        if state.step % self.settings.checkpoint_steps == 0:
            self._save()

    def _accuracy(self, rows: Sequence[Example]) -> float:
        """Each worker parses its share."""
        right = 0
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            chunk = rows[first : first + _ROWS_AT_ONCE]
            share = chunk[self.devices.worker :: self.devices.workers]
            guesses = self.engine([row.utterance for row in share], self.settings.beam)
            right += sum(map(matches, share, (guess.tree for guess in guesses)))
            self._stop_if_asked()
        return self.devices.total(right) / len(rows)

    def _after_epoch(self, accuracy: float | None, rows: int) -> None:
        state, epoch = self.state, len(self.state.history) + 1
        if accuracy is None:
            state.best_epoch, state.finished = epoch, epoch == self.settings.epochs
            if self.settings.rejoin and epoch == early_epochs(self.settings):
                self.kept = self._values()
        elif judge_epoch(state, epoch, accuracy, rows):
            self.kept = self._values()
        loss = sum(state.epoch_losses) * self.objective.rows_a_batch / self.objective.rows
        state.epoch_losses = []
        seconds = round(time.monotonic() - self.began, 1)
        scores: dict[str, float] = {}
        line = f"epoch {epoch}/{self.settings.epochs}: loss {loss:.3f}"
        if accuracy is not None:
            self._plot(**(scores := {"val_frame_accuracy": accuracy}))
            line += f", validation frame accuracy {accuracy:.1%}"
        state.history.append({"epoch": epoch, "loss": loss, **scores, "seconds": seconds})
        if state.finished or epoch % math.ceil((self.settings.epochs or 1) / _MOST_REPORTS) == 0:
            self._save()
            self.progress.say(line)
        self._stop_if_asked()

    def _plot(self, **values: float) -> None:
        self.state.curve.append({"step": self.state.step, **values})
        self.curves.add(self.state.curve[-1])

    def _save(self) -> None:
        self.state.seconds = time.monotonic() - self.began
        with self.devices.together():
            if self.devices.is_chief:
                self.checkpoint.save(self.state, self.variables, self.kept)

    def _stop_if_asked(self) -> None:
        if self.devices.total(self.interruption.signal):
            self._save()
            logger.warning(
                f"Stopped, and saved step {self.state.step} to {self.checkpoint.folder}. "
                "To go on, run the same command with --resume."
            )
            raise self.interruption.exception()


def judge_epoch(state: RunState, epoch: int, accuracy: float, rows: int) -> bool:
    """Notes in `state` whether the run is over, and returns whether to keep this epoch's weights.

    Of equally good epochs it keeps the last, unlike `EarlyStopping`. On few validation rows the
    best is mostly the luckiest, and less trained, so there all within a standard error are equal.
    With a `final_alpha`, only the epochs that end at that α count, since an earlier one would lack
    the calibration that it is for.
    """
    settings = state.settings
    assert settings.epochs is not None
    if settings.anneals and epoch / settings.epochs < alpha_schedule.END:
        return False
    if accuracy > state.best_accuracy:
        state.best_accuracy, state.last_gain = accuracy, epoch
    best = state.best_accuracy
    if accuracy >= best - math.sqrt(best * (1 - best) / rows) * (rows < _FEW_ROWS):
        state.best_epoch = epoch
    state.finished = epoch == settings.epochs or epoch - state.last_gain >= settings.patience
    return state.best_epoch == epoch
