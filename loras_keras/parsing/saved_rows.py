"""The folder `MODEL.rows`, which keeps a team's own rows out of the model that they ship."""

import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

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
FILES = frozenset({_HELD_OUT, _TRAINED_ON, _OWNER})


class SavedRows(NamedTuple):
    """What scoring a model, or continuing from it, needs to know of its data.

    Attributes:
        held_out: The validation and test rows, and an ensemble's cross-validated training rows.
        trained_on: The fold of each training utterance, by its `digest`.
    """

    held_out: Sequence[Example]
    trained_on: Mapping[str, int]

    @classmethod
    def read(cls, model: Path | None, card: Card) -> Self:
        """Returns no rows for a model that has come without them."""
        if not (folder := model and _find(model.resolve(), card)):
            return cls([], {})
        held_out, listed = folder / _HELD_OUT, folder / _TRAINED_ON
        try:
            lines = listed.read_text("ascii").splitlines() if listed.exists() else []
            pairs = (line.partition(" ") for line in lines if line)
            trained_on = {key: int(fold or NO_FOLD) for key, _, fold in pairs}
        except ValueError:
            raise InputError(f"{listed} is damaged; copy it again, or delete it") from None
        return cls(gather(held_out) if held_out.exists() else [], trained_on)

    def write(self, folder: Path, card: Card) -> None:
        folder.mkdir()
        lines = (key if n == NO_FOLD else f"{key} {n}" for key, n in self.trained_on.items())
        texts = {
            _HELD_OUT: "\n".join(map(to_json, self.held_out)),
            _TRAINED_ON: "\n".join(sorted(lines)),
            _OWNER: json.dumps(_owner(card)),
        }
        for name, text in texts.items():
            (folder / name).write_text(text + "\n", "utf-8")


def rows_folder(model: Path) -> Path:
    return model.resolve().with_name(model.resolve().name + _SUFFIX)


def give_own_rows(model: Path, card: Card) -> None:
    """Gives a model that was renamed or copied the rows that it has left under another name."""
    own = rows_folder(model)
    if not own.exists() and (found := _find(model.resolve(), card)) not in (None, model.resolve()):
        with atomic.replacing(own) as draft:
            shutil.copytree(str(found), draft)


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
    return {"format_version": FORMAT_VERSION, "data": card.data_fingerprint, **card.checksums}
