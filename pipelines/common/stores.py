"""Keeps the scores of each run as it ends, so that no finished run is trained again.

A stage that trains opens its store with its `code`, and then sees only the scores of that code. A
stage that writes tables opens it without, and says which commits the scores come from.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

from loras_keras.comparison.log import Log, read_log
from loras_keras.errors import InputError
from loras_keras.utils import atomic
from pipelines.common.grid import Run, Scores, ScoresOf
from pipelines.common.params import Values
from pipelines.common.provenance import Code


class Store(ABC):
    path: Path

    @abstractmethod
    def find(self, run: Run) -> Scores | None:
        """Returns the scores of a finished run."""

    @abstractmethod
    def add(self, run: Run, measures: Values) -> None: ...

    def require(self, run: Run) -> Scores:
        if scores := self.find(run):
            return scores
        raise InputError(f"{self.path} lacks the run {run}; run the stage that trains it")

    def finishing(self, train: Callable[[Run], Values]) -> ScoresOf:
        """Returns a function like `require`, which first trains a run that is not finished."""

        def scores_of(run: Run) -> Scores:
            if not self.find(run):
                self.add(run, train(run))
            return self.require(run)

        return scores_of


class RunLog(Store):
    """One file with a line for each run, in the format of `lk.compare(log=...)`.

    It suits many short runs that share a `setup`. Without one, it opens an existing file whatever
    its set-up.
    """

    def __init__(self, path: Path, setup: Values | None = None, code: Code | None = None) -> None:
        if setup is None and not path.exists():
            raise InputError(f"{path} is missing; run the stage that trains its runs")
        try:
            if code:
                keep_log_of(code, path, setup or {})
            self.path, self._log = path, Log(path, setup or {})
        except ValueError as error:
            raise InputError(str(error)) from None
        self.earlier_runs = list(self._log.runs)

    def find(self, run: Run) -> Scores | None:
        return self._log.find(**run)

    def add(self, run: Run, measures: Values) -> None:
        self._log.add(run | measures)


def keep_log_of(code: Code, path: Path, setup: Values) -> None:
    """Empties the log if its runs had other code or settings, and so do not go with new ones."""
    stored = read_log(path)[0] if path.exists() else {}
    if not (_is_of(code, stored) and setup.items() <= stored.items()):
        path.unlink(missing_ok=True)
        Log(path, {"code": code, **setup})


def _is_of(code: Code, stored: Values) -> bool:
    theirs = stored.get("code", {})
    return all(theirs.get(key) == value for key, value in code.items() if key != "commit")


class RunFolder(Store):
    """A folder with a JSON file for each run.

    It suits long runs with settings of their own. A file holds its run's recipe, which is
    everything that the parameters say about the run, and counts only while that is unchanged.
    """

    FORMAT_VERSION = 1

    def __init__(
        self, path: Path, recipe_of: Callable[[Run], Values], code: Code | None = None
    ) -> None:
        self.path, self._recipe_of, self.code = path, recipe_of, code

    def find(self, run: Run) -> Scores | None:
        if not (file := self._file(run)).exists():
            return None
        stored = json.loads(file.read_text("utf-8"))
        if stored["format_version"] != self.FORMAT_VERSION:
            raise InputError(f"{file} has format version {stored['format_version']}; upgrade")
        is_current = not self.code or _is_of(self.code, stored)
        return run | stored if is_current and stored["recipe"] == self._recipe_of(run) else None

    def add(self, run: Run, measures: Values) -> None:
        fields: Values = {"format_version": self.FORMAT_VERSION, "code": self.code or {}}
        fields |= {"recipe": self._recipe_of(run), **measures}
        lines = (
            f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}"
            for key, value in fields.items()
        )
        atomic.write_text(self._file(run), "{\n" + ",\n".join(lines) + "\n}\n")

    def _file(self, run: Run) -> Path:
        return self.path / f"{name_of(run)}.json"


def name_of(run: Run) -> str:
    return "-".join(map(str, run.values()))
