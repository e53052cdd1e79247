"""Robust smoothing: the target is the chance of each true class, given the label and the model."""

import math
from typing import NamedTuple

from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, Tensors, take_rows
from loras_keras.ops import blocks
from loras_keras.ops.crossentropy import shares, summarise
from loras_keras.ops.labels import exists, is_dense

WRONG_ODDS = 0.3 / 0.7  # of a label, before the model has seen its row, at the doubt 1
VALUE_EXPONENT = 0.7
_TINY = 1e-30
_LEAST_SHARE = 0.25  # of a soft label's largest share, for a class to count as its label too


class NoiseTable(NamedTuple):
    """What is believed of the labels, with a row for each of the K classes.

    A wrongly labelled row of class k gets the label y with the chance
    `n(y | k) = frequency[y] × spread[k] + pairs[y, s]`, where `classes[y, s]` is k.
    """

    doubt: Tensor  # (K,): how far each label may be overruled; at 0 it is a hard label
    frequency: Tensor  # (K,): of each label
    spread: Tensor  # (K,)
    log_prior: Tensor  # (K,): of the model's predictions
    pairs: Tensor  # (K, S)
    classes: Tensor  # (K, S), as floats. Class k can only be in the slot k mod S

    def packed(self) -> Tensor:
        """Returns one matrix, which takes the place of L in `LossInputs`."""
        return ops.concatenate([ops.stack(self[:4], 1), self.pairs, self.classes], 1)

    @classmethod
    def unpacked(cls, matrix: Tensor) -> "NoiseTable":
        end = 4 + (matrix.shape[1] - 4) // 2
        return cls._make([*(matrix[:, i] for i in range(4)), matrix[:, 4:end], matrix[:, end:]])

    def paired(self, labels: Tensor, classes: Tensor) -> Tensor:
        """Returns the second term of n(y | k), for labels and classes that broadcast."""
        slots = self.pairs.shape[1]
        cells = labels * slots + ops.mod(classes, slots)
        pairs, held = (ops.take(ops.reshape(x, [-1]), cells) for x in self[4:])
        return ops.where(ops.equal(held, ops.cast(classes, held.dtype)), pairs, 0)

    def chances(self, labels: Tensor, classes: Tensor) -> Tensor:
        """Returns n(y | k), for labels and classes that broadcast."""
        even = ops.take(self.frequency, labels) * ops.take(self.spread, classes)
        return ops.where(ops.equal(labels, classes), 0, even + self.paired(labels, classes))


def robust_loss(
    labels: Tensor,
    logits: Tensor,
    table: Tensor,
    alpha: Tensor,
    exponent: float = VALUE_EXPONENT,
    candidates: Tensor | None = None,
) -> Tensor:
    """Returns each row's (1 − p[y]^exponent) / exponent, with the gradient p − (1−α) q − α/K.

    With d the doubt in the label y, and π the prior of the packed `table`,
    `q[k] ∝ p[k] (p[k] / π[k])^d × (1 if k = y, else d × WRONG_ODDS × n(y | k))`.
    Of a soft label, only the share of its `main_label` is doubted.
    """
    labels = ops.stop_gradient(labels) if is_dense(labels, logits) else labels
    log_p = summarise(labels, ops.stop_gradient(logits)).label
    value = ops.where(ops.isinf(log_p), math.inf, -ops.expm1(exponent * log_p) / exponent)
    size, dense = logits.shape[-1] or ops.shape(logits)[-1], is_dense(labels, logits)

    def forward(_: Tensor, value: Tensor, *rest: Tensor) -> Tensors:
        return (value * 1,)

    def backward(upstreams: Tensors, _: Tensors, logits: Tensor, *rest: Tensor) -> Tensors:
        value, labels, table, alpha, *candidates = rest
        rows = [
            ops.reshape(logits, [-1, size]),
            ops.reshape(labels, [-1, size] if dense else [-1]),
            *(ops.reshape(x + ops.zeros_like(value), [-1, 1]) for x in (upstreams[0], alpha)),
        ]
        for ids in candidates:
            columns = ids[:, None], shares(ids, logits.dtype)
            rows += [
                ops.reshape(ops.broadcast_to(x, ops.shape(logits)), [-1, size]) for x in columns
            ]
        noise = NoiseTable.unpacked(table)

        def block(*rows: Tensor) -> Tensors:
            return (_gradient(noise, *rows),)

        (gradient,) = blocks.by_blocks(block, rows, [ops.shape(rows[0])])
        return (ops.reshape(gradient, ops.shape(logits)),)

    constants = value, labels, ops.stop_gradient(table), ops.stop_gradient(alpha)
    more = () if candidates is None else (candidates,)
    return backend.with_gradient(forward, backward, (logits,), (*constants, *more))[0]


