"""From the `backbone` setting to a loaded backbone."""

from collections.abc import Sequence

import keras_nlp

from loras_keras.errors import InputError
from loras_keras.parsing.backbones import FAMILIES
from loras_keras.parsing.backbones.backbone import Backbone, Preset
from loras_keras.parsing.grammars.grammar import MAX_STEPS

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
        return family.untrained(sizes, tokenizer, preset.decoder_layers)
    try:
        their_tokenizer = keras_nlp.tokenizers.Tokenizer.from_preset(preset.source)
        model = keras_nlp.models.Backbone.from_preset(preset.source, dtype="float32")
        family = family or _family_with(type(model))
    except Exception as error:  # each hub's client raises classes of its own
        cause = " ".join(str(error).split())[:160]
        names = [name for family in FAMILIES.values() for name in family.presets]
        raise InputError(
            f"could not load the backbone {name!r} ({type(error).__name__}: {cause}); check the "
            f"connection and the name ({', '.join(filter(is_pretrained, names))}, or a keras-nlp "
            "preset, folder or hf:// name of such a network), or use --backbone tiny, which needs "
            "no download"
        ) from error
    if model.max_sequence_length < family.min_positions:
        raise InputError(
            f"the backbone {name!r} has {model.max_sequence_length} positions; "
            f"use one with {family.min_positions}"
        )
    tokenizer = family.tokenizer_class.from_keras_nlp(their_tokenizer)
    return family(model, tokenizer, preset.decoder_layers)


def _family_with(model_class: type) -> type[Backbone]:
    for family in FAMILIES.values():
        if family.model_class is model_class:
            return family
    raise TypeError(f"a {model_class.__name__} is of none of the families {', '.join(FAMILIES)}")
