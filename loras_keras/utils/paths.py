"""Checks a path that the user gives us to write to."""

import os
from pathlib import Path

from loras_keras.errors import InputError


def local_path(path: str | os.PathLike[str]) -> Path:
    """`Path` would take `gs://bucket` for the local folder `gs:/bucket`."""
    if "://" in str(path):
        raise InputError(f"{path} is a URL; name a local folder, and copy it there afterwards")
    return Path(path).expanduser()
