"""The file of a fitted smoother: a NumPy archive with a JSON header, and nothing pickled."""

import json
import os
import tempfile
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from loras_keras import backend
from loras_keras.structural.clusterers import Centres, Clusterer, Mixture
from loras_keras.structural.embedders import Embedder, Encoder, Linear
from loras_keras.structural.overlap import Overlap
from loras_keras.utils import atomic

FORMAT_VERSION = 1
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Linear, Centres, Mixture, Overlap)}


class Fitted(NamedTuple):
    embedder: Embedder
    clusterer: Clusterer
    overlap: Overlap
    classes: np.ndarray
    alphas: np.ndarray
    row_shape: tuple[int, ...] | None  # None where the embedder checks its own input
    columns: list[str] | None  # of a table
    description: str


def write(path: str | os.PathLike[str], settings: dict[str, Any], fitted: Fitted) -> None:
    arrays: dict[str, Any] = {"classes": fitted.classes, "alphas": fitted.alphas}
    kinds = {}
    for role in ("embedder", "clusterer", "overlap"):
        part = getattr(fitted, role)
        kinds[role] = type(part).__name__
        if isinstance(part, Encoder):
            with part.as_fitted() as model:
                arrays["model"] = _model_bytes(model)
        elif kinds[role] in _KINDS:
            arrays |= {f"{role}.{name}": array for name, array in part._asdict().items()}
        else:
            raise ValueError(
                f"The {role} is a {type(part.fitted).__name__}, which only pickle can store. Use a "
                "built-in one, or keep `alphas_` and the result of `predict` yourself."
            )
    header = {
        "format_version": FORMAT_VERSION,
        "settings": settings,
        "kinds": kinds,
        "row_shape": fitted.row_shape,
        "columns": fitted.columns,
        "description": fitted.description,
    }
    arrays["header"] = json.dumps(header, default=np.generic.item)
    with atomic.replacing(Path(path).expanduser()) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Fitted]:
    try:
        with Path(path).expanduser().open("rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        header = json.loads(str(arrays["header"]))
        version = header["format_version"]
        if version == FORMAT_VERSION:
            kinds = {role: _KINDS.get(name) for role, name in header["kinds"].items()}
            parts = {
                role: kind(*(arrays[f"{role}.{name}"] for name in kind._fields))
                for role, kind in kinds.items()
                if kind
            }
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is not a whole file from `StructuralSmoother.save` ({error!r})"
        ) from None
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this loras_keras reads version "
            f"{FORMAT_VERSION}; upgrade it"
        )
    if "model" in arrays:
        parts["embedder"] = Encoder(_model_from(arrays["model"]))
    shape = header["row_shape"]
    return header["settings"], Fitted(
        **parts,
        classes=arrays["classes"],
        alphas=arrays["alphas"],
        row_shape=None if shape is None else tuple(shape),
        columns=header["columns"],
        description=header["description"],
    )


def _model_bytes(model: keras.Model) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.keras"))
        try:
            keras.saving.load_model(path, compile=False, safe_mode=True)
        except (TypeError, ValueError) as error:
            raise ValueError(
                "The embedder would not load again. Replace any `Lambda` in it, and give its own "
                "classes `keras.saving.register_keras_serializable`."
            ) from error
        return np.fromfile(path, np.uint8)


def _model_from(data: np.ndarray) -> keras.Model:
    with tempfile.TemporaryDirectory() as folder:
        data.tofile(path := Path(folder, "model.keras"))
        model = keras.saving.load_model(path, compile=False, safe_mode=True)
    model.jit_compile = backend.ON_JAX  # the file does not say whether TensorFlow's XLA can run it
    return model
