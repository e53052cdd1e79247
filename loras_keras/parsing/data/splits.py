"""Finds the split that a word, a file, a folder or a sheet names."""

import re
from pathlib import Path

from loras_keras.errors import InputError

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "eval", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def split_named(name: object) -> str | None:
    """Returns the split that a user's word stands for, or `None` for a blank."""
    word = "" if name is None else str(name).strip().lower()
    if word and word not in _SPLITS:
        raise InputError(f"unknown split {name!r}; use train, valid or test")
    return _SPLITS.get(word)


def split_in_name(name: str) -> str | None:
    """Returns the split in a file's name, such as `weather_eval` or `TestData`, if it has one."""
    words = {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name)}
    splits = {_SPLITS[word] for word in words if word in _SPLITS}
    return splits.pop() if len(splits) == 1 else None


def split_of_folder(folder: Path) -> str | None:
    """Only a folder's whole name counts, since a project may well be called `test_bot`."""
    return _SPLITS.get(folder.resolve().name.lower())


def split_of_sheet(title: str) -> str | None:
    """Only a whole name such as `Test` or `dev set` counts, since sheets may be named by intent."""
    return _SPLITS.get(re.sub(r"[\W_]*(set|data|rows|split)?$", "", title.strip().lower()))
