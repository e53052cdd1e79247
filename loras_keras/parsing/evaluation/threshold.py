"""Chooses the confidence under which a parser should not be acted on."""

import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy.stats import binomtest

from loras_keras.calibration.threshold import highest_precision, lowest_safe, rows_to_tell
from loras_keras.errors import InputError
from loras_keras.parsing.card import Card
from loras_keras.parsing.data.reading import Data, read_utterances
from loras_keras.parsing.evaluation.judging import Judged, judge
from loras_keras.parsing.evaluation.rows import (
    Chosen,
    choose_rows,
    distinct,
    unseen,
)
from loras_keras.parsing.fallback import gated_confidence, is_out_of_scope
from loras_keras.parsing.parser import Parse, Parser

_PRECISION = 0.95
_RANGE_LEVEL = 0.9
_USEFUL = 0.8  # of the number of right rows, which a threshold must answer to be advised
_MARGIN = 1e-3  # under the last answered row, since a confidence depends a little on the batch


def choose_threshold(
    parser: Parser,
    data: Data | None = None,
    split: str | None = None,
    *,
    precision: float = _PRECISION,
    level: float = 0.9,
    value: float | None = None,
    intent_only: bool = False,
    out_of_scope: str | os.PathLike[str] | Iterable[str] | None = None,
    format: str | None = None,
    encoding: str | None = None,
    columns: Mapping[str, str] | None = None,
    skip_invalid: bool = False,
) -> dict[str, Any]:
    """Finds a threshold that keeps a precision on new rows, and stores it with the model.

    From then on `fallback` is true for a parse under it, in later exports too.

    Args:
        parser: The parser. Its model folder is updated.
        data: What `lk.train` takes. The default is the rows that were saved with the model.
        split: The rows to use. The default is the validation rows, or else all but the test rows.
            An utterance that the model trained on counts only if one of its heads has not seen it,
            or if it was judged before it rejoined. Such models use all but the test rows.
        precision: The share of the answered rows whose whole tree must be right. 0 removes the
            threshold.
        level: How sure you want to be that new rows like these will have that precision.
        value: A threshold to store as it is, in place of one that keeps `precision`. With 0, even
            a message that is out of scope is answered.
        intent_only: Whether a right intent is enough. The threshold then applies to `in_scope`
            times the intent's probability, so doubt about a slot causes no fallback.
        out_of_scope: Utterances that must not be answered: a file, or a list of strings. Each one
            that is answered counts as a mistake, unless with an intent such as `out_of_scope`.
        format, encoding, columns, skip_invalid: As in `lk.data.read`.

    Returns:
        `threshold`, whether it is `threshold_on` the `tree` or the `intent`, and the one that it
        `replaced`; `scored` and `rows`; `answered`, the share of those rows that reach it, and
        `answered_range`, a 90% interval for the share of new rows that will be answered;
        `precision` among all that is answered, and the `lower_bound` that holds for new rows at
        that `level`; `enough_rows`; and `out_of_scope_rows`, with `out_of_scope_refused`.

    Raises:
        InputError: If the rows cannot show the precision. The message says what they can show,
            and the model stays as it was.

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
    if not 0 < level < 1:
        raise InputError(f"level must be a fraction between 0 and 1, such as 0.9, got {level!r}")
    if value is not None and not 0 <= value <= 1:
        raise InputError(f"a threshold is a fraction from 0 to 1, such as 0.7, got {value!r}")
    if value is not None and precision != _PRECISION:
        raise InputError("a threshold comes from a value or from a precision; give only one")
    if intent_only and not parser.card.rules.intents:
        raise InputError("logical forms have no intent to judge by")
    if isinstance(out_of_scope, str | os.PathLike):
        out_of_scope = read_utterances(out_of_scope, encoding=encoding)
    is_given = value is not None or not precision
    chosen = Chosen([], None, "none, since the model has no saved rows to be judged on")
    has_rows = parser.saved_rows.held_out and parser.card.bits == 32
    if not is_given or data is not None or has_rows:
        reading: dict[str, Any] = {"format": format, "encoding": encoding, "columns": columns}
        preferred = [] if parser.card.settings.trains_on_all_rows else ["valid"]
        chosen = choose_rows(parser, data, split, preferred, skip_invalid=skip_invalid, **reading)
        chosen = _usable(parser, chosen)
    if not chosen.rows and not is_given:
        raise InputError(
            "a threshold needs rows that the model has not trained on, and these have none "
            "outside a test split; pass other rows, or --split test to use those"
        )
    judged = judge(parser, chosen.rows, None, chosen.cross_validated) if chosen.rows else []
    texts = parser.engine.tokenizer.within_limits(list(dict.fromkeys(out_of_scope or [])))
    parses = [row.parse for row in judged] + parser.parse(texts)

    on = "intent" if intent_only else "tree"
    card = parser.card.model_copy(update={"threshold": value, "threshold_on": on})
    confidences = answerable_confidences(parses, card)
    is_right = [_is_right_answer(row, intent_only) for row in judged]
    correct = np.array(is_right + [False] * len(texts), bool)
    threshold = value if is_given else safe_threshold(confidences, correct, precision, level)
    replaced = parser.threshold
    parser.set_threshold(threshold, on)

    answered = (confidences > 0) & (confidences >= (threshold or 0))
    count, right = int(answered.sum()), int(correct[answered].sum())
    answered_rows = int(answered[: len(judged)].sum())
    return {
        "threshold": threshold,
        "threshold_on": on,
        "replaced": replaced,
        "scored": chosen.description,
        "rows": len(judged),
        "answered": answered_rows / max(len(judged), 1),
        "answered_range": _answered_range(answered_rows, len(judged)),
        "precision": right / max(count, 1),
        "level": level,
        "lower_bound": _lower_bound(right, count, level) if is_given else precision,
        "enough_rows": count >= rows_to_tell(precision, level),
        "out_of_scope_rows": len(texts),
        "out_of_scope_refused": float(1 - answered[len(judged) :].mean()) if texts else None,
    }


def answerable_confidences(parses: Iterable[Parse], card: Card) -> np.ndarray:
    """Returns what a threshold is compared with, or 0 for a parse that falls back under any."""
    return np.array([0 if is_out_of_scope(p, card) else gated_confidence(p, card) for p in parses])


def safe_threshold(
    confidences: np.ndarray, correct: np.ndarray, precision: float, level: float
) -> float:
    """Returns a threshold that keeps the precision on new rows, or says what the rows can show."""
    chances, right = confidences[confidences > 0], correct[confidences > 0]
    if chances.size and (last := lowest_safe(chances, right, precision, level)) < math.inf:
        return float(max(last - _MARGIN, (last + chances[chances < last].max(initial=0)) / 2))
    problem = (
        f"these {len(correct):,} rows cannot show {_percent(precision)} precision with "
        f"{_percent(level)} certainty, which takes {rows_to_tell(precision, level)} answers "
        "without a mistake, or more with some"
    )
    if chances.size and (found := highest_precision(chances, right, precision, level)):
        shown, answered = found[0], np.mean(confidences >= found[1])
        advice = f"pass --precision {shown}, or more labelled rows"
        if answered < _USEFUL * np.mean(correct):
            advice = (
                "that would refuse many right answers, so pass more labelled rows, or put "
                "--value 0.5, which promises no precision, in place of --precision"
            )
        raise InputError(
            f"{problem}. They can show {shown:.0%}, answering {answered:.0%} of them: {advice}"
        )
    raise InputError(f"{problem}. They show no precision at all; check their labels")


def _is_right_answer(row: Judged, intent_only: bool) -> bool:
    """No answer to an unrelated row is right, whatever the stored threshold makes of it now."""
    is_right = row.has_intent if intent_only else row.correct and not row.wrong_value
    return is_right and not row.is_unrelated


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _lower_bound(right: int, count: int, level: float) -> float:
    return float(binomtest(right, max(count, 1), alternative="greater").proportion_ci(level).low)


def _answered_range(answered: int, rows: int) -> list[float]:
    return list(map(float, binomtest(answered, max(rows, 1)).proportion_ci(_RANGE_LEVEL)))


def _usable(parser: Parser, chosen: Chosen) -> Chosen:
    """Rows that were trained on flatter the parser, and test rows are kept for scoring it."""
    rows = [row for row in chosen.rows if chosen.split or row.split != "test"]
    rows = distinct(unseen(parser, rows, chosen.cross_validated))
    causes = f"{'' if chosen.split else 'are test rows, '}were trained on or are copies"
    left_out = len(chosen.rows) - len(rows)
    note = f", less {left_out} that {causes}" if left_out else ""
    return chosen._replace(rows=rows, description=chosen.description + note)
