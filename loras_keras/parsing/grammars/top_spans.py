"""Trees as a root intent and a set of labelled spans, and such spans as a decoder's actions.

The labels on the same words form one chain, from the outermost in, such as `SL:TODO` over
`IN:GET_TODO`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.data.trees.tree import (
    MAX_DEPTH,
    SLOT,
    Tree,
    Words,
    is_slot,
    leaves,
    squeeze,
    subtrees,
)
from loras_keras.parsing.grammars.grammar import CLOSE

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


class FoundSpans(NamedTuple):
    """Each row's spans, which do not cross. All are (B, M), and those of width 0 fill a row."""

    starts: Tensor  # in words
    widths: Tensor
    chains: Tensor  # the index of each among the rules' chains
    log_probabilities: Tensor


@dataclass(frozen=True)
class SpanWriter:
    """Writes spans as trees that keep the words which the training trees keep.

    Attributes:
        rules: With `root_words`, a tree keeps all words.
        symbols: The grammar's.
        inner_words: Whether a tree keeps all words of a slot that holds others, or only theirs.
    """

    rules: SpanRules
    symbols: tuple[str, ...]
    inner_words: bool

    def fault(self, tree: Tree, utterance: str) -> str | None:
        """Says why a tree is not the one that its spans would give."""
        nested = [node for child in _nodes(tree) for node in subtrees(child)]
        if any(node.start == node.end and not is_slot(node) for node in nested):
            return "an intent in a slot has no words"
        if any(a.end > b.start for node in (tree, *nested) for a, b in pairwise(_nodes(node))):
            return "the slots are not in the utterance's order"
        slots = _nodes(tree) if self.inner_words else [s for s in tree.slots if not _nodes(s)]
        runs = [utterance] if self.rules.root_words else [utterance[s.start : s.end] for s in slots]
        if squeeze("".join(runs)) != squeeze("".join(words.text for words in leaves(tree))):
            return "this tree lacks words of a kind that other trees keep"
        return None

    def actions(self, spans: FoundSpans, words: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the actions between the root's brackets (B, T), padded with −1, and their scores.

        A span's log-probability goes to the action that opens the last label of its chain. A span
        that lies deeper than a tree may be is left out.

        Args:
            spans: The spans of each row.
            words: The word of each token (B, S), from 0, or −1 for a token of none.
        """
        chains, longest = self.rules.chains, max(map(len, self.rules.chains))
        table = [[*map(self.symbols.index, c), *[-1] * (longest - len(c))] for c in chains]
        labels, sizes = (tf.gather(x, spans.chains) for x in (table, [*map(len, chains)]))
        starts, ends, is_span = spans.starts, spans.starts + spans.widths, spans.widths > 0
        is_within = (starts[:, None] <= starts[..., None]) & (ends[..., None] <= ends[:, None])
        is_span &= tf.reduce_sum(tf.where(is_within, sizes[:, None], 0), 2) < MAX_DEPTH
        is_label, level = is_span[..., None] & (labels >= 0), tf.range(longest)

        keeps_words = is_span
        if not self.inner_words:
            holds = tf.reduce_sum(tf.cast(is_within & is_span[..., None], tf.int32), 1) > 1
            keeps_words &= ~holds & tf.gather(
                [c[-1].startswith(SLOT) for c in chains], spans.chains
            )
        covers = (starts[:, None] <= words[..., None]) & (words[..., None] < ends[:, None])
        copies = tf.reduce_any(covers & keeps_words[:, None], 2) | self.rules.root_words

        def joined(opens: Tensor, closes: Tensor, of_tokens: Tensor) -> Tensor:
            flat = [tf.reshape(x, [tf.shape(words)[0], -1]) for x in (opens, closes)]
            return tf.concat([*flat, of_tokens], 1)

        # At each word, brackets close, then open from the outermost in, and then tokens are copied.
        tokens, zeros = tf.shape(words)[1], tf.zeros_like(labels)
        position, room = tf.range(tokens) + tf.zeros_like(words), (tokens + 1) * (longest + 1)
        opening = (starts * room + 1 + (tokens - spans.widths) * longest)[..., None] + level
        times = joined(
            opening, ends[..., None] * room + zeros, (words + 1) * room - tokens + position
        )
        taken = joined(is_label, is_label, copies & (words >= 0))
        steps = tf.reduce_max(tf.reduce_sum(tf.cast(taken, tf.int32), 1))
        order = tf.math.top_k(-tf.where(taken, times, tf.int32.max), steps).indices

        actions = tf.where(taken, joined(labels, zeros + CLOSE, len(self.symbols) + position), -1)
        is_last = is_label & tf.equal(level, sizes[..., None] - 1)
        shares = tf.where(is_last, spans.log_probabilities[..., None], 0.0)
        shares = joined(shares, tf.zeros_like(shares), tf.zeros_like(words, tf.float32))
        return tf.gather(actions, order, batch_dims=1), tf.gather(shares, order, batch_dims=1)


def _nodes(tree: Tree) -> list[Tree]:
    return [child for child in tree.children if isinstance(child, Tree)]


def _place(tree: Tree) -> tuple[int, int]:
    return tree.start, tree.end
