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
        TENSORFLOW: f"{__name__}.keras_files:read_engine",
    },
)


def engine_for(card: Card, name: str | None = None) -> str:
    default = ONNX if storage.GRAPH in card.checksums else TENSORFLOW
    return (name or os.environ.get("LORAS_ENGINE") or default).strip().lower()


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
