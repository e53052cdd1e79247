"""Robust smoothing: the target is the chance of each true class, given the label and the model."""

import math
from typing import NamedTuple

from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, Tensors, take_rows
from loras_keras.ops import blocks
from loras_keras.ops.crossentropy import shares, summarise
from loras_keras.ops.labels import MASKED, exists, is_dense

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
    evening: Tensor  # (K,): how much the other classes are evened out where a label is predicted
    pairs: Tensor  # (K, S)
    classes: Tensor  # (K, S), as floats. Class k can only be in the slot k mod S

    def packed(self) -> Tensor:
        """Returns one matrix, which takes the place of L in `LossInputs`."""
        return ops.concatenate([ops.stack(self[:-2], 1), self.pairs, self.classes], 1)

    @classmethod
    def unpacked(cls, matrix: Tensor) -> "NoiseTable":
        vectors = len(cls._fields) - 2
        middle = (matrix.shape[1] + vectors) // 2
        first, *matrices = ops.split(matrix, [vectors, middle], 1)
        return cls._make([*ops.unstack(first, vectors, 1), *matrices])

    def paired(self, labels: Tensor, classes: Tensor) -> Tensor:
        """Returns the second term of n(y | k), for labels and classes that broadcast."""
        slots = self.pairs.shape[1]
        cells = labels * slots + ops.mod(classes, slots)
        pairs, held = (ops.take(ops.reshape(x, [-1]), cells) for x in self[-2:])
        return ops.where(ops.equal(held, ops.cast(classes, held.dtype)), pairs, 0)

    def chances(self, labels: Tensor, classes: Tensor) -> Tensor:
        """Returns n(y | k), for labels and classes that broadcast."""
        even = ops.take(self.frequency, labels) * ops.take(self.spread, classes)
        return ops.where(ops.equal(labels, classes), 0, even + self.paired(labels, classes))


class Verdicts(NamedTuple):
    """What the model made of some rows. Each is a vector."""

    labels: Tensor
    predicted: Tensor
    margins: Tensor  # the log-odds of the predictions


class _Rows(NamedTuple):
    """A batch as N rows of C columns."""

    logits: Tensor
    columns: Tensor  # of the labels
    classes: Tensor  # of the labels
    candidates: Tensor | None = None  # (N, C): the class of each column
    weights: Tensor | None = None  # (N, C): each column's share of its class


class _Sums(NamedTuple):
    """All that the loss needs to know of a row's logits z."""

    highest: Tensor
    best: Tensor  # its column, as a float
    rest: Tensor  # Σ exp(z − highest) over the other columns
    count: Tensor  # of the classes that exist
    rivals: Tensor  # the sum of `_rivals` over all columns but the label's


