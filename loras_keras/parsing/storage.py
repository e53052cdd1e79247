"""The model folder: JSON and safetensors files, which replace an older folder all at once."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from loras_keras.errors import InputError
from loras_keras.parsing import migrations
from loras_keras.parsing.backbones import FAMILIES
from loras_keras.parsing.card import FORMAT_VERSION, Card
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.data.jsonl import to_json
from loras_keras.parsing.networks import NETWORKS
from loras_keras.parsing.networks.parser_network import ParserNetwork
from loras_keras.parsing.scope import Scope
from loras_keras.parsing.tokenizers import TOKENIZERS
from loras_keras.utils import atomic

CARD = "parser.json"
ROWS = "held_out.jsonl"
_TRAINED_ON = "trained_on.txt"
_TOKENIZER = "tokenizer.json"
_WEIGHTS = "weights.safetensors"
_LABEL_EMBEDDINGS = "label_embeddings"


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
    atomic.check_writable(folder)


def write(
    folder: Path,
    card: Card,
    network: ParserNetwork,
    scope: Scope | None,
    label_embeddings: Any,
    held_out: Sequence[Example],
    trained_on: Mapping[str, int],
) -> None:
    weights = {
        name: np.ascontiguousarray(weight.numpy())
        for name, weight in network.named_weights().items()
    }
    if label_embeddings is not None:
        weights[_LABEL_EMBEDDINGS] = label_embeddings.numpy()
    if scope:
        weights |= {f"scope/{name}": array for name, array in scope._asdict().items()}
    lines = (key if fold == NO_FOLD else f"{key} {fold}" for key, fold in trained_on.items())
    texts = {
        CARD: card.model_dump_json(indent=2),
        _TOKENIZER: json.dumps(network.tokenizer.config()),
        ROWS: "\n".join(map(to_json, held_out)),
        _TRAINED_ON: "\n".join(sorted(lines)),
    }
    with atomic.replacing(folder) as draft:
        draft.mkdir()
        for name, text in texts.items():
            (draft / name).write_text(text + "\n", "utf-8")
        safetensors.numpy.save_file(weights, draft / _WEIGHTS)
        shutil.copymode(draft / CARD, draft / _WEIGHTS)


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


def read_trained_on(folder: Path | None) -> dict[str, int]:
    """Returns the `digest` and the fold of each training utterance, if the folder lists them."""
    if folder is None or not (folder / _TRAINED_ON).exists():
        return {}
    with _reading(folder / _TRAINED_ON) as path:
        lines = (line.partition(" ") for line in path.read_text("ascii").splitlines() if line)
        return {key: int(fold or NO_FOLD) for key, _, fold in lines}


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
