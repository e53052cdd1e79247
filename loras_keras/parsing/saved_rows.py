"""The folder `MODEL.rows`, which keeps a team's own rows out of the model that they ship."""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from loras_keras.errors import InputError
from loras_keras.parsing.card import Card
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.data.jsonl import to_json
from loras_keras.parsing.data.reading import gather
from loras_keras.utils import atomic

FORMAT_VERSION = 1
_SUFFIX = ".rows"
_HELD_OUT, _TRAINED_ON, _OWNER = "held_out.jsonl", "trained_on.txt", "model.id"
_EARLY_GUESSES = "early_guesses.json"
FILES = frozenset({_HELD_OUT, _TRAINED_ON, _EARLY_GUESSES, _OWNER})
AWKWARD_TEXTS = ["hello", "", 'a "b" [c] \\ d\te', "naïve 東京 🙂 at 10:30?", "x" * 300]
_SAMPLE_ROWS = 64


class SavedRows(NamedTuple):
    """What scoring a model, or continuing from it, needs to know of its data.

    Attributes:
        held_out: The validation and test rows, and the training rows that have a fold.
        trained_on: The fold of each training utterance, by its `digest`.
        early_guesses: For each utterance that rejoined the training rows, the `Guess.record` of the
            model that had not yet seen it.
    """

    held_out: Sequence[Example]
    trained_on: Mapping[str, int]
    early_guesses: Mapping[str, Mapping[str, Any]] = {}

    @classmethod
    def read(cls, model: Path | None, card: Card) -> Self:
        """Returns no rows for a model that has come without them."""
        if not (folder := model and _find(model.resolve(), card)):
            return cls([], {})
        held_out = folder / _HELD_OUT
        return cls(
            gather(held_out) if held_out.exists() else [],
            _read_mapping(folder / _TRAINED_ON, _parse_folds),
            _read_mapping(folder / _EARLY_GUESSES, json.loads),
        )

    def write(self, folder: Path, card: Card) -> None:
        folder.mkdir()
        lines = (key if n == NO_FOLD else f"{key} {n}" for key, n in self.trained_on.items())
        texts = {
            _HELD_OUT: "\n".join(map(to_json, self.held_out)),
            _TRAINED_ON: "\n".join(sorted(lines)),
            _EARLY_GUESSES: json.dumps(self.early_guesses) if self.early_guesses else "",
            _OWNER: json.dumps(_owner(card)),
        }
        for name, text in texts.items():
            if text:
                (folder / name).write_text(text + "\n", "utf-8")


def sample_of(rows: Sequence[Example]) -> list[str]:
    """Returns the texts on which a converted network must give its original's answers."""
    return AWKWARD_TEXTS + [row.utterance for row in rows[:: 1 + len(rows) // _SAMPLE_ROWS]]


def rows_folder(model: Path) -> Path:
    return model.resolve().with_name(model.resolve().name + _SUFFIX)


def give_own_rows(model: Path, card: Card) -> None:
    """Gives a model that was renamed or copied the rows that it has left under another name."""
    own = rows_folder(model)
    if not own.exists() and (found := _find(model.resolve(), card)) not in (None, model.resolve()):
        with atomic.replacing(own) as draft:
            shutil.copytree(str(found), draft)


def _read_mapping(path: Path, parse: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
    try:
        return parse(path.read_text("ascii")) if path.exists() else {}
    except ValueError:
        raise InputError(f"{path} is damaged; copy it again, or delete it") from None


def _parse_folds(text: str) -> dict[str, int]:
    pairs = (line.partition(" ") for line in text.splitlines() if line)
    return {key: int(fold or NO_FOLD) for key, _, fold in pairs}


def _find(model: Path, card: Card) -> Path | None:
    """Rows belong to the model that they name, so they are found after it has been renamed."""
    if not card.checksums:  # formats 1 to 3 keep them inside the model
        return model
    for folder in rows_folder(model), *sorted(model.parent.glob(f"*{_SUFFIX}")):
        with suppress(OSError, ValueError):
            if json.loads((folder / _OWNER).read_text("utf-8")) == _owner(card):
                return folder
    return None


def _owner(card: Card) -> dict[str, object]:
    checksums = card.exported_from or card.checksums
    return {"format_version": FORMAT_VERSION, "data": card.data_fingerprint, **checksums}
