"""Writes a parser as a SavedModel, in the numbered folders of TensorFlow Serving."""

import dataclasses
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from loras_keras.errors import InputError
from loras_keras.parsing import storage
from loras_keras.parsing.engines.keras_engine import true_float32
from loras_keras.parsing.fallback import gated_confidence
from loras_keras.parsing.parser import Parser
from loras_keras.parsing.saved_rows import AWKWARD_TEXTS, sample_of
from loras_keras.parsing.serving.signature import make_module
from loras_keras.parsing.serving.warm_up import write_warm_up
from loras_keras.utils import atomic

logger = logging.getLogger(__name__)

_TOLERANCE = 1e-3  # of a confidence: float32 sums depend a little on the batch's shape


def write_saved_model(parser: Parser, base: Path, bits: int | None) -> Path:
    if bits not in (None, 32):
        raise InputError("a SavedModel has 32 bits; for 8, choose the format onnx")
    if (base / storage.CARD).exists():
        raise InputError(f"{base} is itself a model; name a folder for the exports outside it")
    atomic.check_writable(base / "version")
    parser = parser.on_tensorflow()
    module, rows = make_module(parser), sample_of(parser.saved_rows.held_out)
    try:
        with atomic.draft_beside(base / "version") as draft:
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            tf.saved_model.save(module, draft, module.serve, options)
            write_warm_up(draft, [AWKWARD_TEXTS[:1], AWKWARD_TEXTS])
            saved = tf.saved_model.load(draft)
            with true_float32():
                mismatches = differences(parser, saved.signatures["serving_default"], rows)
            if mismatches:
                raise InputError(f"nothing was exported, since the export differs {mismatches[0]}")
            taken = [int(path.name) for path in base.iterdir() if path.name.isdecimal()]
            version = draft.rename(base / str(max(taken, default=0) + 1))
    except (OSError, tf.errors.ResourceExhaustedError) as error:
        raise InputError(f"cannot write {base} ({error}); name another folder") from error
    logger.info(f"The export gave the parser's answers on {len(rows)} sample rows")
    return version


def differences(parser: Parser, serve: Any, rows: Sequence[str]) -> list[str]:
    """Describes each row for which `serve` does not give the parser's answer."""
    served = serve(utterance=tf.constant([row.encode("utf-8", "surrogatepass") for row in rows]))
    columns = {key: values.numpy() for key, values in served.items()}
    card, mismatches = parser.card, []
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
