"""Lets a row train although one of its slots starts or ends where the tokenizer cannot cut."""

import logging
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from loras_keras.parsing.data.collector import brief, listing
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.trees.tree import Tree, Words, leaves
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer

logger = logging.getLogger(__name__)


def spaced_at_slot_edges(examples: Sequence[Example], tokenizer: Tokenizer) -> list[Example]:
    """Puts a space wherever a slot cuts one of the tokenizer's units, and reports those rows."""
    spaced, reported = list(examples), []
    for index, row in enumerate(tokenizer.rows([example.utterance for example in examples])):
        example = examples[index]
        edges = {edge for words in leaves(example.tree) for edge in (words.start, words.end)}
        if cuts := sorted(e for e in edges if ((row.starts < e) & (e < row.ends)).any()):
            text = example.utterance
            parts = [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
            tree = _shifted(example.tree, cuts)
            spaced[index] = replace(example, utterance=" ".join(parts), tree=tree)
            reported.append(f"{example.origin or 'the row'}: {brief('|'.join(parts), 100)}")
    if reported:
        title = (
            "A slot starts or ends inside a word, at the | in these rows. They train as if a space "
            "stood there, and the parser will not cut such words. Check the rows, or see the "
            "setting slot_edges:"
        )
        logger.warning("%s", listing(title, reported))
    return spaced


def _shifted(tree: Tree, cuts: Sequence[int]) -> Tree:
    def span(node: Tree | Words) -> tuple[int, int]:
        start = node.start + bisect_right(cuts, node.start)
        return start, max(start, node.end + bisect_left(cuts, node.end))

    children = (
        _shifted(child, cuts) if isinstance(child, Tree) else Words(child.text, *span(child))
        for child in tree.children
    )
    return Tree(tree.label, tuple(children), *span(tree))
