"""The model folder: JSON and safetensors files, which replace an older folder all at once."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from loras_keras.errors import InputError
from loras_keras.parsing import migrations, saved_rows
from loras_keras.parsing.backbones import FAMILIES
from loras_keras.parsing.backbones.gpu_memory import allow_memory_growth
from loras_keras.parsing.card import FORMAT_VERSION, Card
from loras_keras.parsing.networks import NETWORKS
from loras_keras.parsing.networks.parser_network import ParserNetwork
from loras_keras.parsing.saved_rows import SavedRows, rows_folder
from loras_keras.parsing.scope import Scope
from loras_keras.parsing.tokenizers import TOKENIZERS
from loras_keras.utils import atomic

CARD = "parser.json"
_TOKENIZER = "tokenizer.json"
_WEIGHTS = "weights.safetensors"
_LABEL_EMBEDDINGS = "label_embeddings"


def check_destination(folder: Path, overwrite: bool) -> None:
    """Refuses, before any training, a folder that `write` must not or could not fill."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder for the model")
    if folder.resolve() == Path.cwd():
        raise InputError(f"{folder} is the current folder; name a new one for the model")
    if (rows := rows_folder(folder)).is_file() or _names_in(rows) - saved_rows.FILES:
        raise InputError(f"{rows} is needed for the model's rows; move it, or name a new folder")
    if names := _names_in(folder):
        if names - saved_rows.FILES != {CARD, _TOKENIZER, _WEIGHTS}:
            raise InputError(f"{folder} holds other files than a model; name a new folder")
        if not overwrite:
            raise InputError(f"{folder} already holds a model; pass --overwrite to replace it")
    atomic.check_writable(folder)


def write(
    folder: Path,
    card: Card,
    network: ParserNetwork,
    scope: Scope | None,
    label_embeddings: Any,
    rows: SavedRows,
) -> None:
    """Writes the model, and its rows beside it. Neither appears until both are complete."""
    weights = {
        name: np.ascontiguousarray(weight.numpy())
        for name, weight in network.named_weights().items()
    }
    if label_embeddings is not None:
        weights[_LABEL_EMBEDDINGS] = label_embeddings.numpy()
    if scope:
        weights |= {f"scope/{name}": array for name, array in scope._asdict().items()}
    if rows_folder(folder).exists():
        _spare_rows_of_others(folder.resolve())
    with (
        atomic.replacing(rows_folder(folder)) as rows_draft,
        atomic.replacing(folder) as draft,
    ):
        draft.mkdir()
        (draft / _TOKENIZER).write_text(json.dumps(network.tokenizer.config()) + "\n", "utf-8")
        safetensors.numpy.save_file(weights, draft / _WEIGHTS)
        shutil.copymode(draft / _TOKENIZER, draft / _WEIGHTS)
        checksums = {name: _checksum(draft / name) for name in (_TOKENIZER, _WEIGHTS)}
        card = card.model_copy(update={"checksums": checksums})
        (draft / CARD).write_text(card.model_dump_json(indent=2) + "\n", "utf-8")
        rows.write(rows_draft, card)


def remove_drafts(folder: Path) -> None:
    """Deletes what a killed `write` left behind. No other run may be writing."""
    for path in folder, rows_folder(folder):
        atomic.remove_drafts(path)


def write_threshold(folder: Path, card: Card, changes: dict[str, Any]) -> None:
    """Changes only the threshold's fields, so the folder keeps its format."""
    if read_card(folder).model_copy(update=changes) != card.model_copy(update=changes):
        raise InputError(f"{folder} holds another model by now; load it again")
    fields = _stored_card(folder) | changes
    try:
        atomic.write_text(folder / CARD, json.dumps(fields, indent=2, ensure_ascii=False) + "\n")
    except OSError as error:
        raise InputError(f"cannot write {folder / CARD}: {error.strerror}") from None


