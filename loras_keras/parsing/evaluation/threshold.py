"""Chooses the confidence under which a parser should not be acted on."""

import logging
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest

from loras_keras.calibration.threshold import risk_coverage_curve
from loras_keras.errors import InputError
from loras_keras.parsing.confidence import gated_confidence
from loras_keras.parsing.data.reading import Data, read_utterances
from loras_keras.parsing.evaluation.judging import judge
from loras_keras.parsing.evaluation.rows import Chosen, choose_rows, has_saved_rows, unseen
from loras_keras.parsing.parser import Parse, Parser, model_of
from loras_keras.parsing.scope import means_out_of_scope

logger = logging.getLogger(__name__)

_PRECISION = 0.95
_LEVEL = 0.95
_MARGIN = 1e-3  # under the last answered row, since a confidence depends a little on the batch


def choose_threshold(
    parser: Parser,
    data: Data | None = None,
    split: str | None = None,
    *,
    precision: float = _PRECISION,
    value: float | None = None,
    intent_only: bool = False,
    out_of_scope: str | os.PathLike[str] | Iterable[str] | None = None,
    format: str | None = None,
    encoding: str | None = None,
    columns: Mapping[str, str] | None = None,
    skip_invalid: bool = False,
) -> dict[str, Any]:
    """Finds the lowest threshold that reaches a precision, and stores it with the model.

    From then on `fallback` is true for a parse under it, in later exports too.

    Args:
        parser: The parser. Its model folder is updated.
        data: What `lk.train` takes. The default is the rows that were saved with the model.
        split: The rows to use. The default is the validation rows, or else all but the test rows.
            An utterance that the model trained on counts only in an ensemble, which by default uses
            all but the test rows, and judges each by the head that has not seen it.
        precision: The share of the answered rows whose whole tree must be right. 0 removes the
            threshold.
        value: A threshold to store as it is, in place of one that reaches `precision`.
        intent_only: Whether a right intent is enough. The threshold then applies to `in_scope`
            times the intent's probability, so doubt about a slot causes no fallback.
        out_of_scope: Utterances that must not be answered: a file, or a list of strings. Each one
            that is answered counts as a mistake, unless with an intent such as `out_of_scope`.
        format, encoding, columns, skip_invalid: As in `lk.data.read`.

    Returns:
        `threshold`, `scored` and `rows`; `answered`, the share of those rows that reach it, and
        `answered_range`, a 90% interval for the share of new rows that will be answered;
        `precision` among all that is answered, and its one-sided 95% `lower_bound`;
        `enough_rows`; and `out_of_scope_rows` with the share `out_of_scope_refused`.

    Raises:
        InputError: If no threshold reaches the precision. The model stays as it was.

    Example:

    >>> parser = lk.Parser.load("model")
    >>> lk.choose_threshold(parser, precision=0.6)["threshold"] == parser.threshold
    True
    >>> lk.choose_threshold(parser, precision=0)["threshold"] is None
    True
    """
    if not isinstance(parser, Parser):
        raise InputError(
            f"choose_threshold takes a parser, got {type(parser).__name__}; for any other model's "
            "confidences, use lk.calibration.precision_threshold(confidences, correct)"
        )
    if not 0 <= precision < 1:
        raise InputError(f"precision must be a fraction under 1, such as 0.95, got {precision!r}")
    if value is not None and not 0 <= value <= 1:
        raise InputError(f"a threshold is a fraction from 0 to 1, such as 0.7, got {value!r}")
    if value is not None and precision != _PRECISION:
        raise InputError("a threshold comes from a value or from a precision; give only one")
    if intent_only and not model_of(parser).network.grammar.intents:
        raise InputError("logical forms have no intent to judge by")
    if isinstance(out_of_scope, str | os.PathLike):
        out_of_scope = read_utterances(out_of_scope, encoding=encoding)
    reading: dict[str, Any] = {"format": format, "encoding": encoding, "columns": columns}
    chosen = Chosen([], None, "none, since the model has no saved rows")
    is_given = value is not None or not precision
    if not is_given or data is not None or has_saved_rows(parser):
        reading["skip_invalid"] = skip_invalid
        preferred = [] if model_of(parser).network.members > 1 else ["valid"]
        chosen = _usable(parser, choose_rows(parser, data, split, preferred, **reading))
    if not chosen.rows and not is_given:
        raise InputError(
            "a threshold needs rows that the model has not trained on, and these have none "
            "outside a test split; pass other rows, or --split test to use those"
        )
    judged = judge(parser, chosen.rows, None, chosen.cross_validated) if chosen.rows else []
    on = "intent" if intent_only else "tree"

    def gated(parse: Parse) -> float:
        return 0 if means_out_of_scope(parse.intent) else gated_confidence(parse, on)

    strays = [gated(parse) for parse in parser.parse(out_of_scope or [])]
    confidences = np.array([gated(row.parse) for row in judged] + strays)
    is_right = [r.parse.intent == r.example.tree.name if intent_only else r.correct for r in judged]
    correct = np.array(is_right + [False] * len(strays), bool) & (confidences > 0)

    threshold = value
    if value is None and precision:
        threshold = lowest_threshold(confidences, correct, precision)
    answered = (confidences > 0) & (confidences >= (threshold or 0))
    count, right = int(answered.sum()), int(correct[answered].sum())
    if count < (needed := rows_to_tell(precision)) and value is None:
        logger.warning(
            f"Too few rows to tell: {count} are answered, and showing {precision:.1%} precision "
            f"takes {needed} without a mistake. Label more rows, and choose again."
        )
    model_of(parser).set_threshold(threshold, on)
    answered_rows = int(answered[: len(judged)].sum())
    return {
        "threshold": threshold,
        "scored": chosen.description,
        "rows": len(judged),
        "answered": answered_rows / max(len(judged), 1),
        "answered_range": _answered_range(answered_rows, len(judged)),
        "precision": right / max(count, 1),
        "lower_bound": _lower_bound(right, count),
        "enough_rows": count >= needed,
        "out_of_scope_rows": len(strays),
        "out_of_scope_refused": float(1 - answered[len(judged) :].mean()) if strays else None,
    }


