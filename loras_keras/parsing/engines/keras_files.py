"""Stores a Keras network in a model folder, and builds it again."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from loras_keras.errors import InputError
from loras_keras.parsing import migrations, storage
from loras_keras.parsing.backbones import FAMILIES
from loras_keras.parsing.backbones.gpu_memory import allow_memory_growth
from loras_keras.parsing.card import Card
from loras_keras.parsing.engines.keras_engine import KerasEngine
from loras_keras.parsing.networks import NETWORKS
from loras_keras.parsing.networks.parser_network import ParserNetwork
from loras_keras.parsing.scope import Scope
from loras_keras.parsing.tokenizers import TOKENIZERS


def write_network(
    folder: Path, network: ParserNetwork, scope: Scope | None, label_embeddings: Any
) -> None:
    weights = {
        name: np.ascontiguousarray(weight.numpy())
        for name, weight in network.named_weights().items()
    }
    if label_embeddings is not None:
        weights[storage.LABEL_EMBEDDINGS] = label_embeddings.numpy()
    if scope:
        weights |= {f"scope/{name}": array for name, array in scope._asdict().items()}
    (folder / storage.TOKENIZER).write_text(json.dumps(network.tokenizer.config()) + "\n", "utf-8")
    storage.write_weights(folder, weights)


def read_keras_engine(folder: Path, card: Card) -> KerasEngine:
    if card.exported_from:
        raise InputError(
            f"{folder} is an ONNX export, which holds no Keras network; name the model folder "
            "from which it was made"
        )
    allow_memory_growth()
    family = FAMILIES.named(card.family)
    with storage.reading(folder / storage.TOKENIZER):
        kind = TOKENIZERS.named(card.tokenizer) if card.tokenizer else family.tokenizer_class
        tokenizer = kind(**storage.read_tokenizer(folder))
    with storage.reading(folder / storage.CARD):
        backbone = family.untrained(card.sizes, tokenizer, card.decoder_layers)
        backbone.revision = card.revision
        network = NETWORKS.named(card.network)(backbone, card.rules, card.settings)
        network.use_lexicon(card.lexicon)
        version = storage.stored_card(folder)["format_version"]
    with (
        storage.reading(folder / storage.WEIGHTS) as path,
        safetensors.safe_open(path, "numpy") as stored,
    ):
        stored_names = stored.keys()
        keys = {migrations.current_weight_name(key, version): key for key in stored_names}
        for name, weight in network.named_weights().items():
            weight.assign(stored.get_tensor(keys[name]))
    if not card.checksums:
        _check_plausible(folder, network)
    return KerasEngine(network)


def _check_plausible(folder: Path, network: ParserNetwork) -> None:
    """Formats 1 to 3 have no checksums, but no Transformer has a matrix that is half zeros."""
    for name, weight in network.transformer_weights().items():
        if name.endswith(("kernel", "embedding")) and np.mean(np.abs(weight.numpy()) > 0) < 0.6:
            raise InputError(
                f"{folder / storage.WEIGHTS} is damaged ({name} is blank); copy the model "
                "folder again"
            )
