"""The model folder: JSON and safetensors files, which replace an older folder all at once."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import BaseModel, Field

from loras_keras.errors import InputError
from loras_keras.parsing.backbones.backbone import Family, Start, blank_backbone, tokenizer_class
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.jsonl import to_json
from loras_keras.parsing.networks.architectures import Grammar, make_network
from loras_keras.parsing.networks.parser_network import Encoder
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer

FORMAT_VERSION = 2
CARD = "parser.json"
ROWS = "held_out.jsonl"
_TRAINED_ON = "trained_on.txt"
_TOKENIZER = "tokenizer.json"
_WEIGHTS = "weights.safetensors"
_LABEL_EMBEDDINGS = "label_embeddings"


class Card(BaseModel):
    """The contents of `parser.json`."""

    format_version: int = FORMAT_VERSION
    architecture: Literal["seq2seq", "tagger"]
    grammar: Literal["top", "sexpr"]
    family: Family = "bart"
    rules: Grammar
    sizes: dict[str, int]
    decoder_layers: int
    settings: Settings
    confidence_weights: tuple[float, ...] = Field(min_length=4, max_length=4)
    slot_weights: tuple[float, ...] = Field(min_length=4, max_length=4)
    intent_temperature: float = Field(gt=0)
    threshold: float | None = Field(None, ge=0, le=1)
    data_fingerprint: str
    history: list[dict[str, float]]


def check_destination(folder: Path, overwrite: bool) -> None:
    """Refuses, before any training, a folder that `write` must not or could not fill."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder for the model")
    if folder.resolve() == Path.cwd():
        raise InputError(f"{folder} is the current folder; name a new one for the model")
    if folder.exists() and (names := {path.name for path in folder.iterdir()} - {".DS_Store"}):
        if names - {ROWS, _TRAINED_ON} != {CARD, _TOKENIZER, _WEIGHTS}:
            raise InputError(f"{folder} holds other files than a model; name a new folder")
        if not overwrite:
            raise InputError(f"{folder} already holds a model; pass --overwrite to replace it")
    try:
        folder.resolve().parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryDirectory(dir=folder.resolve().parent).cleanup()
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}; name another folder") from None


def write(
    folder: Path,
    card: Card,
    tokenizer: Tokenizer,
    network: Encoder,
    label_embeddings: Any,
    held_out: Sequence[Example],
    trained_on: Iterable[str] = (),
) -> None:
    folder = folder.resolve()
    weights = {name: weight.numpy() for name, weight in network.named_weights().items()}
    if label_embeddings is not None:
        weights[_LABEL_EMBEDDINGS] = label_embeddings.numpy()
    texts = {
        CARD: card.model_dump_json(indent=2),
        _TOKENIZER: json.dumps(tokenizer.config()),
        ROWS: "\n".join(map(to_json, held_out)),
        _TRAINED_ON: "\n".join(sorted(trained_on)),
    }
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        for name, text in texts.items():
            (new / name).write_text(text + "\n", "utf-8")
        safetensors.numpy.save_file(weights, new / _WEIGHTS)
        shutil.copymode(new / CARD, new / _WEIGHTS)
        for path in new.iterdir():
            with path.open("r+b") as file:
                os.fsync(file)
        try:
            if folder.exists():
                folder.rename(old)
            new.rename(folder)
        finally:
            if old.exists() and not folder.exists():
                old.rename(folder)


def replace_card(folder: Path, old: Card, new: Card) -> None:
    """Stores what was chosen for a model after its training."""
    if read_card(folder).model_copy(update={"threshold": old.threshold}) != old:
        raise InputError(f"{folder} holds another model by now; load it again")
    try:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            with Path(scratch, CARD).open("w", encoding="utf-8") as file:
                print(new.model_dump_json(indent=2), file=file, flush=True)
                os.fsync(file)
            Path(file.name).replace(folder / CARD)
    except OSError as error:
        raise InputError(f"cannot write {folder / CARD}: {error.strerror}") from None


def read_card(folder: Path) -> Card:
    if not (folder / CARD).is_file():
        raise InputError(f"{folder} is not a model folder (no {CARD}); make one with `loras train`")
    with _reading(folder / CARD) as path:
        fields = json.loads(path.read_text("utf-8"))
        if fields["format_version"] == 1:
            fields = _from_version_1(fields)
        if fields["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {fields['format_version']}, and this loras_keras "
                f"reads up to version {FORMAT_VERSION}; upgrade it"
            )
        return Card.model_validate(fields)


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """It calibrated whole trees only, so a slot is judged as a tree of its own steps would be."""
    slot_weights = fields["confidence_weights"]
    return fields | {"format_version": 2, "slot_weights": slot_weights, "intent_temperature": 1}


def read(folder: Path) -> tuple[Card, Tokenizer, Encoder]:
    card = read_card(folder)
    with _reading(folder / _TOKENIZER) as path:
        tokenizer = tokenizer_class(card.family)(**json.loads(path.read_text("utf-8")))
    with _reading(folder / CARD):
        start = Start(tokenizer, blank_backbone(card.family, card.sizes), card.decoder_layers)
        network = make_network(start, card.rules, card.settings.tagging)
    with _reading(folder / _WEIGHTS) as path, safetensors.safe_open(path, "numpy") as stored:
        for name, weight in network.named_weights().items():
            weight.assign(stored.get_tensor(name))
    return card, tokenizer, network


def read_label_embeddings(folder: Path) -> np.ndarray | None:
    """Returns L, whose rows are the network's `noise_classes`, if the model has one."""
    with _reading(folder / _WEIGHTS) as path, safetensors.safe_open(path, "numpy") as stored:
        names = stored.keys()
        return stored.get_tensor(_LABEL_EMBEDDINGS) if _LABEL_EMBEDDINGS in names else None


def read_trained_on(folder: Path | None) -> set[str]:
    """Returns the `digest` of each training utterance, or none if the folder does not list them."""
    if folder is None or not (folder / _TRAINED_ON).exists():
        return set()
    with _reading(folder / _TRAINED_ON) as path:
        return set(path.read_text("ascii").split())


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
