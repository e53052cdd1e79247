"""Finds and reads the files of the studies that train on arrays."""

import os
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from loras_keras.comparison.log import digest
from loras_keras.errors import InputError

Rows = tuple[np.ndarray, np.ndarray]  # inputs and labels


class Splits(NamedTuple):
    train: Rows
    validation: Rows
    test: Rows


def find_data(name: str) -> Path:
    """Takes a path, or a name inside `LORAS_DATA_DIR`."""
    for path in Path(name).expanduser(), Path(os.environ.get("LORAS_DATA_DIR", "."), name):
        if path.exists():
            return path
    raise InputError(f"the data {name} is neither a path nor in LORAS_DATA_DIR")


def files_in(source: Path) -> Iterator[tuple[PurePath, bytes]]:
    """Yields the relative path and the contents of each file in a folder or a tar file."""
    if source.is_dir():
        paths = (path for path in source.rglob("*") if path.is_file())
        yield from ((path.relative_to(source), path.read_bytes()) for path in paths)
        return
    with tarfile.open(source) as archive:
        for member in archive:
            if file := archive.extractfile(member):
                yield PurePath(member.name), file.read()


def sample(rows: Rows, count: int | None) -> Rows:
    chosen = np.random.default_rng(0).permutation(len(rows[1]))[:count]
    return rows[0][chosen], rows[1][chosen]


def fingerprint(*arrays: np.ndarray) -> str:
    """Tells data apart, but not by the last bits of floats, which differ between processors."""

    def projections(x: np.ndarray) -> np.ndarray:
        directions = np.random.default_rng(0).standard_normal((4, x.size))
        return np.rint(100 * directions @ x.ravel() / np.sqrt(x.size)).astype(int)

    return digest([projections(x) if x.dtype.kind == "f" else x for x in arrays])