def robust_loss(
    labels: Tensor,
    logits: Tensor,
    table: Tensor,
    alpha: Tensor,
    exponent: float = VALUE_EXPONENT,
    candidates: Tensor | None = None,
) -> tuple[Tensor, Verdicts]:
    """Returns each row's (1 − p[y]^exponent) / exponent, with the gradient p − (1−α) q − α/K.

    With d the doubt in the label y, and π the prior of the packed `table`,
    `q[k] ∝ p[k] (p[k] / π[k])^d × (1 if k = y, else d × WRONG_ODDS × n(y | k))`.
    Of a soft label, only the share of its `main_label` is doubted.

    Where a hard label is the prediction, the other classes also get the gradient of
    `evening × KL(uniform ‖ p among them)`.
    """
    dense, fixed = is_dense(labels, logits), ops.stop_gradient(logits)
    flat = [-1, logits.shape[-1] or ops.shape(logits)[-1]]
    columns = ops.cast(ops.reshape(main_label(labels, fixed), [-1]), "int32")
    counts, columns = columns >= 0, ops.maximum(columns, 0)
    rows = [ops.reshape(fixed, flat), columns, columns]
    if candidates is not None:
        rows += [
            ops.reshape(ops.broadcast_to(x, ops.shape(logits)), flat)
            for x in (candidates[:, None], shares(candidates, logits.dtype))
        ]
        rows[2] = blocks.at(rows[3], columns)
    table = ops.stop_gradient(table)
    noise = NoiseTable.unpacked(table)
    shapes = [ops.shape(columns)] * len(_Sums._fields)
    sums = _Sums(*blocks.by_blocks(lambda *block: _sums(noise, _Rows(*block)), rows, shapes))
    counts &= exists(sums.highest)

    if dense:
        labels = ops.stop_gradient(ops.reshape(labels, flat))
        log_p = summarise(labels, rows[0]).label
    else:
        own = blocks.at(rows[0], columns)
        log_p = ops.where(exists(own), own - sums.highest, -math.inf) - ops.log1p(sums.rest)
    value = ops.where(ops.isinf(log_p), math.inf, -ops.expm1(exponent * log_p) / exponent)
    value = ops.reshape(ops.where(counts, value, 0), ops.shape(logits)[:-1])

    def forward(_: Tensor, value: Tensor, *rest: Tensor) -> Tensors:
        return (value * 1,)

    def backward(upstreams: Tensors, _: Tensors, logits: Tensor, *rest: Tensor) -> Tensors:
        _, table, alpha, counts, labels, *rest = rest
        parts = len(_Sums._fields)
        rows = _Rows(ops.reshape(logits, [-1, ops.shape(logits)[-1]]), *rest[parts:])
        gradient = _gradient(
            NoiseTable.unpacked(table),
            rows,
            _Sums(*rest[:parts]),
            labels if dense else None,
            counts,
            ops.reshape(upstreams[0], [-1]),
            ops.reshape(alpha, [-1]),
        )
        return (ops.reshape(gradient, ops.shape(logits)),)

    constants = value, table, ops.stop_gradient(alpha), counts, labels, *sums, *rows[1:]
    best = ops.cast(sums.best, "int32")
    predicted = best if candidates is None else blocks.at(rows[3], best)
    return (
        backend.with_gradient(forward, backward, (logits,), constants)[0],
        Verdicts(ops.where(counts, rows[2], -1), predicted, blocks.log_odds(sums.rest)),
    )


def main_label(labels: Tensor, logits: Tensor) -> Tensor:
    """Returns class ids. Of a mixed label's classes, it takes the one that the model prefers."""
    if not is_dense(labels, logits):
        return labels
    is_large = labels >= _LEAST_SHARE * ops.max(labels, -1, keepdims=True)
    scores = ops.where(is_large, ops.maximum(logits, blocks.LOWEST), -math.inf)
    return ops.cast(ops.argmax(scores, -1), "int32")


def _has_few_pairs(noise: NoiseTable, rows: _Rows) -> bool:
    """If so, `_rivals` leaves them out, and they are added one by one."""
    return rows.candidates is None and noise.pairs.shape[1] < noise.pairs.shape[0]


def _evidence(shifted: Tensor, doubt: Tensor, log_prior: Tensor) -> Tensor:
    return ops.exp((1 + doubt) * shifted - doubt * log_prior)


def _rivals(noise: NoiseTable, rows: _Rows, shifted: Tensor) -> Tensor:
    """Returns q for the classes other than the label, unnormalised and without d × WRONG_ODDS."""
    doubt, frequency = (ops.expand_dims(take_rows(x, rows.classes), 1) for x in noise[:2])
    if rows.candidates is not None:
        spread, log_prior = (take_rows(x, rows.candidates) for x in noise[2:4])
        pairs = noise.paired(rows.classes[:, None], rows.candidates)
        return _evidence(shifted, doubt, log_prior) * rows.weights * (frequency * spread + pairs)
    evidence = _evidence(shifted, doubt, noise.log_prior)
    if _has_few_pairs(noise, rows):
        return evidence * noise.spread * frequency
    return evidence * (frequency * noise.spread + take_rows(noise.pairs, rows.classes))


