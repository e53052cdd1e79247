"""`lk.export`, and the formats that it writes."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

from loras_keras.errors import InputError
from loras_keras.parsing import storage
from loras_keras.parsing.parser import Parser
from loras_keras.utils.paths import local_path
from loras_keras.utils.registry import Registry

logger = logging.getLogger(__name__)

FORMATS: Registry[Callable[[Parser, Path, int | None], Path]] = Registry(
    "export format",
    {
        "savedmodel": f"{__package__}.saved_model:write_saved_model",
        "onnx": f"{__package__}.onnx_folder:write_onnx_folder",
    },
)


def export(
    parser: Parser | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: str = "savedmodel",
    bits: int | None = None,
) -> Path:
    """Writes a parser for serving. Nothing appears until it has passed a check on sample rows.

    A SavedModel goes to `out/1`, or to the next free number. Its `serving_default` takes
    `utterance`, a batch of strings, and returns `tree`, `intent`, `intents` and `slots` (both
    JSON), `confidence`, `in_scope`, `fallback` and `error`. It loads with TensorFlow alone, so its
    slots have no `resolved` value.

    An ONNX export is the folder `out` itself, and replaces an earlier one. It opens as a model
    folder does, also where only the light runtime is installed.

    Args:
        parser: A parser, or its model folder.
        out: For a SavedModel the folder of versions, which TensorFlow Serving calls
            `model_base_path`, and for ONNX the folder to write.
        format: `savedmodel` or `onnx`.
        bits: 8 or 32, for the weights of an ONNX export. The default is 8 if that hardly changes
            the answers.

    Returns:
        The folder that was written.

    Example:

    >>> lk.export("model", "export").as_posix()
    'export/1'
    """
    write, base = FORMATS.named(format), local_path(out)
    if base.exists() and not base.is_dir():
        raise InputError(f"{base} is a file; name a folder for the export")
    for folder in base.resolve(), *base.resolve().parents:
        holds_it = folder != base.resolve() and (folder / storage.CARD).exists()
        if holds_it or (folder / "saved_model.pb").exists():
            raise InputError(
                f"{folder} is itself a model; name a folder for the exports outside it"
            )
    parser = parser if isinstance(parser, Parser) else Parser.load(parser)
    written = write(parser, base, bits)
    if parser.threshold is None and not parser.card.scope_limit:
        logger.warning(
            "The model has no threshold, so this export answers every message, related or not. To "
            "have `fallback` mark the doubtful ones, run `loras threshold`, and export again."
        )
    return written