def main_label(labels: Tensor, logits: Tensor) -> Tensor:
    """Returns class ids. Of a mixed label's classes, it takes the one that the model prefers."""
    if not is_dense(labels, logits):
        return labels
    is_large = labels >= _LEAST_SHARE * ops.max(labels, -1, keepdims=True)
    scores = ops.where(is_large, ops.maximum(logits, blocks.LOWEST), -math.inf)
    return ops.cast(ops.argmax(scores, -1), "int32")


def _gradient(
    noise: NoiseTable,
    logits: Tensor,
    labels: Tensor,
    upstream: Tensor,
    alpha: Tensor,
    candidates: Tensor | None = None,
    weights: Tensor | None = None,
) -> Tensor:
    """Takes a block of rows. With many classes, the few pairs of each label are added last."""
    column = main_label(labels, logits)
    counts, column = (column >= 0)[:, None], ops.maximum(column, 0)
    label = column if candidates is None else blocks.at(candidates, column)
    doubt, frequency = (take_rows(x, label)[:, None] for x in noise[:2])
    spread, log_prior = (
        x[None] if candidates is None else ops.take(x, candidates) for x in noise[2:4]
    )
    highest = ops.max(logits, -1, keepdims=True)
    kept = ops.cast(exists(logits), logits.dtype)
    kept = kept if weights is None else kept * weights

    def evidence(logits: Tensor, log_prior: Tensor) -> Tensor:
        return ops.exp((1 + doubt) * (logits - highest) - doubt * log_prior)

    def at(columns: Tensor) -> Tensor:
        classes = columns if candidates is None else label[:, None]
        chosen = ops.take_along_axis(logits, columns, -1)
        return evidence(chosen, ops.take(noise.log_prior, classes))

    few, odds = None, frequency * spread
    if candidates is not None:
        odds = weights * (odds + noise.paired(label[:, None], candidates))
    elif noise.pairs.shape[1] == noise.pairs.shape[0]:
        odds = odds + take_rows(noise.pairs, label)
    else:
        few_columns = ops.cast(take_rows(noise.classes, label), "int32")
        few = WRONG_ODDS * doubt * take_rows(noise.pairs, label) * at(few_columns)
    others = WRONG_ODDS * doubt * odds * evidence(logits, log_prior)
    own = ops.maximum(at(column[:, None]), _TINY) - blocks.at(others, column)[:, None]
    total = own + ops.sum(others, -1, keepdims=True)
    total = total if few is None else total + ops.sum(few, -1, keepdims=True)

    exponentials, target = ops.exp(logits - highest), upstream * (1 - alpha)
    gradient = exponentials * (upstream / ops.sum(exponentials, -1, keepdims=True))
    gradient -= kept * (upstream * alpha / ops.sum(kept, -1, keepdims=True))
    if is_dense(labels, logits):
        mass, share = ops.sum(labels, -1, keepdims=True), blocks.at(labels, column)[:, None]
        gradient += target * ((mass - 1) * ops.softmax(logits) - labels)
        target, own = target * share, own - total
    scale = -target / total
    gradient = blocks.add_at(gradient + scale * others, column, (scale * own)[:, 0])
    counts &= exists(highest)
    gradient = ops.where(counts, gradient, 0)
    if few is None:
        return gradient
    return blocks.add_at_each(gradient, few_columns, ops.where(counts, scale * few, 0))
