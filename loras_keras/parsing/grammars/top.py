"""The grammar of intents and slots, in the bracketed notation of the TOP data set."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.limits import is_inside_word
from loras_keras.parsing.data.trees.tree import (
    INTENT,
    Tree,
    Words,
    is_slot,
    leaves,
    squeeze,
    subtrees,
)
from loras_keras.parsing.grammars.grammar import (
    CLOSE,
    Grammar,
)
from loras_keras.parsing.grammars.top_actions import slot_steps, to_actions, to_tree
from loras_keras.parsing.grammars.top_spans import SpanRules
from loras_keras.parsing.tokenizers.rows import Row


@dataclass(frozen=True)
class TopGrammar(Grammar):
    """Trees of intents and slots, shaped like those of the training rows.

    Attributes:
        symbols: The closing bracket, the intents, then the slots.
        max_depth: The deepest nesting.
        loose_words: Whether an intent may hold words outside its slots.
        ordered: Whether trees follow the order of the utterance.
        complete: Whether trees hold every word of the utterance, and every node some word.
        intent_slots: The pairs of an intent and a slot that it may hold. If empty, any may.
        nestings: The pairs of a label and one that stood directly inside it.
        strict: Whether to distrust the slots that no training row gives an example of. Models of
            formats 1 to 3 do not.
        adjacent_slots: The slots that follow themselves in some row, with no word between.
        spans: The rules of a network that writes trees as spans.
    """

    tree_class = Tree
    decoding_class = f"{__package__}.top_decoding:TopDecoding"

    symbols: tuple[str, ...]
    max_depth: int
    loose_words: bool
    ordered: bool
    complete: bool
    intent_slots: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    nestings: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    strict: bool = field(default=False, repr=False)
    adjacent_slots: tuple[str, ...] = field(default=(), repr=False)
    spans: SpanRules = field(default=SpanRules(), repr=False)

    @classmethod
    def learn(cls, examples: Sequence[Example]) -> TopGrammar:
        nodes = [node for example in examples for node in subtrees(example.tree)]
        loose_words = any(
            isinstance(child, Words)
            for node in nodes
            if not is_slot(node)
            for child in node.children
        )
        ordered = all(a.end <= b.start for row in examples for a, b in pairwise(leaves(row.tree)))
        covered = all(
            squeeze(row.utterance) == "".join(squeeze(leaf.text) for leaf in leaves(row.tree))
            for row in examples
        )
        pairs = {(row.tree.label, slot.label) for row in examples for slot in row.tree.slots}
        nestings = {(a.label, b.label) for a in nodes for b in a.children if isinstance(b, Tree)}
        return cls(
            symbols=("]", *sorted({node.label for node in nodes})),
            max_depth=max(_depth(example.tree) for example in examples),
            loose_words=loose_words,
            ordered=ordered,
            complete=loose_words and ordered and covered and all(node.children for node in nodes),
            intent_slots=tuple(sorted(pairs)),
            nestings=tuple(sorted(nestings)),
            strict=True,
            adjacent_slots=tuple(sorted({label for row in examples for label in _adjacent(row)})),
            spans=SpanRules.learn([row.tree for row in examples]),
        )

    def joined(self, other: TopGrammar) -> TopGrammar:
        known = all(each.intent_slots or not each.has_slots for each in (self, other))
        return TopGrammar(
            symbols=("]", *sorted({*self.symbols[1:], *other.symbols[1:]})),
            max_depth=max(self.max_depth, other.max_depth),
            loose_words=self.loose_words or other.loose_words,
            ordered=self.ordered and other.ordered,
            complete=self.complete and other.complete,
            intent_slots=tuple(sorted({*self.intent_slots, *other.intent_slots})) * known,
            nestings=tuple(sorted({*(self.nestings or self.intent_slots), *other.nestings})),
            strict=known,
            adjacent_slots=tuple(sorted({*self.adjacent_slots, *other.adjacent_slots})),
            spans=self.spans.joined(other.spans) if self.spans.roots else self.spans,
        )

    @cached_property
    def intents(self) -> list[str]:
        return [Tree(label).name for label in self.symbols[1 : self.first_slot]]

    @property
    def root_intents(self) -> list[str]:
        return [Tree(label).name for label in self.spans.roots] or self.intents

    @cached_property
    def usual_slots(self) -> np.ndarray:
        """Says for each intent and each symbol whether some row had that slot under that intent."""
        usual = np.full((self.first_slot, len(self.symbols)), not self.intent_slots)
        usual[:, : self.first_slot] = True
        for intent, slot in self.intent_slots:
            usual[self.index[intent], self.index[slot]] = True
        return usual[1:]

    @cached_property
    def doubtful_nestings(self) -> np.ndarray | None:
        if not self.strict:
            return None
        doubtful = np.full([len(self.symbols)] * 2, True)
        doubtful[CLOSE] = doubtful[:, CLOSE] = False
        for outer, inner in self.nestings:
            doubtful[self.index[outer], self.index[inner]] = False
        return doubtful

    @cached_property
    def slotless_intents(self) -> list[str]:
        if not self.strict or (self.root_words and not self.complete):
            return []
        with_slots = {Tree(intent).name for intent, _ in self.intent_slots}
        return [intent for intent in self.intents if intent not in with_slots]

    @property
    def root_words(self) -> bool:
        """Whether a root holds words. In formats 1 to 3 it does if any intent does."""
        return self.spans.root_words if self.spans.roots else self.loose_words

    @cached_property
    def first_slot(self) -> int:
        return 1 + sum(symbol.startswith(INTENT) for symbol in self.symbols)

    def actions(self, tree: Tree, row: Row, tokenizer: Any) -> list[int]:
        return to_actions(tree, row, self.index)

    def tree(self, actions: Sequence[int], utterance: str, row: Row, tokenizer: Any) -> Tree:
        return to_tree(actions, utterance, row, self.symbols)

    def slot_steps(self, actions: Sequence[int]) -> list[slice]:
        return slot_steps(actions, len(self.symbols))


def _depth(tree: Tree) -> int:
    return 1 + max((_depth(child) for child in tree.children if isinstance(child, Tree)), default=0)


def _adjacent(row: Example) -> Iterator[str]:
    """Two slots inside one word are a typo, and do not count."""
    for first, second in pairwise(row.tree.slots):
        touch = first.end <= second.start and not row.utterance[first.end : second.start].strip()
        if touch and first.label == second.label and not is_inside_word(row.utterance, first.end):
            yield first.label
