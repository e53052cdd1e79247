"""Shows progress on standard error: a bar on a terminal or in a notebook, and otherwise lines."""

from datetime import timedelta
from typing import Self

from rich import progress
from rich.console import Console


class Progress:
    """One bar at a time. It is shown inside a `with` block, and leaves no trace."""

    def __init__(self, verbose: bool = True) -> None:
        console = Console(
            stderr=True, quiet=not verbose, markup=False, highlight=False, soft_wrap=True
        )
        self.shows_bar = verbose and (console.is_terminal or console.is_jupyter)
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=console,
            speed_estimate_period=600,
            transient=True,
            disable=not self.shows_bar,
        )

    def __enter__(self) -> Self:
        self._bar.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.__exit__(None, None, None)

    def begin(self, title: str, total: int | None, done: int = 0) -> None:
        for task in self._bar.task_ids:
            self._bar.remove_task(task)
        self._task = self._bar.add_task(title, total=total, completed=done)

    def advance(self, count: int = 1, title: str | None = None) -> None:
        self._bar.update(self._task, advance=count, description=title)

    def jump_to(self, done: int) -> None:
        self._bar.update(self._task, completed=done)

    @property
    def time_left(self) -> timedelta:
        return timedelta(seconds=self._bar.tasks[0].time_remaining or 0)

    def say(self, line: str) -> None:
        self._bar.console.print(line)
