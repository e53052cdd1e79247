"""A trained default parser needs the light runtime. All else needs the `parser` extra."""

import importlib
from importlib.util import find_spec

from loras_keras.errors import InputError, MissingExtraError

_OF_RUNTIME = "onnxruntime tokenizers safetensors re2 farmhash dateparser unicode_rbnf babel"
_OF_TRAINING = "keras_nlp tf2onnx filelock huggingface_hub py3langid"


def check_runtime() -> None:
    _require(_OF_RUNTIME, "the parser")


def check_requirements(subject: str = "this part of the parser") -> None:
    check_runtime()
    _require(_OF_TRAINING, subject)
    if (backend := importlib.import_module("keras").backend.backend()) != "tensorflow":
        raise InputError(
            f"the parser runs on TensorFlow, not {backend}; "
            "set KERAS_BACKEND=tensorflow before importing Keras"
        )


def _require(packages: str, subject: str) -> None:
    if not all(map(find_spec, packages.split())):
        raise MissingExtraError(
            f"{subject} needs the [parser] extra: in the repository, run pip install '.[parser]'"
        )