def lowest_threshold(
    confidences: Sequence[float] | np.ndarray, correct: Sequence[bool] | np.ndarray, wanted: float
) -> float:
    """Returns a value just under the last right row that the `wanted` precision admits."""
    _, risk, levels = risk_coverage_curve(confidences, correct)
    gains = np.isin(levels, np.compress(correct, confidences))
    reached = np.flatnonzero((1 - risk >= wanted - 1e-12) & gains)
    if not reached.size:
        few = ", which are also too few to tell" if len(correct) < rows_to_tell(wanted) else ""
        raise InputError(
            f"no threshold reaches {wanted:.1%} precision on these {len(correct)} rows{few}; the "
            f"best is {1 - risk.min():.1%}. Ask for less, or train on more rows"
        )
    last, refused = np.append(levels, 0)[reached[-1] : reached[-1] + 2]
    return float(max(last - _MARGIN, (last + refused) / 2))


def rows_to_tell(precision: float) -> int:
    """Returns how many rows, all right, put the lower bound of the precision at `precision`."""
    return math.ceil(math.log(1 - _LEVEL) / math.log(precision)) if precision else 0


def _lower_bound(right: int, count: int) -> float:
    test = binomtest(right, max(count, 1), alternative="greater")
    return float(test.proportion_ci(_LEVEL).low)


def _answered_range(answered: int, rows: int) -> list[float]:
    return list(map(float, binomtest(answered, max(rows, 1)).proportion_ci(2 * _LEVEL - 1)))


def _usable(parser: Parser, chosen: Chosen) -> Chosen:
    """Rows that were trained on flatter the parser, and test rows are kept for scoring it."""
    rows = [row for row in chosen.rows if chosen.split or row.split != "test"]
    rows = unseen(parser, rows, chosen.cross_validated)
    left_out = len(chosen.rows) - len(rows)
    note = f", less {left_out} that {'' if chosen.split else 'are test rows or '}were trained on"
    return chosen._replace(rows=rows, description=chosen.description + note * (left_out > 0))
