"""The safetensors files of a checkpoint, read one weight at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from loras_keras.errors import InputError
from loras_keras.parsing.backbones.files import Files

_WHOLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
_FLOATS = ("F16", "BF16", "F32", "F64")  # importing TensorFlow teaches NumPy bfloat16
_OLD_NAMES = {r"LayerNorm\.gamma$": "LayerNorm.weight", r"LayerNorm\.beta$": "LayerNorm.bias"}


class Weights:
    """Finds a weight with or without the model's `prefix`, and under its older name."""

    def __init__(self, files: Files, prefix: str) -> None:
        self._places: dict[str, tuple[Path, str]] = {}
        for path in _paths(files):
            with _opened(path) as stored:
                keys = stored.keys()
            for key in keys:
                name = key.removeprefix(f"{prefix}.")
                for old, new in _OLD_NAMES.items():
                    name = re.sub(old, new, name)
                if name in self._places:
                    raise InputError(f"it has the weight {name} twice; save the model again")
                self._places[name] = path, key

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def read(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        """Returns a weight of that shape, in float32."""
        if name not in self:
            raise InputError(f"it lacks the weight {name}; save the whole model again")
        path, key = self._places[name]
        with _opened(path) as stored:  # closing the file frees the memory that it was mapped to
            header = stored.get_slice(key)
            if header.get_dtype() not in _FLOATS:
                raise InputError(
                    f"its weight {key} has the type {header.get_dtype()}; use a checkpoint that "
                    "is not quantised"
                )
            if (found := tuple(header.get_shape())) != shape:
                raise InputError(
                    f"its weight {key} has the shape {found}, where config.json gives {shape}; "
                    "use the files of one and the same model"
                )
            value = stored.get_tensor(key).astype(np.float32, copy=False)
        if not np.isfinite([value.min(), value.max()]).all():
            raise InputError(f"its weight {key} is not finite; use an earlier checkpoint")
        return value


def _paths(files: Files) -> list[Path]:
    if path := files.find(_WHOLE):
        return [path]
    if shards := files.json(_INDEX).get("weight_map"):
        return [files.need(name) for name in sorted(set(shards.values()))]
    raise files.lacks(
        f"it has no {_WHOLE}, and a pytorch_model.bin is never opened, since it can run code; "
        f"convert it with transformers: {files.conversion}"
    )


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "numpy") as stored:
            yield stored
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged ({error}); copy or download it again") from error
