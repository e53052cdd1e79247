"""The parser needs the `parser` extra, and Keras on TensorFlow."""

from importlib.util import find_spec

import keras

from loras_keras.errors import InputError, MissingExtraError


def check_requirements() -> None:
    packages = (
        "keras_nlp",
        "tokenizers",
        "safetensors",
        "filelock",
        "huggingface_hub",
        "py3langid",
        "dateparser",
        "unicode_rbnf",
        "babel",
    )
    if not all(map(find_spec, packages)):
        raise MissingExtraError(
            "the parser needs the [parser] extra: in the repository, run pip install '.[parser]'"
        )
    if keras.backend.backend() != "tensorflow":
        raise InputError(
            f"the parser runs on TensorFlow, not {keras.backend.backend()}; "
            "set KERAS_BACKEND=tensorflow before importing Keras"
        )
