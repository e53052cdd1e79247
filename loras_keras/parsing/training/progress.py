"""Shows the time left on standard error: a bar on a terminal, and otherwise a line a minute."""

import time

from loras_keras.utils.progress import Progress

_SECONDS_BETWEEN_LINES = 60


class TrainingProgress(Progress):
    def __init__(self, done: int, total: int) -> None:
        super().__init__()
        self.begin("Training", total, done)
        self._total, self._last_line = total, time.monotonic()

    def after_step(self, step: int, loss: float) -> None:
        self.advance(title=f"loss {loss:.3f}")
        if not self.shows_bar and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self.say(f"step {step}/{self._total}: loss {loss:.3f}")

    def say(self, line: str) -> None:
        self._last_line = time.monotonic()
        super().say(f"{line}, {self.time_left} left")
