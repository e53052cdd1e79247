"""Reads slots that are marked inside an utterance, as Rasa and MASSIVE write them."""

import json
import re

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import KEPT_AS_TEXT, Collector
from loras_keras.parsing.data.trees.spans import Slot
from loras_keras.parsing.data.values import label_of, lowered, slot_name

_VALUE = r"(?:\\[][]|[^][]|\[[^][]*+\](?![({]))++"
_RASA = (
    r"\\(?P<escaped>[][])|(?P<link>\[[^][]*+\]\(\w+://[^][()]*+\))"
    rf"|\[(?P<value>{_VALUE})\]"
    r"(?:\((?P<name>[^][():]*+)(?::(?P<synonym>[^][)]*+))?\)|(?=\{|\[\s*\{))"
)
_MASSIVE = rf"\[(?P<slot>[^\W\d][^][:]*+)(?<= ): (?P<words>{_VALUE})\]"
_ONLY_RASA, _EITHER = re.compile(_RASA), re.compile(f"{_RASA}|{_MASSIVE}")

_SIGN = re.compile(r"\][({]|\]\[\{|\[[^\W\d][^][:\n]*+(?<= ): ")
_BROKEN = re.compile(r'\][({]|\[(?:IN|SL):|\{\s*"entity"')
_NEVER_CLOSED = re.compile(r"\[[^][(:]*+(?:\(|(?<= ): )")
_MISTYPED = re.compile(r"\]\s+\([\w./-]+\)|\)\[[\w./-]+\]|\[[^\W\d][\w./-]*+\s*:[^][]*+\]")
_ADVICE = "write a slot as [value](slot) or [slot : value], and a bracket in the text as \\[ or \\]"


def has_markup(text: str) -> bool:
    """Says whether a text seems to mark a slot anywhere."""
    return _SIGN.search(text) is not None


def unmarked(text: str, collector: Collector, only_rasa: bool = False) -> tuple[str, list[Slot]]:
    """Returns the utterance without its markup, and the slots."""
    text = text.strip()
    pattern = _ONLY_RASA if only_rasa else _EITHER
    utterance, outside_slots, position = "", "", 0
    slots: list[Slot] = []
    while match := pattern.search(text, position):
        utterance += text[position : match.start()]
        outside_slots += text[position : match.start()] + "…"
        position = match.end()
        if literal := match["escaped"] or match["link"]:
            utterance += literal
            continue
        value = re.sub(r"\\([][])", r"\1", match["value"] or match["words"])
        if match["value"] is None:
            names = [label_of(match["slot"], "slot's name")]
        elif match["name"] is not None:
            entity = {"entity": match["name"], "value": match["synonym"]}
            names = [slot_name(entity, value, collector)]
        else:
            names, position = _entities(text, position, value, collector)
        slots += [Slot(len(utterance), len(utterance) + len(value), name) for name in names]
        utterance += value
    _check_brackets(outside_slots + text[position:], collector, only_rasa)
    return utterance + text[position:], slots


def _entities(text: str, position: int, value: str, collector: Collector) -> tuple[list[str], int]:
    """Reads the `{"entity": ...}`, or the list of them, that follows a value."""
    try:
        parsed, end = json.JSONDecoder().raw_decode(text, position)
    except (ValueError, RecursionError):
        parsed = None
    entities = parsed if isinstance(parsed, list) else [parsed]
    if not all(isinstance(entity, dict) for entity in entities):
        raise InputError(
            f'expected JSON such as {{"entity": "city"}} after [{value[:40]}], '
            f"got {text[position:][:40]!r}"
        )
    names = [slot_name(lowered(entity), value, collector) for entity in entities]
    return list(dict.fromkeys(names)), end


def _check_brackets(text: str, collector: Collector, only_rasa: bool) -> None:
    """Tells a slot that went wrong from brackets that belong to the text.

    A doubtful bracket is a mistake in a file that marks slots elsewhere, and text in any other.
    """
    opened = []
    for match in re.finditer(r"[][]", text):
        if match[0] == "[":
            opened.append(match.start())
        elif opened:
            opened.pop()
        elif text[match.end() :][:1] in ("(", "{") or (
            collector.has_markup and text[match.start() - 1 : match.start()].isalnum()
        ):
            raise _fault("unbalanced brackets: ] closes nothing", text, match.start())
    for place in opened:
        before_word = text[place + 1 : place + 2].isalnum() or text[place + 1 : place + 2] == "…"
        if before_word and (collector.has_markup or _NEVER_CLOSED.match(text, place)):
            raise _fault("unbalanced brackets: [ is never closed", text, place)
    if broken := _BROKEN.search(text):
        raise _fault("a slot is unclosed, empty or nested", text, broken.start())
    for typo in _MISTYPED.finditer(text) if collector.has_markup else ():
        if not (only_rasa and typo[0].startswith("[")):
            raise _fault("this looks like a mistyped slot", text, typo.start())
    if "[" in text:
        collector.note("brackets that mark no slot", KEPT_AS_TEXT)


def _fault(cause: str, text: str, place: int) -> InputError:
    return InputError(f"{cause} in {text[max(place - 20, 0) : place + 30]!r}; {_ADVICE}")
