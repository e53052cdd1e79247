"""Trees as a root intent and a set of labelled spans.

The labels on the same words form one chain, from the outermost in, such as `SL:TODO` over
`IN:GET_TODO`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from loras_keras.parsing.data.limits import MAX_TOKENS
from loras_keras.parsing.data.trees.tree import (
    SLOT,
    Tree,
    Words,
    is_slot,
    leaves,
    squeeze,
    subtrees,
)
from loras_keras.parsing.grammars.grammar import UNSEEN
from loras_keras.parsing.tokenizers.rows import Row

Chain = tuple[str, ...]


class Span(NamedTuple):
    """A chain on `utterance[start:end]`, and whether there are narrower spans inside it."""

    start: int
    end: int
    chain: Chain
    holds_spans: bool


@dataclass(frozen=True)
class SpanRules:
    """What the training trees say of spans.

    Attributes:
        roots: The intents that were a root.
        chains: The chains that occurred.
        holding_slots: The slots that held an intent on only a part of their words.
        root_words: Whether a root holds the words outside its slots.
    """

    roots: tuple[str, ...] = ()
    chains: tuple[Chain, ...] = ()
    holding_slots: tuple[str, ...] = ()
    root_words: bool = False

    @classmethod
    def learn(cls, trees: Sequence[Tree]) -> Self:
        spans = [span for tree in trees for span in spans_of(tree)]
        holding = {span.chain[-1] for span in spans if span.holds_spans}
        return cls(
            roots=tuple(sorted({tree.label for tree in trees})),
            chains=tuple(sorted({span.chain for span in spans})),
            holding_slots=tuple(sorted(label for label in holding if label.startswith(SLOT))),
            root_words=any(isinstance(child, Words) for tree in trees for child in tree.children),
        )

    @cached_property
    def index(self) -> dict[Chain, int]:
        return {chain: i for i, chain in enumerate(self.chains)}

    def joined(self, other: Self) -> Self:
        return type(self)(
            roots=tuple(sorted({*self.roots, *other.roots})),
            chains=tuple(sorted({*self.chains, *other.chains})),
            holding_slots=tuple(sorted({*self.holding_slots, *other.holding_slots})),
            root_words=self.root_words or other.root_words,
        )


def spans_of(tree: Tree) -> Iterator[Span]:
    """Yields the spans under the root, each before those that it holds."""
    for node in _nodes(tree):
        chain = [node.label]
        while len(inner := _nodes(node)) == 1 and _place(inner[0]) == _place(node):
            node = inner[0]
            chain.append(node.label)
        yield Span(node.start, node.end, tuple(chain), bool(inner))
        yield from spans_of(node)


def why_no_spans(tree: Tree, utterance: str, root_words: bool, inner_words: bool) -> str | None:
    """Says why a tree is not the one that its spans would give. See `SpanWriter`."""
    nested = [node for child in _nodes(tree) for node in subtrees(child)]
    if any(node.start == node.end and not is_slot(node) for node in nested):
        return "an intent in a slot has no words"
    if any(a.end > b.start for node in (tree, *nested) for a, b in pairwise(_nodes(node))):
        return "the slots are not in the utterance's order"
    slots = _nodes(tree) if inner_words else [s for s in tree.slots if not _nodes(s)]
    runs = [utterance] if root_words else [utterance[s.start : s.end] for s in slots]
    if squeeze("".join(runs)) != squeeze("".join(words.text for words in leaves(tree))):
        return "this tree lacks words of a kind that other trees keep"
    return None


def words_of(row: Row) -> np.ndarray:
    """Returns the word of each token, from 0, or −1 for a token of none."""
    begins = (row.starts >= 0) & (row.starts != np.roll(row.starts, 1))
    return np.where(row.starts >= 0, np.cumsum(begins) - 1, -1).astype(np.int32)


def word_spans(tree: Tree, row: Row, rules: SpanRules) -> list[tuple[int, int, int]]:
    """Returns the first word, the width and the chain of each span.

    Of two spans that differ only by characters that the tokenizer drops, the outer one counts.
    """
    words, chains = words_of(row), dict[tuple[int, int], int]()
    for start, end, chain, _ in spans_of(tree):
        if inside := words[(row.ends > start) & (row.starts < end)].tolist():
            place = inside[0], inside[-1] + 1 - inside[0]
            chains.setdefault(place, rules.index.get(chain, UNSEEN))
    return [(*place, chain) for place, chain in chains.items()]


def numbered(start: Any, width: Any, chain: Any) -> Any:
    """Returns one number for a span, or for each of a tensor of them."""
    return (chain * MAX_TOKENS + start) * MAX_TOKENS + width - 1


def _nodes(tree: Tree) -> list[Tree]:
    return [child for child in tree.children if isinstance(child, Tree)]


def _place(tree: Tree) -> tuple[int, int]:
    return tree.start, tree.end
