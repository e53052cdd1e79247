"""Loads a backbone in keras-nlp's own format."""

import keras_nlp

from loras_keras.errors import InputError
from loras_keras.parsing.backbones import FAMILIES
from loras_keras.parsing.backbones.backbone import Backbone


def keras_preset_names() -> list[str]:
    """Returns the names of keras-nlp's presets of our families."""
    return [name for family in FAMILIES.values() for name in family.model_class.presets]


def load_keras_preset(source: str, decoder_layers: int | None) -> Backbone:
    try:
        model = keras_nlp.models.Backbone.from_preset(source, dtype="float32")
        family = _family_with(type(model))
        theirs = keras_nlp.tokenizers.Tokenizer.from_preset(source)
        tokenizer = family.tokenizer_class.from_keras_nlp(theirs)
    except InputError:
        raise
    except NotImplementedError:
        raise InputError(
            "the parser cannot read this tokenizer from keras-nlp; name the same model on the "
            "Hugging Face hub"
        ) from None
    except Exception as error:  # each hub's client raises classes of its own
        cause = " ".join(str(error).split())[:160]
        raise InputError(
            f"keras-nlp failed ({type(error).__name__}: {cause}); check the name and the "
            "connection, or use --backbone tiny, which needs no download"
        ) from error
    family.check_positions(model.max_sequence_length)
    return family(model, tokenizer, decoder_layers)


def _family_with(model_class: type) -> type[Backbone]:
    for family in FAMILIES.values():
        if family.model_class is model_class:
            return family
    raise InputError(f"a {model_class.__name__} is of none of the families {', '.join(FAMILIES)}")
