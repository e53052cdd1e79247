"""What a tagger and the span parser should choose for a tree, and whether they did."""

from collections.abc import Sequence

import numpy as np

from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.grammars.grammar import UNSEEN
from loras_keras.parsing.grammars.top import TopGrammar
from loras_keras.parsing.grammars.top_spans import numbered, word_spans
from loras_keras.parsing.tokenizers.rows import Row

NO_TAG = -1  # of a token that does not begin a word


def tags_of(tree: Tree, row: Row, grammar: TopGrammar) -> np.ndarray:
    """Returns the tag of each token."""
    tags = np.zeros(len(row.ids), np.int32)
    for slot in tree.slots:
        inside = (row.ends > slot.start) & (row.starts < slot.end)
        begins = 1 + 2 * (grammar.index.get(slot.label, 0) - grammar.first_slot)
        tags[inside] = begins + (row.starts[inside] > slot.start) if begins > 0 else UNSEEN
    return np.where((row.starts >= 0) & (row.starts != np.roll(row.starts, 1)), tags, NO_TAG)


def judge_tags(choices: Sequence[int], tree: Tree, row: Row, grammar: TopGrammar) -> list[bool]:
    """Judges the intent, and then each word's tag."""
    tags = tags_of(tree, row, grammar)
    expected = [grammar.index.get(tree.label, UNSEEN) - 1, *tags[tags != NO_TAG].tolist()]
    return [choice == right for choice, right in zip(choices, expected, strict=False)]


def judge_spans(choices: Sequence[int], tree: Tree, row: Row, grammar: TopGrammar) -> list[bool]:
    """Judges the intent, and then each span that was found."""
    spans = {numbered(*span) for span in word_spans(tree, row, grammar.spans)}
    intent = grammar.index.get(tree.label, UNSEEN) - 1
    return [choice in spans if step else choice == intent for step, choice in enumerate(choices)]
