"""Joins the scores of chains of labels to the CRF, which knows only what a span may hold."""

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.data.trees.tree import INTENT
from loras_keras.parsing.grammars.top_spans import Chain, SpanRules
from loras_keras.parsing.networks import span_crf
from loras_keras.parsing.networks.crf import NEVER
from loras_keras.parsing.networks.span_scorer import SpanGrid
from loras_keras.parsing.networks.span_writer import FoundSpans


class ChainCrf:
    """Its methods take the `logits` (N, chains) of the N spans of a grid.

    Chains that stand in the same context, and hold the same, form a group.

    Attributes:
        is_leaf: Whether each chain holds no other spans.
    """

    def __init__(self, rules: SpanRules) -> None:
        def contents(chain: Chain) -> int:
            return 1 if chain[-1].startswith(INTENT) else 2 * (chain[-1] in rules.holding_slots)

        contexts = 2 if rules.holding_slots else 1
        self.is_leaf = np.array([contents(chain) == 0 for chain in rules.chains])
        kinds = 1 if self.is_leaf.all() else 1 + contexts
        self._shape = contexts, kinds
        groups = [c[0].startswith(INTENT) * kinds + contents(c) for c in rules.chains]
        self._is_member = np.equal.outer(range(contexts * kinds), groups)

    def log_partition(self, logits: Tensor, grid: SpanGrid, offsets: Tensor) -> Tensor:
        """Returns (B,). `offsets` (N,) are added to all logits of each span."""
        scores = tf.reduce_logsumexp(self._by_group(logits), 2) + offsets[:, None]
        return span_crf.log_partition(self._chart(scores, grid))

    def best(self, logits: Tensor, grid: SpanGrid) -> tuple[FoundSpans, Tensor]:
        """Returns each row's best spans with their log marginals, and their joint log-probability.

        It works in float64, since the doubt in a sure tree is a small difference of large sums.
        """
        logits = tf.cast(logits, tf.float64)
        by_group = self._by_group(logits)
        best, is_chosen = span_crf.best_spans(self._chart(tf.reduce_max(by_group, 2), grid))
        total, chances = span_crf.marginals(self._chart(tf.reduce_logsumexp(by_group, 2), grid))
        shape = [-1, grid.size * grid.size, len(self._is_member)]
        is_chosen, chances = tf.reshape(is_chosen, shape), tf.reshape(chances, shape)

        most = 2 * grid.size - 1  # of spans that do not cross
        found, cell = tf.math.top_k(tf.cast(tf.reduce_sum(is_chosen, 2), tf.int32), most)
        starts, widths = cell // grid.size, cell % grid.size + 1
        group = tf.argmax(tf.gather(is_chosen, cell, batch_dims=1), 2, tf.int32)
        in_group = self._among(tf.gather(self._is_member, group), grid.pick(logits, starts, widths))
        of_group = tf.gather(tf.gather(chances, cell, batch_dims=1), group, batch_dims=2)
        log_p = tf.math.log(of_group) + tf.reduce_max(tf.nn.log_softmax(in_group), 2)
        spans = FoundSpans(
            starts * found,
            widths * found,
            tf.argmax(in_group, 2, tf.int32) * found,
            tf.where(found > 0, tf.cast(tf.minimum(log_p, 0), tf.float32), 0.0),
        )
        return spans, tf.cast(tf.minimum(best - total, 0), tf.float32)

    def _by_group(self, logits: Tensor) -> Tensor:
        return self._among(self._is_member, logits[:, None])

    def _among(self, is_member: Tensor, logits: Tensor) -> Tensor:
        return tf.where(is_member, logits, tf.constant(NEVER, logits.dtype))

    def _chart(self, by_group: Tensor, grid: SpanGrid) -> Tensor:
        return tf.reshape(grid.as_grid(by_group, NEVER), [-1, grid.size, grid.size, *self._shape])
