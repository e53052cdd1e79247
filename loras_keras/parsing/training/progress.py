"""Shows the time left on standard error: a bar on a terminal, and otherwise a line a minute."""

import time
from datetime import timedelta

from rich import progress
from rich.console import Console

_SECONDS_BETWEEN_LINES = 60


class Progress:
    def __init__(self, done: int, total: int) -> None:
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
        self._task = self.bar.add_task("Training", total=total, completed=done)
        self._last_line = time.monotonic()

    def advance(self, loss: float) -> None:
        self.bar.update(self._task, advance=1, description=f"loss {loss:.3f}")
        if self.bar.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            task = self.bar.tasks[0]
            self.say(f"step {task.completed:.0f}/{task.total:.0f}: {task.description}")

    def say(self, line: str) -> None:
        self._last_line = time.monotonic()
        left = timedelta(seconds=self.bar.tasks[0].time_remaining or 0)
        self.bar.console.print(
            f"{line}, {left} left", markup=False, highlight=False, soft_wrap=True
        )
