"""Runs a network on Python strings: on TensorFlow, or on ONNX Runtime without it."""

import os
from collections.abc import Callable
from pathlib import Path

from loras_keras.errors import InputError
from loras_keras.parsing import storage
from loras_keras.parsing.card import Card
from loras_keras.parsing.engines.engine import Engine
from loras_keras.parsing.requirements import check_requirements
from loras_keras.utils.registry import Registry

ONNX, TENSORFLOW = "onnx", "tensorflow"
ENGINES: Registry[Callable[[Path, Card], Engine]] = Registry(
    "engine",
    {
        ONNX: f"{__name__}.onnx_engine:OnnxEngine",
        TENSORFLOW: f"{__name__}.keras_files:read_keras_engine",
    },
)


def engine_for(card: Card, name: str | None = None) -> str:
    """The environment chooses only for a folder that both engines can run."""
    if storage.GRAPH not in card.checksums:
        default = TENSORFLOW
    else:
        default = ONNX if card.exported_from else os.environ.get("LORAS_ENGINE") or ONNX
    return (name or default).strip().lower()


def read_engine(folder: Path, card: Card, name: str | None = None) -> Engine:
    if (name := engine_for(card, name)) == TENSORFLOW:
        check_requirements(f"{folder} runs on TensorFlow, which")
    elif name == ONNX:
        require_graph(folder, card)
    return ENGINES.named(name)(folder, card)


def require_graph(folder: Path, card: Card) -> None:
    if storage.GRAPH not in card.checksums:
        raise InputError(
            f"{folder} runs only on TensorFlow: it has no {storage.GRAPH}. Training writes that "
            "for the span parser, and for the sentence tagger without slots, on a BERT or XLM-R "
            "backbone. Train the model again with the default settings."
        )
