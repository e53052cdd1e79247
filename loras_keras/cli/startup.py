"""Loads TensorFlow without its start-up chatter, which no log level turns off."""

import importlib
import os


def load_parser_code() -> None:
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        importlib.import_module("loras_keras.models.parser")
        importlib.import_module("tensorflow").config.list_physical_devices()
    finally:
        os.dup2(saved, 2)
        os.close(saved)
