"""Turns BIO tags and offsets into slots, and slots into a tree."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

from loras_keras.errors import InputError
from loras_keras.parsing.data.trees.tree import INTENT, SLOT, Tree, Words, enclosing, squeeze

_OFFSETS = re.compile(r"\s*([0-9]{1,9}):([0-9]{1,9}):(.+?)\s*")
_TAG = re.compile(r"""(?<![\w-])(?:O\b|([BI])-([^]\s"',;|]+))""", re.IGNORECASE)


class SlotSpan(NamedTuple):
    """The slot `name`, whose value is `utterance[start:end]`."""

    start: int
    end: int
    name: str
    height: int = 0  # of two spans on the same words, the higher holds the other


@dataclass
class TagScheme:
    """How a file's tags begin a slot. IOB1 uses `I-`, and `B-` only between two of one name."""

    text: str = ""  # the file's, or only its tags

    @cached_property
    def is_iob1(self) -> bool:
        tags = chain([("", "")], (match.groups("") for match in _TAG.finditer(self.text)))
        pairs = pairwise(tags)
        return all(kind.upper() != "B" or name == before for (_, before), (kind, name) in pairs)


def flat_tree(utterance: str, intent: str, slots: Sequence[SlotSpan]) -> Tree:
    """Makes the tree of an intent whose slots follow each other. Other words are left out."""
    children: list[Tree | Words] = [
        Tree(SLOT + name, words_at(utterance, start, end), start, end)
        for start, end, name, _ in (trimmed(utterance, slot) for slot in slots)
    ]
    return enclosing(INTENT + intent, children, 0)


def words_at(utterance: str, start: int, end: int) -> tuple[Words, ...]:
    """Returns the run of words in a span, or nothing if it holds only spaces."""
    value = utterance[start:end]
    if not (words := value.split()):
        return ()
    return (Words(" ".join(words), end - len(value.lstrip()), start + len(value.rstrip())),)


def trimmed(utterance: str, slot: SlotSpan) -> SlotSpan:
    """Checks a slot's place, and takes the spaces at its edges out of it."""
    start, end, name, height = slot
    check_span(utterance, start, end)
    value = utterance[start:end]
    if not value.strip():
        raise InputError(f"the span [{start}, {end}] of {name} holds no text")
    return SlotSpan(end - len(value.lstrip()), start + len(value.rstrip()), name, height)


def check_span(utterance: str, start: int, end: int) -> None:
    if not 0 <= start <= end <= len(utterance):
        size = f"{len(utterance)} characters"
        raise InputError(f"the span [{start}, {end}] does not lie in the utterance's {size}")


def respaced(slots: Sequence[SlotSpan], source: str, target: str) -> list[SlotSpan] | None:
    """Moves slots from `source` to `target`, if those differ only in their spaces."""
    if source == target:
        return list(slots)
    if squeeze(source) != squeeze(target):
        return None
    places = [[match.start() for match in re.finditer(r"\S", text)] for text in (source, target)]
    moved = dict(zip(*places, strict=True))
    trimmed_slots = (trimmed(source, slot) for slot in slots)
    return [s._replace(start=moved[s.start], end=moved[s.end - 1] + 1) for s in trimmed_slots]


def tagged(words: Sequence[str], tags: Sequence[str], scheme: TagScheme) -> list[SlotSpan]:
    """Returns the slots that BIO tags mark, as places in `" ".join(words)`."""
    if len(words) != len(tags):
        raise InputError(f"{len(tags)} tags for the {len(words)} words")
    slots: list[SlotSpan] = []
    open_slot, start = None, 0
    for word, tag in zip(words, tags, strict=True):
        kind, name, end = tag[:2].upper(), tag[2:], start + len(word)
        if kind != "O" and (kind not in ("B-", "I-", "S-", "E-", "U-", "L-") or not name):
            raise InputError(f"expected the tag O, B-name or I-name, got {tag[:40]!r}")
        if kind in ("B-", "S-", "U-") or (kind == "I-" and name != open_slot and scheme.is_iob1):
            slots.append(SlotSpan(start, end, name))
        elif name == open_slot:
            slots[-1] = slots[-1]._replace(end=end)
        elif kind != "O":
            raise InputError(f"{tag} at {word!r} continues no slot; begin it with B-{name}")
        open_slot = name if kind in ("B-", "I-") else None
        start = end + 1
    return slots


def tagged_text(
    utterance: str, tags: Sequence[str], scheme: TagScheme, words: list[str] | None = None
) -> list[SlotSpan]:
    """Returns the slots that BIO tags mark in an utterance, however it spaces its words."""
    words = words or utterance.split()
    slots = respaced(tagged(words, tags, scheme), " ".join(words), utterance)
    if slots is None:
        raise InputError(f"the tokens {' '.join(words)!r:.80} do not spell the utterance")
    return slots


def listed_offsets(text: str) -> list[SlotSpan]:
    """Reads `5:13:contact,18:25:contact`."""
    slots = []
    for item in text.split(",") if text.strip() else ():
        if not (match := _OFFSETS.fullmatch(item)):
            raise InputError(f"expected a slot as START:END:NAME, got {item[:40]!r}")
        slots.append(SlotSpan(int(match[1]), int(match[2]), match[3].removeprefix(SLOT)))
    return slots
