"""The file in which a comparison keeps each run as it ends, so that it can go on later."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import keras
import numpy as np

from loras_keras.utils import atomic

FORMAT_VERSION = 1

Run = dict[str, Any]
_SCORES = ("accuracy", "nll", "ece", "nll_scaled", "ece_scaled", "val_accuracy", "val_nll")


class Log:
    """JSON lines: the set-up, and then a line for each run. Without a path it keeps nothing."""

    def __init__(self, path: str | os.PathLike[str] | None, setup: dict[str, Any]) -> None:
        self.path = None if path is None else Path(path).expanduser()
        self.setup = {"format_version": FORMAT_VERSION, **setup}
        self.runs: list[Run] = []
        if self.path is None:
            return
        setup_in_file: dict[str, Any] = {}
        if self.path.exists() and self.path.stat().st_size:
            setup_in_file, self.runs = read_log(self.path)
        changed = [key for key, value in self.setup.items() if setup_in_file.get(key) != value]
        if changed and self.runs:
            raise ValueError(
                f"{self.path} holds runs with other {' and '.join(changed)}; "
                "delete it, or name another `log`"
            )
        self.setup = setup_in_file | self.setup
        if changed:
            self._write()

    def find(self, score: str = "accuracy", /, **wanted: Any) -> Run | None:
        """A run that was logged without that `score` does not count."""
        return next((r for r in self.runs if score in r and wanted.items() <= r.items()), None)

    def add(self, run: Run) -> None:
        self.runs.append(run)
        self._write()

    def _write(self) -> None:
        if self.path is not None:
            lines = (json.dumps(line) + "\n" for line in [self.setup, *self.runs])
            atomic.write_text(self.path, "".join(lines))


def read_log(path: Path) -> tuple[dict[str, Any], list[Run]]:
    """Returns the set-up and the runs."""
    records: list[dict[str, Any]] = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict) or not (
            _is_run(record) if records else "format_version" in record
        ):
            raise ValueError(f"{path}:{number}: not a line that `lk.compare` wrote; remove it")
        records.append(record)
    if not records or records[0]["format_version"] != FORMAT_VERSION:
        raise ValueError(f"{path}:1: expected a log of `lk.compare` in version {FORMAT_VERSION}")
    return records[0], records[1:]


def _is_run(record: dict[str, Any]) -> bool:
    numbers = (record.get(key) for key in ("seed", "rows", *_SCORES))
    return record.keys() >= {"method", "alpha"} and all(type(n) in (int, float) for n in numbers)


def digest(*parts: Any) -> str:
    """Hashes arrays and configs. Names are left out, since Keras numbers them as it goes."""
    hashed = hashlib.sha256()
    for path, part in keras.tree.flatten_with_path(parts):
        if isinstance(part, np.ndarray) and part.dtype.kind != "O":
            hashed.update(np.ascontiguousarray(part).view(np.uint8).data)
        elif not {"name", "shared_object_id"} & set(path):
            hashed.update(repr(part.tolist() if isinstance(part, np.ndarray) else part).encode())
    return hashed.hexdigest()[:16]
