"""From the `backbone` setting to a loaded backbone."""

import difflib
import os
import re
from collections.abc import Sequence

from loras_keras.errors import InputError
from loras_keras.parsing.backbones import FAMILIES
from loras_keras.parsing.backbones.backbone import Backbone, Preset
from loras_keras.parsing.backbones.checkpoint import load_checkpoint
from loras_keras.parsing.backbones.files import Files
from loras_keras.parsing.backbones.hub import HubFiles
from loras_keras.parsing.backbones.keras_presets import keras_preset_names, load_keras_preset
from loras_keras.parsing.grammars.grammar import MAX_STEPS

_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+(@.+)?")
_TINY_VOCABULARY = 2000
_TINY_SIZES = {"num_layers": 2, "num_heads": 4, "hidden_dim": 96, "intermediate_dim": 192}


def family_of(name: str) -> type[Backbone] | None:
    """Returns the family of a preset. That of any other name shows only once it is downloaded."""
    return next((family for family in FAMILIES.values() if name in family.presets), None)


def preset_of(name: str) -> Preset:
    family = family_of(name)
    return family.presets[name] if family else Preset(name)


def is_pretrained(name: str) -> bool:
    return preset_of(name).source is not None


def load_backbone(name: str, texts: Sequence[str]) -> Backbone:
    """Downloads a pretrained backbone, or makes a tiny one with a vocabulary from `texts`."""
    family, preset = family_of(name), preset_of(name)
    if family and preset.source is None:
        tokenizer = family.tokenizer_class.learn(texts, _TINY_VOCABULARY)
        sizes = {"vocabulary_size": tokenizer.size, "max_sequence_length": MAX_STEPS, **_TINY_SIZES}
        return family.random(sizes, tokenizer, preset.decoder_layers)
    try:
        return _pretrained(preset.source or name, preset.decoder_layers)
    except (InputError, OSError) as error:
        raise InputError(f"could not load the backbone {name!r}: {error}") from error


def _pretrained(source: str, decoder_layers: int | None) -> Backbone:
    if (files := _files(source)) is None:
        return load_keras_preset(source, decoder_layers)
    files.need("config.json")
    if "class_name" in files.json("config.json"):
        return load_keras_preset(files.keras_preset(), decoder_layers)
    return load_checkpoint(files, decoder_layers)


def _files(source: str) -> Files | None:
    """Returns `None` for a name that only keras-nlp can resolve."""
    if source.startswith("hf://"):
        return HubFiles(source.removeprefix("hf://"))
    if "://" in source or source in keras_preset_names():
        return None
    if os.path.isdir(path := os.path.expanduser(source)):
        if os.path.exists(os.path.join(path, "parser.json")):
            raise InputError("that folder holds a parser; continue from it with --init-from")
        return Files(path)
    if os.path.exists(path):
        raise InputError("that is a file; name the folder that holds config.json")
    if _HUB_NAME.fullmatch(source):
        return HubFiles(source)
    if re.search(r"[/\\]|^[.~]", source):
        raise InputError(f"the folder {os.path.abspath(path)} does not exist; check the path")
    names = [name for family in FAMILIES.values() for name in family.presets]
    close = difflib.get_close_matches(source.lower(), names + keras_preset_names(), 1)
    guess = f" (did you mean {close[0]!r}?)" if close else ""
    raise InputError(
        f"there is no such preset or folder{guess}; use one of {', '.join(names)}, or the "
        "owner/name of a model on the Hugging Face hub"
    )