def _kept(rows: _Rows) -> Tensor:
    kept = ops.cast(rows.logits > MASKED, rows.logits.dtype)
    return kept if rows.weights is None else kept * rows.weights


def _sums(noise: NoiseTable, rows: _Rows) -> _Sums:
    highest = ops.max(rows.logits, -1)
    shifted = rows.logits - ops.expand_dims(highest, 1)
    rivals = blocks.sum_without(_rivals(noise, rows, shifted), rows.columns)
    return _Sums(highest, *blocks.best_and_rest(shifted), ops.sum(_kept(rows), -1), rivals)


def _gradient(
    noise: NoiseTable,
    rows: _Rows,
    sums: _Sums,
    soft_labels: Tensor | None,
    counts: Tensor,
    upstream: Tensor,
    alpha: Tensor,
) -> Tensor:
    """Outside the label's column, it is a sum of exp(z), the rivals and a constant in each row."""
    doubt, log_prior, evening = (
        take_rows(x, rows.classes) for x in (noise.doubt, noise.log_prior, noise.evening)
    )
    own = blocks.at(rows.logits, rows.columns) - sums.highest
    own_q, rivals = ops.maximum(_evidence(own, doubt, log_prior), _TINY), sums.rivals
    if few := _has_few_pairs(noise, rows):
        columns = ops.cast(take_rows(noise.classes, rows.classes), "int32")
        shifted = backend.take_columns(rows.logits, columns) - sums.highest[:, None]
        paired = _evidence(shifted, doubt[:, None], take_rows(noise.log_prior, columns))
        paired *= take_rows(noise.pairs, rows.classes)
        rivals += ops.sum(paired, -1)

    of_labels = of_q = upstream * (1 - alpha)
    of_p = upstream
    is_evened = ops.equal(ops.cast(sums.best, "int32"), rows.columns) & (sums.rest > _TINY)
    if soft_labels is not None:
        share = blocks.at(soft_labels, rows.columns)
        of_p, of_q = upstream + of_labels * (ops.sum(soft_labels, -1) - 1), of_labels * share
        is_evened &= share >= 1
    of_p, of_q = of_p / (1 + sums.rest), -of_q / (own_q + WRONG_ODDS * doubt * rivals)
    of_rivals, of_kept = of_q * WRONG_ODDS * doubt, -upstream * alpha / sums.count
    weight = 1 if rows.weights is None else blocks.at(rows.weights, rows.columns)
    at_label = of_p * ops.exp(own) + of_q * own_q + of_kept * weight
    evening *= upstream
    of_p += ops.where(is_evened, evening / sums.rest, 0)
    of_kept -= ops.where(is_evened, evening / ops.maximum(sums.count - weight, _TINY), 0)

    given = [x for x in rows if x is not None]
    factors = ops.stack([sums.highest, of_p, of_rivals, of_kept, of_labels], 1)

    def block(*parts: Tensor) -> Tensors:
        rows, (factors, at_label, counts, *labels) = (
            _Rows(*parts[: len(given)]),
            parts[len(given) :],
        )
        highest, of_p, of_rivals, of_kept, of_labels = ops.split(factors, 5, 1)
        shifted = rows.logits - highest
        gradient = of_p * ops.exp(shifted) + of_rivals * _rivals(noise, rows, shifted)
        gradient += of_kept * _kept(rows)
        if labels:
            gradient -= of_labels * labels[0]
        gradient = blocks.put_at(gradient, rows.columns, at_label)
        return (ops.where(ops.expand_dims(counts, 1), gradient, 0),)

    labels = [] if soft_labels is None else [soft_labels]
    gradient = blocks.by_cells(block, [*given, factors, at_label, counts, *labels])
    if not few:
        return gradient
    paired = ops.where(counts[:, None], of_rivals[:, None] * paired, 0)
    return blocks.add_at_each(gradient, columns, paired)
