"""Tells from the words around a day whether the speaker means one in the past."""

import enum
import functools
import re

from loras_keras.parsing.values.context import Context
from loras_keras.parsing.values.languages.table import TenseMarkers

_REACH = 300  # characters on each side of the value
_FEWEST_WORDS = 3  # with fewer, as in `On Friday, I was hit`, a clause has no verb of its own
_PUNCTUATION = r"[.!?;,]+(?:\s|$)|[。！？；，、\n]"


class Tense(enum.Enum):
    PAST = enum.auto()
    FUTURE = enum.auto()
    PRESENT = enum.auto()  # or no verb at all
    UNCLEAR = enum.auto()  # something is in the past, which may or may not be the day


def tense_of(value: str, context: Context) -> Tense:
    """Goes by the verb that governs the value: the nearest before it, in its own clause."""
    markers = context.table.tense
    if not markers or not (context.before or context.after):
        return Tense.PRESENT
    before, after = (
        text.lower().replace("’", "'")
        for text in (context.before[-_REACH:], context.after[:_REACH])
    )
    ends = _compiled(markers)["clause_end"]
    own = ends.split(before)[-1], ends.split(after)[0]
    tense = _of_clause(markers, *own)
    if tense is None:
        tense = _of_clause(markers, before, after) or Tense.PRESENT
        if tense is Tense.PAST and len(" ".join(own).split()) >= _FEWEST_WORDS:
            tense = Tense.UNCLEAR
        own = before, after
    may_be_ahead = _may_be_ahead(markers, own[0], value.lower(), own[1])
    return Tense.UNCLEAR if tense is Tense.PAST and may_be_ahead else tense


def _may_be_ahead(markers: TenseMarkers, before: str, value: str, after: str) -> bool:
    """What was planned, or moved `to Friday`, can still be to come."""
    patterns = _compiled(markers)
    first_word = value.partition(" ")[0]  # a value may include its preposition
    has_target = any(map(patterns["target"].search, (before.rstrip(), first_word)))
    return has_target or bool(patterns["plan"].search(f"{before} … {after}"))


def _of_clause(markers: TenseMarkers, before: str, after: str) -> Tense | None:
    verbs = _compiled(markers)["verbs"]
    found = [(match.start(), match.lastgroup) for match in verbs.finditer(f"{before} … {after}")]
    earlier = [name for place, name in found if place < len(before) and name != "neutral"]
    later = [name for place, name in found if place >= len(before) and name != "neutral"]
    nearest_first = later + earlier[::-1] if markers.is_verb_last else earlier[::-1] + later
    if not nearest_first:
        return None
    nearest = nearest_first[0]
    if nearest == "participle":  # `I want it shipped on Friday`
        # In `a flight to Rome on Friday with dinner served`, it comes too late to be the verb.
        is_late = not (earlier or markers.is_verb_last) and len(before.split()) >= _FEWEST_WORDS
        is_wish = {"present", "future"} & {*earlier, *later}
        return Tense.UNCLEAR if is_late or is_wish else Tense.PAST
    if nearest == "past" and "future" in earlier:  # `remind me of what I began on Friday`
        return Tense.UNCLEAR
    if nearest == "present" and {"past", "participle"} & {*earlier, *later}:
        return Tense.UNCLEAR
    return Tense[str(nearest).upper()]


@functools.cache
def _compiled(markers: TenseMarkers) -> dict[str, re.Pattern[str]]:
    def any_of(patterns: str) -> str:
        """Patterns are separated by spaces, and `_` stands for a space within one."""
        choices = "|".join(patterns.split()).replace("_", r"\s+") or "(?!)"
        return f"(?:{choices})" if not markers.has_spaces else rf"(?<!\w)(?:{choices})(?!\w)"

    names = "future", "present", "neutral", "past", "participle", "unclear"
    verbs = (f"(?P<{name}>{any_of(getattr(markers, name))})" for name in names)
    return {
        "verbs": re.compile("|".join(verbs)),
        "clause_end": re.compile(f"{_PUNCTUATION}|{any_of(markers.conjunctions)}"),
        "plan": re.compile(any_of(markers.plans)),
        "target": re.compile(f"{any_of(markers.targets)}$"),
    }
