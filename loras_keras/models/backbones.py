"""The BART backbones that a parser can start from."""

from collections.abc import Sequence
from typing import NamedTuple

import keras_nlp

from loras_keras.errors import InputError
from loras_keras.models.grammar import MAX_STEPS
from loras_keras.models.tokenizer import Tokenizer

TINY = "tiny"
_TINY_VOCABULARY = 2000
_TINY_SIZES = {"num_layers": 2, "num_heads": 4, "hidden_dim": 96, "intermediate_dim": 192}
_PRESETS = {
    "bart-fast": "hf://facebook/bart-base",
    "bart-base": "hf://facebook/bart-base",
    "bart-large": "bart_large_en",
}
_SIZES = ("vocabulary_size", "max_sequence_length", *_TINY_SIZES)


class Start(NamedTuple):
    """What training starts from."""

    tokenizer: Tokenizer
    backbone: keras_nlp.models.BartBackbone
    decoder_layers: int  # how many of the backbone's to keep


def load_backbone(name: str, texts: Sequence[str]) -> Start:
    """Downloads a pretrained backbone, or makes `tiny` with a vocabulary learned from `texts`."""
    if name == TINY:
        tokenizer = Tokenizer.learn(texts, _TINY_VOCABULARY)
        sizes = {"vocabulary_size": tokenizer.size, "max_sequence_length": MAX_STEPS, **_TINY_SIZES}
        return Start(tokenizer, blank_backbone(sizes), _TINY_SIZES["num_layers"])

    preset = _PRESETS.get(name, name)
    try:
        source = keras_nlp.tokenizers.BartTokenizer.from_preset(preset)
        backbone = keras_nlp.models.BartBackbone.from_preset(preset, dtype="float32")
    except Exception as error:  # each hub's client raises classes of its own
        cause = " ".join(str(error).split())[:160]
        raise InputError(
            f"could not load the backbone {name!r} ({type(error).__name__}: {cause}); check the "
            f"connection and the name ({', '.join(_PRESETS)}, or a keras-nlp BART preset, folder "
            "or hf:// name), or use --backbone tiny, which needs no download"
        ) from error
    if backbone.max_sequence_length < MAX_STEPS:
        raise InputError(
            f"the backbone {name!r} has {backbone.max_sequence_length} positions; "
            f"use one with {MAX_STEPS}, as BART has"
        )
    vocabulary = sorted(source.get_vocabulary(), key=source.token_to_id)
    merges = [merge for merge in source.merges if not merge.startswith("#version")]
    layers = 1 if name == "bart-fast" else backbone.num_layers
    return Start(Tokenizer(vocabulary, merges), backbone, layers)


def blank_backbone(sizes: dict[str, int]) -> keras_nlp.models.BartBackbone:
    return keras_nlp.models.BartBackbone(**sizes, dtype="float32")


def sizes_of(backbone: keras_nlp.models.BartBackbone) -> dict[str, int]:
    return {key: getattr(backbone, key) for key in _SIZES}
