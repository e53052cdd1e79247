"""Writes a parser as a SavedModel, in the numbered folders of TensorFlow Serving."""

import dataclasses
import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tensorflow as tf

from loras_keras.errors import InputError
from loras_keras.parsing import storage
from loras_keras.parsing.fallback import gated_confidence
from loras_keras.parsing.parser import Parser, model_of
from loras_keras.parsing.serving.signature import make_module
from loras_keras.parsing.serving.warm_up import write_warm_up
from loras_keras.parsing.trained_model import TrainedModel
from loras_keras.utils import atomic
from loras_keras.utils.paths import local_path

logger = logging.getLogger(__name__)

_SAMPLE_ROWS = 64
_AWKWARD_ROWS = ["hello", "", 'a "b" [c] \\ d\te', "naïve 東京 🙂 at 10:30?", "x" * 300]
_TOLERANCE = 1e-3  # of a confidence: float32 sums depend a little on the batch's shape


def export(parser: Parser | str | os.PathLike[str], out: str | os.PathLike[str]) -> Path:
    """Writes a SavedModel to `out/1`, or to the next free number.

    Its `serving_default` takes `utterance`, a batch of strings, and returns `tree`, `intent`,
    `intents` and `slots` (both JSON), `confidence`, `in_scope`, `fallback` and `error`. It loads
    with TensorFlow alone, so its slots have no `resolved` value. The folder appears only once the
    SavedModel has given the parser's own answers on sample rows.

    Args:
        parser: A parser, or its model folder.
        out: The folder of versions, which TensorFlow Serving calls `model_base_path`.

    Returns:
        The folder of the new version.

    Example:

    >>> lk.export("model", "export").as_posix()
    'export/1'
    """
    base = local_path(out)
    if base.exists() and not base.is_dir():
        raise InputError(f"{base} is a file; name a folder for the export")
    for folder in base.resolve(), *base.resolve().parents:
        if (folder / storage.CARD).exists() or (folder / "saved_model.pb").exists():
            raise InputError(
                f"{folder} is itself a model; name a folder for the exports outside it"
            )
    atomic.check_writable(base / "version")
    parser = parser if isinstance(parser, Parser) else Parser.load(parser)
    module, rows = make_module(model_of(parser)), _sample(model_of(parser))
    try:
        with atomic.draft_beside(base / "version") as draft:
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            tf.saved_model.save(module, draft, module.serve, options)
            write_warm_up(draft, [_AWKWARD_ROWS[:1], _AWKWARD_ROWS])
            saved = tf.saved_model.load(draft)
            with _true_float32():
                mismatches = differences(parser, saved.signatures["serving_default"], rows)
            if mismatches:
                raise InputError(f"nothing was exported, since the export differs {mismatches[0]}")
            taken = [int(path.name) for path in base.iterdir() if path.name.isdecimal()]
            version = draft.rename(base / str(max(taken, default=0) + 1))
    except (OSError, tf.errors.ResourceExhaustedError) as error:
        raise InputError(f"cannot write {base} ({error}); name another folder") from error
    logger.info(f"The export gave the parser's answers on {len(rows)} sample rows")
    if parser.threshold is None and not model_of(parser).card.scope_limit:
        logger.warning(
            "The model has no threshold, so this export answers every message, related or not. To "
            "have `fallback` mark the doubtful ones, run `loras threshold`, and export again."
        )
    return version


def differences(parser: Parser, serve: Any, rows: Sequence[str]) -> list[str]:
    """Describes each row for which `serve` does not give the parser's answer."""
    served = serve(utterance=tf.constant([row.encode("utf-8", "surrogatepass") for row in rows]))
    columns = {key: values.numpy() for key, values in served.items()}
    card, mismatches = model_of(parser).card, []
    for i, parse in enumerate(parser.parse(rows)):
        answer = {key: columns[key][i].decode() for key in ("tree", "intent", "slots", "error")}
        answer |= {"slots": json.loads(answer["slots"]), "error": answer["error"] or None}
        answer |= {key: float(columns[key][i]) for key in ("confidence", "in_scope")}
        limits = (gated_confidence(parse, card), card.threshold), (parse.in_scope, card.scope_limit)
        if not any(limit and _agree(value, limit) for value, limit in limits):
            answer["fallback"] = bool(columns["fallback"][i])
        expected = dataclasses.asdict(parse)
        for slot in expected["slots"]:
            del slot["resolved"]
        # Intents that tie may come in either order.
        answer["intents"] = [chance for _, chance in json.loads(columns["intents"][i])]
        expected["intents"] = [chance for _, chance in parse.intents]
        if key := next((key for key in answer if not _agree(answer[key], expected[key])), None):
            mismatches.append(
                f"on {rows[i]!r}: its {key} is {answer[key]!r}, not {expected[key]!r}"
            )
    return mismatches


def _agree(served: Any, expected: Any) -> bool:
    if isinstance(expected, float):
        return abs(served - expected) <= _TOLERANCE
    if isinstance(expected, dict):
        return all(_agree(served[key], expected[key]) for key in expected)
    if isinstance(expected, list):
        return len(served) == len(expected) and all(map(_agree, served, expected))
    return served == expected


@contextmanager
def _true_float32() -> Iterator[None]:
    """Recent GPUs round products to TF32, whose error can pass the tolerance."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


def _sample(model: TrainedModel) -> list[str]:
    """Adds rows that were saved with the model, if it has them."""
    saved = [row.utterance for row in model.saved_rows.held_out]
    return _AWKWARD_ROWS + saved[:: 1 + len(saved) // _SAMPLE_ROWS]
