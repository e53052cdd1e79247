"""Writes decoded actions as a tree and as JSON slots, in core TensorFlow ops.

It gives the text of `str(to_tree(...))`, and tests hold the two equal.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.data.trees.tree import Tree, is_slot, meanings
from loras_keras.parsing.grammars.grammar import CLOSE
from loras_keras.parsing.tokenizers.tokenizer import Tokens

_WHITE_SPACE = r"[\p{Z}\t-\r\x1c-\x1f\x85]+"  # where Python's `split` splits
_IN_JSON = [json.dumps(chr(b))[1:-1].encode() if b < 127 else bytes([b]) for b in range(256)]


class Steps(NamedTuple):
    """The actions of a batch, each of shape (B, T)."""

    symbols: Tensor  # the action, or 0 where it is no symbol
    opens: Tensor
    closes: Tensor
    copies: Tensor
    positions: Tensor  # of the copied token
    starts: Tensor  # of its word, in code points
    ends: Tensor


class Slots(NamedTuple):
    """The N slots of a batch."""

    opened: Tensor  # (N, 2): the row and the step that open each
    steps: Tensor  # (N, T): true from that step to the one that closes it


def read_steps(actions: Tensor, tokens: Tokens, num_symbols: int) -> Steps:
    copies = actions >= num_symbols
    opens = (actions > CLOSE) & ~copies
    positions = tf.where(copies, actions - num_symbols, 0)
    starts, ends = (tf.gather(x, positions, batch_dims=1) for x in (tokens.starts, tokens.ends))
    symbols = tf.where(opens, actions, 0)
    return Steps(symbols, opens, tf.equal(actions, CLOSE), copies, positions, starts, ends)


def intents(steps: Steps, symbols: Sequence[str]) -> Tensor:
    return tf.gather([Tree(label).name for label in symbols], steps.symbols[:, 0])


def trees(texts: Tensor, steps: Steps, symbols: Sequence[str]) -> Tensor:
    """Copies of neighbouring tokens form a run, which stands as one piece of the utterance."""
    follows = tf.roll(steps.copies, 1, 1) & (steps.positions == tf.roll(steps.positions, 1, 1) + 1)
    firsts = tf.where(steps.copies & ~follows)
    lasts = tf.where(steps.copies & ~tf.roll(steps.copies & follows, -1, 1))
    starts, ends = tf.gather_nd(steps.starts, firsts), tf.gather_nd(steps.ends, lasts)
    runs = _spans(tf.gather(texts, firsts[:, 0]), starts, ends)
    runs = tf.strings.regex_replace(runs, _WHITE_SPACE, " ")
    runs = tf.strings.regex_replace(runs, r"[][\\]", r"\\\0")
    brackets = ["]", *(str(Tree(label)).removesuffix(" ]") for label in symbols[1:])]
    pieces = tf.tensor_scatter_nd_update(tf.gather(brackets, steps.symbols), firsts, runs)
    shown = steps.opens | steps.closes | (steps.copies & ~follows)
    return tf.strings.reduce_join(tf.ragged.boolean_mask(pieces, shown), 1, separator=" ")


def find_slots(steps: Steps, symbols: Sequence[str]) -> Slots:
    opened = tf.where(tf.gather([is_slot(Tree(label)) for label in symbols], steps.symbols))
    rows, step = opened[:, 0], tf.range(tf.shape(steps.opens, tf.int64)[1])
    depths = tf.cumsum(tf.cast(steps.opens, tf.int32) - tf.cast(steps.closes, tf.int32), 1)
    later = step > opened[:, 1:]
    left = later & (tf.gather(depths, rows) < tf.gather_nd(depths, opened)[:, None])
    closed = tf.cumsum(tf.cast(left, tf.int32), 1, exclusive=True) > 0
    return Slots(opened, (step >= opened[:, 1:]) & ~closed)


def slots(
    texts: Tensor, steps: Steps, symbols: Sequence[str], slot_steps: Slots, confidences: Tensor
) -> Tensor:
    """A slot spans all that is copied inside it. An empty one stands after the last copy."""
    opened = slot_steps.opened
    rows, step = opened[:, 0], tf.range(tf.shape(steps.opens, tf.int64)[1])
    copies, starts, ends = (tf.gather(x, rows) for x in (steps.copies, steps.starts, steps.ends))
    inside = copies & slot_steps.steps

    last_before = tf.reduce_max(tf.where(copies & (step < opened[:, 1:]), step, 0), 1)
    place = tf.maximum(tf.gather(ends, last_before, batch_dims=1), 0)
    filled = tf.reduce_any(inside, 1)
    start = tf.where(filled, tf.reduce_min(tf.where(inside, starts, tf.int32.max), 1), place)
    end = tf.where(filled, tf.reduce_max(tf.where(inside, ends, 0), 1), place)

    places = tf.strings.join(
        [
            *(', "value": "', _escaped(_spans(tf.gather(texts, rows), start, end))),
            *('", "start": ', tf.as_string(start), ', "end": ', tf.as_string(end)),
            *(', "confidence": ', tf.as_string(confidences, precision=6), "}"),
        ]
    )
    # A label gives one object for each of its meanings.
    heads = [[_head(*meaning) for meaning in meanings(label)] for label in symbols]
    own = tf.gather(tf.ragged.constant(heads), tf.gather_nd(steps.symbols, opened))
    objects = own.values + tf.gather(places, own.value_rowids())
    rows = tf.gather(rows, own.value_rowids())
    count = tf.size(texts, tf.int64)
    by_row = tf.RaggedTensor.from_value_rowids(objects, rows, count, validate=False)
    return tf.strings.join(["[", tf.strings.reduce_join(by_row, 1, separator=", "), "]"])


def _head(name: str, role: str | None) -> str:
    return json.dumps({"name": name, "role": role}, ensure_ascii=False).removesuffix("}")


def _spans(texts: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
    """`substr` refuses a start at the very end, so each text gets one more character."""
    return tf.strings.substr(texts + " ", starts, ends - starts, unit="UTF8_CHAR")


def _escaped(values: Tensor) -> Tensor:
    octets = tf.cast(tf.io.decode_raw(tf.strings.reduce_join(values), tf.uint8), tf.int32)
    value_of = tf.repeat(tf.range(tf.size(values)), tf.strings.length(values))
    spelled = tf.gather(tf.constant(_IN_JSON), octets)
    return tf.strings.unsorted_segment_join(spelled, value_of, tf.size(values))
