"""The model folder: its files, which replace an older folder all at once, and their checksums."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from loras_keras.errors import InputError
from loras_keras.parsing import migrations, saved_rows
from loras_keras.parsing.card import FORMAT_VERSION, Card
from loras_keras.parsing.saved_rows import SavedRows, rows_folder
from loras_keras.parsing.scope import Scope
from loras_keras.utils import atomic

CARD = "parser.json"
TOKENIZER = "tokenizer.json"
WEIGHTS = "weights.safetensors"
GRAPH = "network.onnx"  # only the networks that convert have it
FILES = frozenset({CARD, TOKENIZER, WEIGHTS, GRAPH})
LABEL_EMBEDDINGS = "label_embeddings"


def check_destination(folder: Path, overwrite: bool) -> None:
    """Refuses, before any training, a folder that `write` must not or could not fill."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder for the model")
    if folder.resolve() == Path.cwd():
        raise InputError(f"{folder} is the current folder; name a new one for the model")
    if (rows := rows_folder(folder)).is_file() or names_in(rows) - saved_rows.FILES:
        raise InputError(f"{rows} is needed for the model's rows; move it, or name a new folder")
    if names := names_in(folder):
        if (names - saved_rows.FILES) | {GRAPH} != FILES:
            raise InputError(f"{folder} holds other files than a model; name a new folder")
        if not overwrite:
            raise InputError(f"{folder} already holds a model; pass --overwrite to replace it")
    atomic.check_writable(folder)


def write(folder: Path, card: Card, fill: Callable[[Path], None], rows: SavedRows) -> None:
    """Writes a model, whose other files come from `fill`, and its rows beside it.

    Neither appears until both are complete.
    """
    if rows_folder(folder).exists():
        _spare_rows_of_others(folder.resolve())
    with (
        atomic.replacing(rows_folder(folder)) as rows_draft,
        atomic.replacing(folder) as draft,
    ):
        draft.mkdir()
        fill(draft)
        rows.write(rows_draft, write_card(draft, card))


def write_card(folder: Path, card: Card) -> Card:
    """Completes a folder, and returns the card with the checksums of its other files."""
    checksums = {path.name: _checksum(path) for path in sorted(folder.iterdir())}
    card = card.model_copy(update={"checksums": checksums})
    (folder / CARD).write_text(card.model_dump_json(indent=2) + "\n", "utf-8")
    return card


def write_weights(folder: Path, weights: dict[str, np.ndarray]) -> None:
    safetensors.numpy.save_file(weights, folder / WEIGHTS)
    shutil.copymode(folder / TOKENIZER, folder / WEIGHTS)


def remove_drafts(folder: Path) -> None:
    """Deletes what a killed `write` left behind. No other run may be writing."""
    for path in folder, rows_folder(folder):
        atomic.remove_drafts(path)


def write_threshold(folder: Path, card: Card, changes: dict[str, Any]) -> None:
    """Changes only the threshold's fields, so the folder keeps its format."""
    if read_card(folder).model_copy(update=changes) != card.model_copy(update=changes):
        raise InputError(f"{folder} holds another model by now; load it again")
    fields = stored_card(folder) | changes
    try:
        atomic.write_text(folder / CARD, json.dumps(fields, indent=2, ensure_ascii=False) + "\n")
    except OSError as error:
        raise InputError(f"cannot write {folder / CARD}: {error.strerror}") from None


def read_card(folder: Path) -> Card:
    with reading(folder / CARD):
        fields = migrations.current_card(stored_card(folder))
        if fields["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {fields['format_version']}, and this loras_keras "
                f"reads up to version {FORMAT_VERSION}; upgrade it"
            )
        return Card.model_validate(fields)


def read_tokenizer(folder: Path) -> dict[str, Any]:
    return json.loads((folder / TOKENIZER).read_text("utf-8"))


def read_label_embeddings(folder: Path) -> np.ndarray | None:
    """Returns L, whose rows are the network's `noise_classes`, if the model has one."""
    with reading(folder / WEIGHTS) as path, safetensors.safe_open(path, "numpy") as stored:
        names = stored.keys()
        return stored.get_tensor(LABEL_EMBEDDINGS) if LABEL_EMBEDDINGS in names else None


def read_scope(folder: Path) -> Scope | None:
    """Models of formats 1 and 2 have none."""
    if stored_card(folder)["format_version"] < 3:
        return None
    with reading(folder / WEIGHTS) as path, safetensors.safe_open(path, "numpy") as stored:
        return Scope(*(stored.get_tensor(f"scope/{name}") for name in Scope._fields))


def _spare_rows_of_others(folder: Path) -> None:
    """After `mv model live`, the rows that a new `model` is about to replace are `live`'s."""
    for other in {path.parent for path in folder.parent.glob(f"*/{CARD}")} - {folder}:
        with suppress(InputError):  # it is no model that this release can read
            saved_rows.give_own_rows(other, read_card(other))


def names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.glob("*")} - {".DS_Store"}


def _checksum(path: Path) -> str:
    """Git may change a text's line ends, so JSON counts by what it says."""
    if path.suffix == ".json":
        return hashlib.sha256(json.dumps(json.loads(path.read_bytes())).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_checksums(folder: Path, card: Card) -> None:
    for name in (name for name in (TOKENIZER, WEIGHTS, GRAPH) if name in card.checksums):
        with reading(folder / name) as path:
            if _checksum(path) != card.checksums[name]:
                raise InputError(
                    f"{path} is damaged, or is another model's: its checksum is not the one in "
                    f"{CARD}; copy the model folder again"
                )


def stored_card(folder: Path) -> dict[str, Any]:
    if not (folder / CARD).is_file():
        raise InputError(f"{folder} is not a model folder (no {CARD}); make one with `loras train`")
    return json.loads((folder / CARD).read_text("utf-8"))


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{path} is missing or damaged ({type(error).__name__}); copy the model folder again"
        ) from error
