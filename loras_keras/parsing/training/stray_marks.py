"""Gives rows the punctuation and emoji that people type, and that training rows often lack."""

import random
import re
from dataclasses import replace

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.trees.canonical import in_form
from loras_keras.parsing.data.trees.tree import Tree, Words, leaves

_FINAL = ("", "", ".", ".", ".", "?", "?", "!", "!!", "...", "。", "🙂", " 👍", " :)")
_INNER = (",", ",", ",", ".", " -", "🙂")
_SHARE_INNER = 0.3
_ENDINGS = ".?!。？！ "
_GAP = re.compile(r"(?<=\w)(?= \S)")


def with_stray_mark(row: Example, generator: random.Random) -> Example:
    """Changes the mark that ends the row, or puts one after a word. No value changes.

    The tree keeps only the words of its values.
    """
    (row,) = in_form([row], "decoupled")
    text, values = row.utterance, list(leaves(row.tree))
    places = (gap.start() for gap in _GAP.finditer(text))
    gaps = [place for place in places if not any(v.start < place < v.end for v in values)]
    if gaps and generator.random() < _SHARE_INNER:
        place, mark = generator.choice(gaps), generator.choice(_INNER)
        tree = _shifted(row.tree, place, len(mark))
        return replace(row, utterance=text[:place] + mark + text[place:], tree=tree)
    end = max([len(text.rstrip(_ENDINGS)) or len(text), *(slot.end for slot in row.tree.slots)])
    return replace(row, utterance=text[:end] + generator.choice(_FINAL))


def _shifted(tree: Tree, place: int, size: int) -> Tree:
    def edges(node: Tree | Words) -> tuple[int, int]:
        return node.start + size * (node.start >= place), node.end + size * (node.end > place)

    children = (
        Words(child.text, *edges(child))
        if isinstance(child, Words)
        else _shifted(child, place, size)
        for child in tree.children
    )
    return Tree(tree.label, tuple(children), *edges(tree))
