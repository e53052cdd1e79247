"""Decides what a command prints while it starts and runs."""

import importlib
import logging
import os
import signal


def show_messages() -> logging.Logger:
    """Sends the package's progress and warnings to standard error, and returns its logger."""
    logger = logging.getLogger("loras_keras")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    return logger


def load_parser_code() -> None:
    """Loads TensorFlow without its start-up chatter, which no log level turns off."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        importlib.import_module("loras_keras").Parser  # noqa: B018
        importlib.import_module("tensorflow").config.list_physical_devices()
    finally:
        os.dup2(saved, 2)
        os.close(saved)
    if signal.getsignal(signal.SIGINT) == signal.SIG_DFL:
        signal.signal(signal.SIGINT, signal.default_int_handler)
