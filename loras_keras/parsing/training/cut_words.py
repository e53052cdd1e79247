"""Lets a row train although one of its slots starts or ends where the tokenizer cannot cut."""

import logging
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from loras_keras.parsing.data.collector import brief, listing
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.trees.tree import Tree, Words, leaves
from loras_keras.parsing.tokenizers.rows import Row
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer

logger = logging.getLogger(__name__)


def spaced_at_slot_edges(examples: Sequence[Example], tokenizer: Tokenizer) -> list[Example]:
    """Puts a space wherever a slot cuts one of the tokenizer's units, and reports those rows."""
    spaced, reported = list(examples), {}
    for index, row in enumerate(tokenizer.rows([example.utterance for example in examples])):
        example = examples[index]
        edges = {edge for words in leaves(example.tree) for edge in (words.start, words.end)}
        if cuts := sorted(e for e in edges if ((row.starts < e) & (e < row.ends)).any()):
            text = example.utterance
            parts = [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
            tree = _moved(example.tree, partial(_shifted, cuts))
            spaced[index] = replace(example, utterance=" ".join(parts), tree=tree)
            reported[index] = f"{example.origin or 'the row'}: {brief('|'.join(parts), 100)}"
    for index, row in zip(
        reported, tokenizer.rows([spaced[i].utterance for i in reported]), strict=True
    ):
        spaced[index] = replace(
            spaced[index], tree=_moved(spaced[index].tree, partial(_trimmed, row))
        )
    if reported:
        title = (
            "A slot starts or ends inside a word, at the | in these rows. They train as if a space "
            "stood there, and the parser will not cut such words. Check the rows, or see the "
            "setting slot_edges:"
        )
        logger.warning("%s", listing(title, [*reported.values()]))
    return spaced


def _shifted(cuts: Sequence[int], start: int, end: int) -> tuple[int, int]:
    start += bisect_right(cuts, start)
    return start, max(start, end + bisect_left(cuts, end))


def _trimmed(row: Row, start: int, end: int) -> tuple[int, int]:
    """Characters that the tokenizer drops join a neighbouring unit, even across a space."""
    inside = (start <= row.starts) & (row.ends <= end)
    return (int(row.starts[inside][0]), int(row.ends[inside][-1])) if inside.any() else (start, end)


def _moved(tree: Tree, move: Callable[[int, int], tuple[int, int]]) -> Tree:
    children = (
        _moved(child, move)
        if isinstance(child, Tree)
        else Words(child.text, *move(child.start, child.end))
        for child in tree.children
    )
    return Tree(tree.label, tuple(children), *move(tree.start, tree.end))
