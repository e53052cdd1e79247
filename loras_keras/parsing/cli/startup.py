"""Decides what a command prints while it starts and runs."""

import importlib
import logging
import os
import signal
from pathlib import Path

import loras_keras as lk
from loras_keras.parsing.requirements import check_requirements


def show_messages() -> logging.Logger:
    """Sends the package's progress and warnings to standard error, and returns its logger."""
    logger = logging.getLogger("loras_keras")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    return logger


def load_parser_code(model: Path | None = None) -> None:
    """Does the slow imports. A command that only runs a `model` may need no TensorFlow."""
    lk.Parser  # noqa: B018
    from loras_keras.parsing import engines, storage

    if model is None:
        _load_tensorflow()
    elif engines.engine_for(storage.read_card(model.expanduser())) == engines.TENSORFLOW:
        _load_tensorflow(f"{model} runs on TensorFlow, which")
    if signal.getsignal(signal.SIGINT) == signal.SIG_DFL:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _load_tensorflow(subject: str = "this command") -> None:
    """Hides its start-up chatter, which no log level turns off."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        check_requirements(subject)
        importlib.import_module("loras_keras.parsing.networks")
        importlib.import_module("tensorflow").config.list_physical_devices()
    finally:
        os.dup2(saved, 2)
        os.close(saved)
