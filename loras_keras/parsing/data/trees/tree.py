"""Parse trees and their bracketed text form."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from loras_keras.errors import InputError

INTENT = "IN:"
SLOT = "SL:"
MAX_DEPTH = 32
# `SL:city#role=from#also=place` marks words that are both a city with a role, and a place.
ROLE, ALSO = "#role=", "#also="

# An opening bracket with its label, a closing bracket, or all the words up to the next bracket.
_PIECE = re.compile(r"\[(?:[^][\\\s]+|\\[][\\\s]?)*|\]|(?=\S)(?:[^][\\]+|\\[][\\]?)+")
_ESCAPED = re.compile(r"\\([][\\\s])")
_SPECIAL_IN_WORDS = re.compile(r"[][\\]")
_SPECIAL_IN_LABEL = re.compile(r"[][\\\s]")


@dataclass(frozen=True, slots=True)
class Words:
    """A run of words in a tree. It equals `utterance[start:end]`, spaces aside."""

    text: str
    start: int = 0
    end: int = 0

    def __str__(self) -> str:
        return _SPECIAL_IN_WORDS.sub(r"\\\g<0>", " ".join(self.text.split()))


@dataclass(frozen=True, slots=True)
class Tree:
    """An intent or a slot, with all that it holds. `str(tree)` is the bracketed form.

    Attributes:
        label: The name, after `IN:` for an intent or `SL:` for a slot.
        children: The runs of words and the subtrees. Intents hold slots, and slots hold intents.
        start: Where the node begins in the utterance, in code points.
        end: Where the node ends. The code point at `end` is not part of it.

    Example:

    >>> example = lk.data.read("demo")[0]
    >>> print(example.tree)
    [IN:BOOK_GARDENER [SL:PLACE the herb bed ] [SL:DATE at dawn ] ]
    >>> [(slot.name, example.utterance[slot.start : slot.end]) for slot in example.tree.slots]
    [('PLACE', 'the herb bed'), ('DATE', 'at dawn')]
    """

    label: str
    children: tuple[Tree | Words, ...] = ()
    start: int = 0
    end: int = 0

    @property
    def name(self) -> str:
        """The label without its `IN:` or `SL:`, and without a slot's role."""
        return meanings(self.label)[0][0] if is_slot(self) else full_name(self.label)

    @property
    def role(self) -> str | None:
        """A slot's role, such as `from` or `to`, if it has one."""
        return meanings(self.label)[0][1] if is_slot(self) else None

    @property
    def slots(self) -> list[Tree]:
        """Every slot, nested ones too, in the order of the bracketed form."""
        return [node for node in subtrees(self) if is_slot(node)]

    def __str__(self) -> str:
        label = _SPECIAL_IN_LABEL.sub(r"\\\g<0>", self.label)
        return " ".join([f"[{label}", *map(str, self.children), "]"])


def is_slot(tree: Tree) -> bool:
    return tree.label.startswith(SLOT)


def full_name(label: str) -> str:
    return label[len(SLOT) :]


@lru_cache(maxsize=4096)
def meanings(label: str) -> tuple[tuple[str, str | None], ...]:
    """Returns the name and the role of each slot that a label stands for. Most have one."""
    parts = (part.partition(ROLE) for part in full_name(label).split(ALSO))
    return tuple((name, role or None) for name, _, role in parts)


def subtrees(tree: Tree) -> Iterator[Tree]:
    """Yields `tree` and every node under it, parents first."""
    yield tree
    for child in tree.children:
        if isinstance(child, Tree):
            yield from subtrees(child)


def leaves(tree: Tree) -> Iterator[Words]:
    for child in tree.children:
        if isinstance(child, Tree):
            yield from leaves(child)
        else:
            yield child


def squeeze(text: str) -> str:
    """Removes white space, which comparisons of values ignore."""
    return "".join(text.split())


def folded(utterance: str) -> str:
    """Returns an utterance without its spaces and letter case, so that duplicates are equal."""
    return squeeze(utterance).casefold()


def signature(tree: Tree, words: bool = True) -> tuple[object, ...]:
    """Returns a key that matching trees share. It ignores spaces and offsets, and maybe words."""
    parts: list[object] = []
    for child in tree.children:
        if isinstance(child, Tree):
            parts.append(signature(child, words))
        elif words and parts and isinstance(parts[-1], str):
            parts[-1] += squeeze(child.text)
        elif words:
            parts.append(squeeze(child.text))
    return (tree.label, *parts)


def enclosing(label: str, children: list[Tree | Words], position: int) -> Tree:
    """Makes the node that spans its children, or an empty one at `position`."""
    placed = [child for child in children if child.end > child.start]
    start = min((child.start for child in placed), default=position)
    end = max((child.end for child in placed), default=position)
    return Tree(label, tuple(children), start, end)


def parse_tree(text: str) -> Tree:
    """Reads the bracketed form. Offsets stay zero until the tree is aligned with an utterance."""
    pieces = _PIECE.findall(text)
    if not pieces or pieces[0][0] != "[":
        raise InputError(
            f"expected a tree such as '[IN:NAME [SL:NAME words ] ]', got {text[:40]!r}"
        )
    stack: list[tuple[str, list[Tree | Words]]] = []
    for index, piece in enumerate(pieces):
        if piece[0] not in "[]":
            words = map(_unescape, piece.split()) if "\\" in piece else piece.split()
            stack[-1][1].append(Words(" ".join(words)))
            continue
        if piece != "]":
            stack.append((_label(piece, len(stack)), []))
            continue
        label, children = stack.pop()
        if stack:
            stack[-1][1].append(Tree(label, tuple(children)))
        elif index + 1 < len(pieces):
            raise InputError(f"{pieces[index + 1][:40]!r} follows the tree's closing bracket")
        else:
            return Tree(label, tuple(children))
    raise InputError(f"unbalanced brackets: {stack[-1][0]} is never closed")


def _unescape(piece: str) -> str:
    return _ESCAPED.sub(r"\1", piece) if "\\" in piece else piece


@lru_cache(maxsize=4096)  # also lets the rows share their labels in memory
def _label(piece: str, depth: int) -> str:
    if depth >= MAX_DEPTH:
        raise InputError(f"the tree is nested more than {MAX_DEPTH} levels deep")
    kind = SLOT if depth % 2 else INTENT
    name = _unescape(piece[1 + len(kind) :])
    if piece[1 : 1 + len(kind)].upper() != kind or not name:
        raise InputError(
            f"expected '[{kind}NAME', got {piece[:40]!r} (intents hold slots, slots hold "
            "intents, and a bracket in the text is written \\[)"
        )
    return kind + name