def read_card(folder: Path) -> Card:
    with _reading(folder / CARD):
        fields = migrations.current_card(_stored_card(folder))
        if fields["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {fields['format_version']}, and this loras_keras "
                f"reads up to version {FORMAT_VERSION}; upgrade it"
            )
        return Card.model_validate(fields)


def read(folder: Path) -> tuple[Card, ParserNetwork]:
    card = read_card(folder)
    _check_checksums(folder, card)
    allow_memory_growth()
    family = FAMILIES.named(card.family)
    with _reading(folder / _TOKENIZER) as path:
        kind = TOKENIZERS.named(card.tokenizer) if card.tokenizer else family.tokenizer_class
        tokenizer = kind(**json.loads(path.read_text("utf-8")))
    with _reading(folder / CARD):
        backbone = family.untrained(card.sizes, tokenizer, card.decoder_layers)
        backbone.revision = card.revision
        network = NETWORKS.named(card.network)(backbone, card.rules, card.settings)
        network.use_lexicon(card.lexicon)
        version = _stored_card(folder)["format_version"]
    with _reading(folder / _WEIGHTS) as path, safetensors.safe_open(path, "numpy") as stored:
        stored_names = stored.keys()
        keys = {migrations.current_weight_name(key, version): key for key in stored_names}
        for name, weight in network.named_weights().items():
            weight.assign(stored.get_tensor(keys[name]))
    if not card.checksums:
        _check_plausible(folder, network)
    return card, network


def read_label_embeddings(folder: Path) -> np.ndarray | None:
    """Returns L, whose rows are the network's `noise_classes`, if the model has one."""
    with _reading(folder / _WEIGHTS) as path, safetensors.safe_open(path, "numpy") as stored:
        names = stored.keys()
        return stored.get_tensor(_LABEL_EMBEDDINGS) if _LABEL_EMBEDDINGS in names else None


def read_scope(folder: Path) -> Scope | None:
    """Models of formats 1 and 2 have none."""
    if _stored_card(folder)["format_version"] < 3:
        return None
    with _reading(folder / _WEIGHTS) as path, safetensors.safe_open(path, "numpy") as stored:
        return Scope(*(stored.get_tensor(f"scope/{name}") for name in Scope._fields))


def _spare_rows_of_others(folder: Path) -> None:
    """After `mv model live`, the rows that a new `model` is about to replace are `live`'s."""
    for other in {path.parent for path in folder.parent.glob(f"*/{CARD}")} - {folder}:
        with suppress(InputError):  # it is no model that this release can read
            saved_rows.give_own_rows(other, read_card(other))


def _names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.glob("*")} - {".DS_Store"}


def _checksum(path: Path) -> str:
    """Git may change a text's line ends, so JSON counts by what it says."""
    if path.suffix == ".json":
        return hashlib.sha256(json.dumps(json.loads(path.read_bytes())).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _check_checksums(folder: Path, card: Card) -> None:
    for name in (_TOKENIZER, _WEIGHTS) if card.checksums else ():
        with _reading(folder / name) as path:
            if _checksum(path) != card.checksums[name]:
                raise InputError(
                    f"{path} is damaged, or is another model's: its checksum is not the one in "
                    f"{CARD}; copy the model folder again"
                )


def _check_plausible(folder: Path, network: ParserNetwork) -> None:
    """Formats 1 to 3 have no checksums, but no Transformer has a matrix that is half zeros."""
    for name, weight in network.transformer_weights().items():
        if name.endswith(("kernel", "embedding")) and np.mean(np.abs(weight.numpy()) > 0) < 0.6:
            raise InputError(
                f"{folder / _WEIGHTS} is damaged ({name} is blank); copy the model folder again"
            )


def _stored_card(folder: Path) -> dict[str, Any]:
    if not (folder / CARD).is_file():
        raise InputError(f"{folder} is not a model folder (no {CARD}); make one with `loras train`")
    return json.loads((folder / CARD).read_text("utf-8"))


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{path} is missing or damaged ({type(error).__name__}); copy the model folder again"
        ) from error
