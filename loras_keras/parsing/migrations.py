"""Reads the model folders and checkpoints of earlier formats. Their files are left as they are."""

import re
from collections.abc import Sequence
from typing import Any

# Formats 1 and 2 stored each weight under the path that keras-nlp 0.32 gave it.
_WEIGHT_NAMES_SINCE_3 = {
    r"^(embeddings/)?token_embedding/embeddings$": "token_embedding",
    r"^segment_embedding/embeddings$": "encoder/segments",
    r"^(embeddings/|encoder_)?position_embedding/embeddings$": "encoder/positions",
    r"^decoder_position_embedding/embeddings$": "decoder/positions",
    r"^(encoder_)?embeddings_layer_norm/": "encoder/norm/",
    r"^decoder_embeddings_layer_norm/": "decoder/norm/",
    r"^transformer_(encoder_)?layer_": "encoder/",
    r"^transformer_decoder_layer_": "decoder/",
    r"_attention_layer/": "_attention/",
    r"_layer_norm/": "/norm/",
    r"/attention_output/": "/output/",
    r"/feedforward_intermediate_dense/": "/feedforward/hidden/",
    r"/feedforward_output_dense/": "/feedforward/output/",
}

# The settings that format 3 added, with the values under which all earlier runs trained.
SETTINGS_BEFORE_3 = {
    "ensemble": 1,
    "constrained": False,
    "lowercase": False,
    "slot_edges": "legacy",
    "augment": 0.0,
}
SETTINGS_BEFORE_4 = {
    "boundary_alpha": 0.0,
    "masking": 0.0,
    "marks": 0.0,
    "rejoin": False,
    "split_symbols": False,
}


def current_card(fields: dict[str, Any]) -> dict[str, Any]:
    """Brings the fields of a `parser.json` up to date, one format at a time."""
    while migrate := _CARD_MIGRATIONS.get(version := fields["format_version"]):
        fields = migrate(fields) | {"format_version": version + 1}
    return fields


def current_state(fields: dict[str, Any], version: int) -> dict[str, Any]:
    """Brings the state in a checkpoint up to date."""
    added = (SETTINGS_BEFORE_3 if version < 3 else {}) | (SETTINGS_BEFORE_4 if version < 4 else {})
    return fields | {"settings": added | fields["settings"]}


def current_weight_name(stored: str, version: int) -> str:
    if version < 3:
        for before, now in _WEIGHT_NAMES_SINCE_3.items():
            stored = re.sub(before, now, stored)
    return stored


LABEL_NOISE = "label_noise"  # a checkpoint's last variables, which formats 1 to 3 lack


def checkpoint_keys(group: str, names: Sequence[str], version: int) -> list[str]:
    """Returns the keys of a group's variables. Formats 1 and 2 numbered them, in this order."""
    return [f"{group}/{name}" for name in (range(len(names)) if version < 3 else names)]


def _from_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 calibrated only whole trees, so a slot is judged as a tree of its steps would be."""
    return fields | {"slot_weights": fields["confidence_weights"], "intent_temperature": 1}


def _from_2(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 2 had one `architecture` for both generators."""
    generator = {"top": "pointer_generator", "sexpr": "vocabulary_generator"}[fields["grammar"]]
    network = "tagger" if fields["architecture"] == "tagger" else generator
    return {"family": "bart"} | current_state(fields, 2) | {"network": network}


def _from_3(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 3 judged all trees by one regression, and fell back only under a threshold."""
    added = {"slotless_weights": fields["confidence_weights"], "least_in_scope": 0}
    return current_state(fields, 3) | added


_CARD_MIGRATIONS = {1: _from_1, 2: _from_2, 3: _from_3}
