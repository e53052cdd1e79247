"""The BART, RoBERTa and BERT backbones that a parser can start from."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import keras_nlp

from loras_keras.errors import InputError
from loras_keras.parsing.grammars.top import MAX_STEPS
from loras_keras.parsing.tokenizers.byte_pairs import BytePairs
from loras_keras.parsing.tokenizers.tokenizer import MAX_TOKENS, Tokenizer
from loras_keras.parsing.tokenizers.word_pieces import WordPieces

Family = Literal["bart", "roberta", "bert"]

TINY: dict[str, Family] = {"tiny": "bart", "tiny-roberta": "roberta", "tiny-tagger": "bert"}
_TINY_VOCABULARY = 2000
_TINY_SIZES = {"num_layers": 2, "num_heads": 4, "hidden_dim": 96, "intermediate_dim": 192}
_PRESETS = {
    "bart-fast": "hf://facebook/bart-base",
    "bart-base": "hf://facebook/bart-base",
    "bart-large": "bart_large_en",
    "roberta-base": "hf://FacebookAI/roberta-base",
    "bert-tagger": "hf://google-bert/bert-base-uncased",
}
FAMILIES: dict[str, Family] = TINY | {"roberta-base": "roberta", "bert-tagger": "bert"}
_CLASSES: dict[Family, Any] = {
    "bart": keras_nlp.models.BartBackbone,
    "roberta": keras_nlp.models.RobertaBackbone,
    "bert": keras_nlp.models.BertBackbone,
}
_SIZES = ("vocabulary_size", "max_sequence_length", *_TINY_SIZES)
_NEW_DECODER_LAYERS = 3


class Start(NamedTuple):
    """What training starts from."""

    tokenizer: Tokenizer
    backbone: Any
    decoder_layers: int  # how many of the backbone's to keep, or to add


def load_backbone(name: str, texts: Sequence[str]) -> Start:
    """Downloads a pretrained backbone, or makes a tiny one with a vocabulary from `texts`."""
    if family := TINY.get(name):
        tokenizer: Tokenizer = tokenizer_class(family).learn(texts, _TINY_VOCABULARY)
        sizes = {"vocabulary_size": tokenizer.size, "max_sequence_length": MAX_STEPS, **_TINY_SIZES}
        backbone = blank_backbone(family, sizes)
    else:
        tokenizer, backbone = _pretrained(name)
    layers = {"bart": backbone.num_layers, "roberta": _NEW_DECODER_LAYERS, "bert": 0}
    return Start(tokenizer, backbone, 1 if name == "bart-fast" else layers[family_of(backbone)])


def _pretrained(name: str) -> tuple[Tokenizer, Any]:
    preset = _PRESETS.get(name, name)
    try:
        source = keras_nlp.tokenizers.Tokenizer.from_preset(preset)
        backbone = keras_nlp.models.Backbone.from_preset(preset, dtype="float32")
        family = family_of(backbone)
    except Exception as error:  # each hub's client raises classes of its own
        cause = " ".join(str(error).split())[:160]
        raise InputError(
            f"could not load the backbone {name!r} ({type(error).__name__}: {cause}); check the "
            f"connection and the name ({', '.join(_PRESETS)}, or a keras-nlp preset, folder or "
            "hf:// name of such a network), or use --backbone tiny, which needs no download"
        ) from error
    needed = MAX_STEPS if family == "bart" else MAX_TOKENS + 2
    if backbone.max_sequence_length < needed:
        raise InputError(
            f"the backbone {name!r} has {backbone.max_sequence_length} positions; "
            f"use one with {needed}"
        )
    if family == "bert":
        return WordPieces(source.get_vocabulary(), source.lowercase), backbone
    vocabulary = sorted(source.get_vocabulary(), key=source.token_to_id)
    merges = [merge for merge in source.merges if not merge.startswith("#version")]
    return BytePairs(vocabulary, merges), backbone


def family_of(backbone: Any) -> Family:
    for family, kind in _CLASSES.items():
        if type(backbone) is kind:
            return family
    raise TypeError(f"a {type(backbone).__name__} is not BART, RoBERTa or BERT")


def tokenizer_class(family: Family) -> type[BytePairs] | type[WordPieces]:
    return WordPieces if family == "bert" else BytePairs


def blank_backbone(family: Family, sizes: dict[str, int]) -> Any:
    return _CLASSES[family](**sizes, dtype="float32")


def sizes_of(backbone: Any) -> dict[str, int]:
    return {key: getattr(backbone, key) for key in _SIZES}
