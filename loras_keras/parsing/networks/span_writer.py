"""Writes the spans that the CRF found as a decoder's actions."""

from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.data.trees.tree import MAX_DEPTH, SLOT
from loras_keras.parsing.grammars.grammar import CLOSE
from loras_keras.parsing.grammars.top_spans import SpanRules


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
