"""Finds where the words of a tree stand in its utterance."""

from bisect import bisect_left
from collections.abc import Sequence

from loras_keras.errors import InputError
from loras_keras.parsing.data.trees.spans import check_span
from loras_keras.parsing.data.trees.tree import Tree, Words, enclosing, is_slot, leaves, squeeze

Span = tuple[int, int]


def align(tree: Tree, utterance: str, spans: Sequence[Span | None] | None = None) -> Tree:
    """Returns `tree` with offsets into `utterance`.

    `spans` places the slots, in the tree's order. Without a span, a value goes to its first
    free occurrence after the value before it; whole words win over parts of words.
    """
    if spans is not None:
        if len(spans) != len(tree.slots):
            raise InputError(f"the tree has {len(tree.slots)} slots but {len(spans)} spans")
        for span in filter(None, spans):
            check_span(utterance, *span)
    elif match := _in_order(tree, utterance, 0):
        placed, end = match
        if not utterance[end:].strip():
            return placed
    return _Aligner(tree, utterance, spans).place(tree, (0, len(utterance)))


def _in_order(node: Tree, utterance: str, cursor: int) -> tuple[Tree, int] | None:
    """Quickly aligns a tree that holds every word, as TOP's do, and returns where it ends too."""
    children: list[Tree | Words] = []
    start = None
    for child in node.children:
        if isinstance(child, Tree):
            if not (match := _in_order(child, utterance, cursor)):
                return None
            child, cursor = match
        else:
            starts = []
            for word in [child.text] if child.text in utterance else child.text.split():
                position = utterance.find(word, cursor)
                if position < 0 or utterance[cursor:position].strip() or word != word.strip():
                    return None
                starts.append(position)
                cursor = position + len(word)
            child = Words(child.text, starts[0], cursor)
        if start is None and child.start < child.end:
            start = child.start
        children.append(child)
    return Tree(node.label, tuple(children), cursor if start is None else start, cursor), cursor


class _Aligner:
    """Matches in the utterance with its spaces removed, since trees may space words otherwise."""

    def __init__(self, tree: Tree, utterance: str, spans: Sequence[Span | None] | None) -> None:
        self.utterance = utterance
        self.offsets = [i for i, character in enumerate(utterance) if not character.isspace()]
        self.squeezed = squeeze(utterance)
        self.complete = self.squeezed == _letters(tree)
        self.spans = None if spans is None else iter(spans)
        self.taken = bytearray(len(self.squeezed))
        self.cursor = 0
        # Words outside slots must not take a place that a later slot was given.
        self.reserved = bytearray(len(self.squeezed))
        for slot, span in zip(tree.slots, spans, strict=True) if spans else ():
            if span and _is_plain_slot(slot):
                low, high = self._squeezed_range(span)
                self.reserved[low:high] = b"\1" * (high - low)

    def place(self, node: Tree, within: Span, is_complete: bool = False) -> Tree:
        """In a slot that `is_complete`, each run of words comes right after the one before it."""
        span = next(self.spans) if self.spans and is_slot(node) else None
        if span and span[0] < span[1] and (span[0] < within[0] or within[1] < span[1]):
            raise InputError(f"the span {list(span)} of {node.label} is outside its parent's")
        if span and not _is_plain_slot(node):
            is_complete = squeeze(self.utterance[slice(*span)]) == _letters(node)
        children: list[Tree | Words] = []
        for child in node.children:
            if isinstance(child, Tree):
                children.append(self.place(child, span or within, is_complete))
            elif span and _is_plain_slot(node):
                children.append(self._take(child, self._check(child, node.label, span)))
            else:
                children.append(self._take(child, self._search(child, span or within, is_complete)))
        if span and not _is_plain_slot(node):
            return Tree(node.label, tuple(children), *span)
        position = self.offsets[self.cursor - 1] + 1 if self.cursor else 0
        return enclosing(node.label, children, position)

    def _squeezed_range(self, span: Span) -> Span:
        return bisect_left(self.offsets, span[0]), bisect_left(self.offsets, span[1])

    def _check(self, words: Words, label: str, span: Span) -> int:
        low, high = self._squeezed_range(span)
        if self.squeezed[low:high] != squeeze(words.text):
            raise InputError(
                f"the span {list(span)} of {label} holds {self.utterance[slice(*span)]!r}, "
                f"but the tree has {words.text!r}"
            )
        if any(self.taken[low:high]):
            raise InputError(f"the span {list(span)} of {label} overlaps another")
        return low

    def _search(self, words: Words, within: Span, is_complete: bool) -> int:
        value = squeeze(words.text)
        if self.complete and self.spans is None:
            return self.cursor
        low, high = self._squeezed_range(within)
        partial_matches = []
        for start in (max(low, self.cursor), low):  # most values come after the cursor
            while (start := self.squeezed.find(value, start, high)) >= 0:
                end = start + len(value)
                if not any(self.taken[start:end]) and not any(self.reserved[start:end]):
                    cuts_word = self._inside_word(start) or self._inside_word(end)
                    if self.complete or is_complete or not cuts_word:
                        return start
                    partial_matches.append((start < self.cursor, start))
                start += 1
        if not partial_matches:
            again = " again; `spans` can place them" if value in self.squeezed else ""
            raise InputError(f"the tree's words {words.text!r} are not in the utterance{again}")
        return min(partial_matches)[-1]

    def _inside_word(self, index: int) -> bool:
        return (
            0 < index < len(self.squeezed)
            and self.offsets[index] == self.offsets[index - 1] + 1
            and self.squeezed[index - 1 : index + 1].isalnum()
        )

    def _take(self, words: Words, low: int) -> Words:
        self.cursor = low + len(squeeze(words.text))
        self.taken[low : self.cursor] = b"\1" * (self.cursor - low)
        return Words(words.text, self.offsets[low], self.offsets[self.cursor - 1] + 1)


def _letters(node: Tree) -> str:
    return "".join(squeeze(leaf.text) for leaf in leaves(node))


def _is_plain_slot(node: Tree) -> bool:
    return is_slot(node) and all(isinstance(child, Words) for child in node.children)
