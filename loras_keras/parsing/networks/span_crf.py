"""A CRF over all sets of labelled spans that do not cross, by the inside-outside algorithm.

A span stands in a context: 0 inside an intent, or 1 inside a slot. It either holds no other span,
or is itself the context of those that it holds. So the functions take `scores` of the shape
(B, start, width − 1, context, 1 + context), where the last axis says what the span holds: nothing,
or spans in that context. Spans past the end of a row score `NEVER`, and a word in no span scores 0.

No shape changes within a loop and no gradient passes through one, so XLA can compile them, and a
row of W words takes memory for W² numbers and time for W³. Where no span holds others, the last
two axes have the size 1, and a shorter way leads to the same results.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.data.limits import MAX_TOKENS
from loras_keras.parsing.networks.crf import NEVER

# From alternatives on the last axis to their joint score, and to the share that each has in it.
Semiring = Callable[[Tensor], tuple[Tensor, Tensor]]


def marginals(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Returns each row's log partition function (B,), and the probability of each span."""
    return (_side_by_side if scores.shape[4] == 1 else _inside_outside)(scores, _summed)


def best_spans(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the score of each row's best set (B,), and 1 for each of its spans."""
    return (_side_by_side if scores.shape[4] == 1 else _inside_outside)(scores, _highest)


def log_partition(scores: Tensor) -> Tensor:
    """Returns the log partition function (B,), with its gradient, which is the `marginals`."""
    fixed = tf.stop_gradient(scores)
    totals, chances = marginals(fixed)
    return totals + tf.reduce_sum(chances * (scores - fixed), [1, 2, 3, 4])


def _summed(x: Tensor) -> tuple[Tensor, Tensor]:
    top = tf.reduce_max(x, -1, keepdims=True)
    weights = tf.exp(x - top)
    total = tf.reduce_sum(weights, -1, keepdims=True)
    return (top + tf.math.log(total))[..., 0], weights / total


def _highest(x: Tensor) -> tuple[Tensor, Tensor]:
    is_best = tf.equal(tf.range(tf.shape(x)[-1]), tf.argmax(x, -1, tf.int32)[..., None])
    return tf.reduce_max(x, -1), tf.cast(is_best, x.dtype)


def _side_by_side(scores: Tensor, semiring: Semiring) -> tuple[Tensor, Tensor]:
    """Is a semi-Markov CRF: a row is a run of parts, and each is a span or a word in no span."""
    words, never = tf.shape(scores)[1], tf.constant(scores.dtype.min / 2, scores.dtype)
    place, scores = tf.range(words + 1), scores[..., 0, 0]
    single, of_single = semiring(tf.pad(scores[:, :, :1], [[0, 0], [0, 0], [1, 0]]))
    by_width = tf.reshape(tf.concat([single[..., None], scores[:, :, 1:]], 2), [-1, words * words])
    widths = place[:, None] - place
    parts = tf.gather(by_width, tf.where(widths > 0, place * words + widths - 1, 0), axis=1)
    parts = tf.where(widths > 0, parts, never)  # (B, end, start)

    def extend(end: Tensor, totals: Tensor) -> tuple[Tensor, Tensor]:
        total = semiring(totals + tf.gather(parts, end, axis=1))[0]
        return end + 1, tf.where(tf.equal(place, end), total[:, None], totals)

    start = tf.constant(1), tf.zeros_like(parts[:, 0])
    _, totals = _loop(lambda end, _: end <= words, extend, start)
    shares = semiring(totals[:, None] + parts)[1] * tf.cast(widths > 0, scores.dtype)
    # The share of a row's score that passes each place is a sum of powers of `shares`.
    passes, power = tf.cast(tf.equal(place, words), scores.dtype)[None, None], shares
    for _ in range(MAX_TOKENS.bit_length()):
        passes, power = passes + tf.matmul(passes, power), tf.matmul(power, power)
    uses = tf.reshape(shares * passes[:, 0, :, None], [-1, (words + 1) * (words + 1)])
    ends = place[:-1, None] + place[1:]
    cells = tf.where(ends <= words, ends * (words + 1) + place[:-1, None], 0)
    spans = tf.gather(uses, cells, axis=1)
    spans = tf.concat([spans[:, :, :1] * of_single[..., 1:], spans[:, :, 1:]], 2)
    return totals[:, -1], spans[..., None, None]


class _Chart(NamedTuple):
    """Both are (B, context, i, k), for the places i and k between words.

    Attributes:
        sets: The score of all sets of spans from i to k.
        lasts: The score of a set's last part, from k to i + the current width. That is one span
            with all that it holds, or one word.
    """

    sets: Tensor
    lasts: Tensor

    def widened(self) -> "_Chart":
        return _Chart(self.sets, tf.concat([self.lasts[:, :, 1:], self.lasts[:, :, :1]], 2))

    def narrowed(self) -> "_Chart":
        return _Chart(self.sets, tf.concat([self.lasts[:, :, -1:], self.lasts[:, :, :-1]], 2))


class _Cell(NamedTuple):
    """The scores (B, context, i) of one width, and the shares of their alternatives."""

    span: Tensor
    any_set: Tensor
    of_splits: Tensor  # where the last part of a set of narrower spans begins
    of_contents: Tensor  # what the span holds
    of_set: Tensor  # whether the set has only narrower spans, or the whole one


def _inside_outside(scores: Tensor, semiring: Semiring) -> tuple[Tensor, Tensor]:
    words, contexts = tf.shape(scores)[1], scores.shape[3]
    never, zero = tf.constant(NEVER, scores.dtype), tf.zeros([], scores.dtype)
    padded = tf.pad(scores, [[0, 0], [0, 1], [0, 0], [0, 0], [0, 0]], constant_values=never)
    by_width = tf.transpose(padded, [2, 0, 3, 1, 4])
    place = tf.range(words + 1)
    distance = place[None, :] - place[:, None]
    is_start = tf.equal(distance, 0)

    def cell(chart: _Chart, width: Tensor) -> _Cell:
        narrower, of_splits = semiring(chart.sets + tf.where(is_start, never, chart.lasts))
        narrower = tf.where(width > 1, narrower, zero)
        contents = tf.pad(tf.transpose(narrower, [0, 2, 1]), [[0, 0], [0, 0], [1, 0]])
        span, of_contents = semiring(tf.gather(by_width, width - 1) + contents[:, None])
        any_set, of_set = semiring(tf.stack([narrower, span], -1))
        return _Cell(span, any_set, of_splits, of_contents, of_set)

    def inside(width: Tensor, chart: _Chart) -> tuple[Tensor, _Chart]:
        chart = chart.widened()
        found = cell(chart, width)
        last = tf.where(width > 1, found.span, found.any_set)
        sets = tf.where(tf.equal(distance, width), found.any_set[..., None], chart.sets)
        return width + 1, _Chart(sets, tf.where(is_start, last[..., None], chart.lasts))

    def outside(width: Tensor, chart: _Chart, uses: _Chart, spans: Tensor) -> tuple[Tensor, ...]:
        """`uses` holds the share of the row's score that passes through each entry of `chart`."""
        found = cell(chart, width)
        as_set = tf.reduce_sum(tf.where(tf.equal(distance, width), uses.sets, zero), -1)
        as_last = tf.reduce_sum(tf.where(is_start, uses.lasts, zero), -1)
        as_set += tf.where(width > 1, zero, as_last)
        as_span = as_set * found.of_set[..., 1] + tf.where(width > 1, as_last, zero)
        shares = as_span[..., None] * found.of_contents
        held = tf.transpose(tf.reduce_sum(shares[..., 1:], 1), [0, 2, 1])
        splits = (as_set * found.of_set[..., 0] + held)[..., None] * found.of_splits
        is_width = tf.reshape(tf.equal(place[1:], width), [-1, 1, 1, 1, 1])
        uses = _Chart(uses.sets + splits, uses.lasts + splits)
        return width - 1, chart.narrowed(), uses.narrowed(), tf.where(is_width, shares, spans)

    zeros = tf.zeros([tf.shape(scores)[0], contexts, words + 1, words + 1], scores.dtype)
    empty = _Chart(tf.where(is_start, zeros, never), zeros + never)
    _, chart = _loop(lambda width, _: width <= words, inside, (tf.constant(1), empty))
    is_whole = tf.equal(distance, words) & tf.equal(tf.range(contexts), 0)[:, None, None]
    uses = _Chart(zeros + tf.cast(is_whole, scores.dtype), zeros)
    start = words, chart, uses, tf.zeros_like(by_width)
    spans = _loop(lambda width, *_: width > 0, outside, start)[-1]
    return chart.sets[:, 0, 0, -1], tf.transpose(spans, [1, 3, 0, 2, 4])[:, :-1]


def _loop(goes_on: Callable[..., Tensor], step: Callable[..., Tensor], start: Tensor) -> Tensor:
    shapes = tf.nest.map_structure(lambda x: tf.TensorShape([None] * x.shape.rank), start)
    return tf.while_loop(goes_on, step, start, shapes)
