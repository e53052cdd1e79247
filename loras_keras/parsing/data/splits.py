"""Finds the split that a word, a file, a folder or a sheet names."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import AMBIGUOUS, Collector

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "eval", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_FILLERS = {"data", "dataset", "set", "split", "rows", "examples", "utterances", "nlu", "spis", "v"}


class _Name(NamedTuple):
    split: str | None  # what one of its words may mean
    topic: tuple[str, ...]  # its other words
    is_last: bool  # whether that word ends it, but for a language's code


def split_named(name: object) -> str | None:
    """Returns the split that a user's word stands for, or `None` for a blank."""
    word = "" if name is None else str(name).strip().lower()
    if word and word not in _SPLITS:
        raise InputError(f"unknown split {name!r}; use train, valid or test")
    return _SPLITS.get(word)


def splits_of_names(names: Iterable[str]) -> dict[str, str | None]:
    """Returns the split that each name clearly means, among the names that are read together.

    `bank_test` is one beside `bank` or `train`, and `blood_test` is none beside `billing`.
    """
    parsed = {text: _parsed(text) for text in names}
    ends = {name.split if name.is_last else None for name in parsed.values()}
    twins = {(name.split, name.topic) for name in parsed.values()}
    is_divided = ("train", ()) in twins or None not in ends

    def is_clear(name: _Name) -> bool:
        if name.split == "train":
            return not name.topic or len(parsed) == 1 or sum(bool(split) for split, _ in twins) > 1
        if not name.topic or ("train", name.topic) in twins:
            return True
        return (None, name.topic) in twins or (name.is_last and is_divided)

    return {text: name.split if is_clear(name) else None for text, name in parsed.items()}


def splits_of_files(paths: Sequence[Path], collector: Collector) -> dict[Path, str | None]:
    """Returns the split of each file, and notes the names that only seem to give one."""
    splits = splits_of_names(path.stem for path in paths)
    for path in paths:
        if len(splits) > 1 and (name := _parsed(path.stem)).split != splits[path.stem]:
            # Training on a test set would be a leak.
            if name.split != "train" and (name.is_last or path.stem.lower().startswith("test")):
                splits[path.stem] = AMBIGUOUS
            else:
                collector.note(f"{path.stem} as the name of a split", origin=str(path))
    return {path: splits[path.stem] for path in paths}


def split_of_folder(folder: Path) -> str | None:
    """Only a folder's whole name counts, since a project may well be called `test_bot`."""
    return _SPLITS.get(folder.resolve().name.lower())


def split_of_sheet(title: str) -> str | None:
    """Only a whole name such as `Test` or `dev set` counts, since sheets may be named by intent."""
    return None if (name := _parsed(title)).topic else name.split


def _parsed(name: str) -> _Name:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = re.findall(r"[^\W\d_]+", re.sub(r"(train|test|dev)(?=set\b|data\b)", r"\1 ", spaced))
    words = [word for word in words if word not in _FILLERS]
    if (suffix := Path(spaced).suffix[1:]) in _SPLITS:  # it overrules the other words
        return _Name(_SPLITS[suffix], (), True)
    splits = {_SPLITS[word] for word in words if word in _SPLITS}
    last = next((word for word in reversed(words) if len(word) > 2), "")
    topic = tuple(word for word in words if word not in _SPLITS)
    return _Name(splits.pop() if len(splits) == 1 else None, topic, last in _SPLITS)
