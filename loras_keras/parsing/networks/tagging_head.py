"""Lets the encoder tag its tokens, which gives a shallow decoder a head start."""

from typing import Any, NamedTuple

import keras
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.ops.crossentropy import at_labels
from loras_keras.parsing.grammars.grammar import CLOSE

OUTSIDE, BEGINS, CONTINUES = range(3)

_HINT_WEIGHT = 0.5
# Tags see only the innermost slot, so in a nested tree the decoder must be able to overrule them.
_HINT_FLOOR = 1e-4
_NEVER = -1e4


class Tags(NamedTuple):
    """Log-probabilities."""

    intent: Tensor  # (B, symbols)
    label: Tensor  # (B, S, symbols): the innermost slot, or the closing bracket outside any slot
    boundary: Tensor  # (B, S, 3): OUTSIDE, BEGINS or CONTINUES


class TaggingHead(keras.layers.Layer):
    """Predicts labels against the decoder's own symbol embeddings."""

    def __init__(self, first_slot: int, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.first_slot = first_slot
        self.label = keras.layers.Dense(width, dtype=self.dtype_policy, name="label")
        self.boundary = keras.layers.Dense(3, dtype=self.dtype_policy, name="boundary")

    def build(self, states_shape: tuple[int | None, ...]) -> None:
        self.label.build(states_shape)
        self.boundary.build(states_shape)

    def call(self, states: Tensor, symbol_embeddings: Tensor, copyable: Tensor) -> Tags:
        logits = ops.matmul(self.label(states), ops.transpose(symbol_embeddings))
        symbol = ops.arange(logits.shape[-1])
        is_intent = (symbol != CLOSE) & (symbol < self.first_slot)
        boundary = self.boundary(states)
        boundary = ops.where(copyable[..., None] | (ops.arange(3) == OUTSIDE), boundary, _NEVER)
        return Tags(
            ops.log_softmax(ops.where(is_intent, logits[:, 0], _NEVER)),
            ops.log_softmax(ops.where(is_intent, _NEVER, logits)),
            ops.log_softmax(boundary),
        )


def tagging_losses(
    tags: Tags, intent: Tensor, label: Tensor, boundary: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the cross-entropy of each row's intent (B,) and of each token's tags (B, S)."""
    tokens = -at_labels(tags.label, label) - at_labels(tags.boundary, boundary)
    return -at_labels(tags.intent, intent), tokens


def hints(tags: Tags, previous: Tensor, cursor: Tensor, depth: Tensor, ordered: bool) -> Tensor:
    """Returns what to add to the logits of each step: half the tags' log-probability of an action.

    `previous`, `cursor` and `depth` are those of the grammar's state, with shape (B, T).
    """
    num_symbols = tags.intent.shape[-1]
    is_close = ops.arange(num_symbols) == CLOSE
    position = ops.arange(ops.shape(tags.label)[1])
    label, boundary = ops.exp(tags.label), ops.exp(tags.boundary)
    begins, continues = boundary[..., BEGINS], boundary[..., CONTINUES]
    previous, cursor, depth = previous[..., None], cursor[..., None], depth[..., None]
    in_intent = depth % 2 == 1
    in_slot = (depth > 0) & ~in_intent

    # At the start: the intent.
    symbols = ops.where(depth == 0, ops.exp(tags.intent)[:, None, :], 1.0)

    # In an intent: the label of the first slot that begins after the cursor, or none.
    if ordered:
        ahead = ops.where(position > cursor, begins[:, None, :], 0.0)
        passes = ops.log1p(-ahead * (1 - _HINT_FLOOR))
        first = ahead * ops.exp(ops.cumsum(passes, axis=-1) - passes)
        none = ops.exp(ops.sum(passes, axis=-1, keepdims=True))
        symbols = ops.where(in_intent, ops.where(is_close, none, ops.matmul(first, label)), symbols)

    # Right after a slot opens: the positions that begin a slot with that label.
    opened = in_slot & (previous != CLOSE) & (previous < num_symbols)
    with_label = ops.matmul(ops.one_hot(previous[..., 0], num_symbols), ops.swapaxes(label, 1, 2))
    positions = ops.where(opened, with_label * begins[:, None, :], 1.0)

    # After a copy into a slot: whether the next token continues it.
    copied = in_slot & (previous >= num_symbols)
    is_next = position == cursor + 1
    goes_on = ops.sum(ops.where(is_next, continues[:, None, :], 0.0), axis=-1, keepdims=True)
    symbols = ops.where(copied & is_close, 1 - goes_on, symbols)
    positions = ops.where(copied & is_next, goes_on, positions)

    return _HINT_WEIGHT * ops.log(ops.concatenate([symbols, positions], axis=-1) + _HINT_FLOOR)
