"""Loads a checkpoint that `transformers` has saved, if we can match its outputs."""

from loras_keras.errors import InputError
from loras_keras.parsing.backbones import FAMILIES
from loras_keras.parsing.backbones.backbone import Backbone
from loras_keras.parsing.backbones.files import Files
from loras_keras.parsing.backbones.layout import Layout
from loras_keras.parsing.backbones.tokenizer_files import describe_tokenizer
from loras_keras.parsing.backbones.weights import Weights
from loras_keras.parsing.tokenizers.hub import tokenizer_from_hub
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer


def load_checkpoint(files: Files, decoder_layers: int | None) -> Backbone:
    """The weights are downloaded last, once nothing else can refuse the checkpoint."""
    config = files.json("config.json")
    families: dict[str, tuple[type[Backbone], Layout]] = {}
    for family in FAMILIES.values():
        if family.layout:  # a subclass inherits its parent's layout
            families.setdefault(family.layout.model_type, (family, family.layout))
    if (model_type := config.get("model_type")) not in [*families]:
        raise InputError(
            f"its model_type in config.json is {model_type!r}, which the parser lacks; use one of "
            f"{', '.join(sorted(families))}"
        )
    family, layout = families[model_type]
    sizes = family.sizes_from(config)
    family.check_positions(sizes["max_sequence_length"])
    tokenizer = _tokenizer(files, config.get("tokenizer_class") or layout.tokenizer)
    if tokenizer.size > sizes["vocabulary_size"]:
        raise InputError(
            f"its tokenizer has {tokenizer.size} tokens, and its vocab_size is only "
            f"{sizes['vocabulary_size']}; use the files of one and the same model"
        )
    weights = Weights(files, layout.prefix)
    backbone = family.untrained(sizes, tokenizer, decoder_layers)
    backbone.assign(weights, config)
    backbone.revision = files.revision
    return backbone


def _tokenizer(files: Files, default_class: str) -> Tokenizer:
    try:
        return tokenizer_from_hub(describe_tokenizer(files, default_class))
    except (InputError, OSError):
        raise
    except Exception as error:  # the tokenizers library raises the base class
        raise InputError(
            f"its tokenizer files are damaged ({type(error).__name__}: {error!s:.120}); copy or "
            "download them again"
        ) from error
