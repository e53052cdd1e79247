"""Merges tokens into units, the spans of text between which a slot may start or end."""

from typing import NamedTuple

import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.tokenizers.words import Characters, split_words

SLOT_EDGES = ("names", "words", "tokens")  # from the coarsest to the finest
LEGACY = "legacy"


class Pieces(NamedTuple):
    """The tokens of a batch, end to end, with their exact spans among its `Characters`."""

    ids: Tensor
    starts: Tensor
    ends: Tensor


def allowed_starts(characters: Characters, slot_edges: str | None) -> Tensor:
    """Returns for each character whether a unit may start at it."""
    if slot_edges == "tokens":
        return characters.visible
    words, starts = split_words(characters.texts, names=slot_edges == "names")
    starts += tf.gather(characters.firsts, words.value_rowids())
    return tf.scatter_nd(starts[:, None], tf.ones_like(starts), tf.shape(characters.values)) > 0


def unit_spans(characters: Characters, pieces: Pieces, allowed: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the start and the end of each token's unit in its own text.

    A character that no token covers, such as a stripped accent, joins the token before it, or the
    one after it if a blank comes first. A token that covers only blanks joins the next unit.
    """
    visible, blanks = (
        tf.cast(tf.where(mask)[:, 0], tf.int32)
        for mask in (characters.visible, ~characters.visible)
    )
    # A rank counts the visible characters before a place, so it is the same across blanks.
    rank = tf.cumsum(tf.cast(characters.visible, tf.int32), exclusive=True)
    rows = tf.gather(characters.row_of, pieces.starts)
    row_ranks = tf.concat([tf.gather(rank, characters.firsts), [tf.size(visible)]], 0)
    lowest, limit = tf.gather(row_ranks, rows), tf.gather(row_ranks, rows + 1)

    first = rows != tf.concat([[-1], rows], 0)[:-1]
    before = tf.concat([[0], pieces.ends], 0)[:-1]
    next_blank = tf.gather(blanks, before - tf.gather(rank, before))
    joint = tf.where(first, lowest, tf.gather(rank, tf.minimum(next_blank, pieces.starts)))
    may_start = tf.concat([tf.gather(allowed, visible), [False]], 0)
    opens = first | ((before <= pieces.starts) & (joint < limit) & tf.gather(may_start, joint))

    starts, unit_of = tf.unique(joint[opens])
    unit_of = tf.gather(unit_of, tf.cumsum(tf.cast(opens, tf.int32)) - 1)
    ends = tf.minimum(tf.gather(tf.concat([starts, [tf.size(visible)]], 0), unit_of + 1), limit)
    offset = tf.gather(characters.firsts, rows)
    return (
        tf.gather(visible, tf.gather(starts, unit_of)) - offset,
        tf.gather(visible, ends - 1) + 1 - offset,
    )
