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
_NEAR = -13  # a class further below the best may be masked, or have a clipped probability
_LEAST_SHARE = 0.25  # of a soft label's largest share, for a class to count as its label too


class NoiseTable(NamedTuple):
    """What is believed of the labels, with a row for each of the K classes.

    A wrongly labelled row of class k gets the label y with the chance
    `n(y | k) = frequency[y] × spread[k] + pairs[y, s]`, where `classes[y, s]` is k.
    """

    doubt: Tensor  # (K,): how far each label may be overruled; at 0 it is a hard label
    frequency: Tensor  # (K,): of each label
    spread: Tensor  # (K,)
    log_prior: Tensor  # (K,): how many times as often the class is predicted as it is a label
    flattening: Tensor  # (K,): each class's weight in it, of which the largest is its strength
    pairs: Tensor  # (K, S)
    classes: Tensor  # (K, S), as floats. Class k can only be in the slot k mod S

    def packed(self) -> Tensor:
        """Returns one matrix, which takes the place of L in `LossInputs`."""
        return ops.concatenate([ops.stack(self[:-2], 1), self.pairs, self.classes], 1)

    @classmethod
    def unpacked(cls, matrix: Tensor) -> "NoiseTable":
        vectors = len(cls._fields) - 2
        middle = (matrix.shape[1] + vectors) // 2
        pairs, classes = matrix[:, vectors:middle], matrix[:, middle:]
        return cls._make([*ops.unstack(matrix[:, :vectors], vectors, 1), pairs, classes])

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

    @property
    def given(self) -> Tensors:
        return [tensor for tensor in self if tensor is not None]

    def verdicts(self, counts: Tensor, best_columns: Tensor, margins: Tensor) -> Verdicts:
        ids = self.candidates
        predicted = best_columns if ids is None else blocks.at(ids, best_columns)
        return Verdicts(ops.where(counts, self.classes, -1), predicted, margins)


class _Sums(NamedTuple):
    """All that the loss needs to know of a row's logits z."""

    highest: Tensor
    best: Tensor  # its column, as a float
    rest: Tensor  # Σ exp(z − highest) over the other columns
    count: Tensor  # of the classes that exist
    near: Tensor  # the sum of `_near` over all columns but the label's
    near_rest: Tensor  # the same, times exp(z − highest)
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

    Where a hard label is the prediction, the other classes that are `_NEAR` it also get the
    gradient of KL(uniform ‖ p) among them, weighted by the table's `flattening`.
    """
    dense = is_dense(labels, logits)
    rows, counts = _as_rows(labels, logits, candidates)
    table = ops.stop_gradient(table)
    noise = NoiseTable.unpacked(table)
    shapes = [ops.shape(counts)] * len(_Sums._fields)
    sums = _Sums(*blocks.by_blocks(lambda *block: _sums(noise, _Rows(*block)), rows.given, shapes))
    counts &= exists(sums.highest)

    if dense:
        labels = ops.stop_gradient(ops.reshape(labels, ops.shape(rows.logits)))
        log_p = summarise(labels, rows.logits).label
    else:
        own = blocks.at(rows.logits, rows.columns)
        log_p = ops.where(exists(own), own - sums.highest, -math.inf) - ops.log1p(sums.rest)
    value = ops.where(ops.isinf(log_p), math.inf, -ops.expm1(exponent * log_p) / exponent)
    value = ops.reshape(ops.where(counts, value, 0), ops.shape(logits)[:-1])

    def forward(_: Tensor, value: Tensor, *rest: Tensor) -> Tensors:
        return (value * 1,)

    def backward(upstreams: Tensors, _: Tensors, logits: Tensor, *rest: Tensor) -> Tensors:
        _, table, alpha, counts, labels, *others = rest
        parts = len(_Sums._fields)
        rows = _Rows(ops.reshape(logits, [-1, ops.shape(logits)[-1]]), *others[parts:])
        gradient = _gradient(
            NoiseTable.unpacked(table),
            rows,
            _Sums(*others[:parts]),
            labels if dense else None,
            counts,
            ops.reshape(upstreams[0], [-1]),
            ops.reshape(alpha + ops.zeros_like(upstreams[0]), [-1]),
        )
        return (ops.reshape(gradient, ops.shape(logits)),)

    constants = value, table, ops.stop_gradient(alpha), counts, labels, *sums, *rows.given[1:]
    return (
        backend.with_gradient(forward, backward, (logits,), constants)[0],
        rows.verdicts(counts, ops.cast(sums.best, "int32"), blocks.log_odds(sums.rest)),
    )


def verdicts_on(labels: Tensor, logits: Tensor, candidates: Tensor | None = None) -> Verdicts:
    """Returns those of `robust_loss`, without the loss."""
    rows, counts = _as_rows(labels, logits, candidates)
    return rows.verdicts(counts, *blocks.best_classes(rows.logits))


def _as_rows(labels: Tensor, logits: Tensor, candidates: Tensor | None) -> tuple[_Rows, Tensor]:
    """Returns the rows, without a gradient, and whether each has a label."""
    fixed, flat = ops.stop_gradient(logits), [-1, logits.shape[-1] or ops.shape(logits)[-1]]
    columns = ops.cast(ops.reshape(main_label(labels, fixed), [-1]), "int32")
    counts, columns = columns >= 0, ops.maximum(columns, 0)
    if candidates is None:
        return _Rows(ops.reshape(fixed, flat), columns, columns), counts
    ids, weights = (
        ops.reshape(ops.broadcast_to(x, ops.shape(logits)), flat)
        for x in (candidates[:, None], shares(candidates, logits.dtype))
    )
    return _Rows(ops.reshape(fixed, flat), columns, blocks.at(ids, columns), ids, weights), counts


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
    doubt, frequency = (
        ops.expand_dims(take_rows(x, rows.classes), 1) for x in (noise.doubt, noise.frequency)
    )
    if rows.candidates is not None:
        spread, log_prior = (take_rows(x, rows.candidates) for x in (noise.spread, noise.log_prior))
        pairs = noise.paired(rows.classes[:, None], rows.candidates)
        return _evidence(shifted, doubt, log_prior) * rows.weights * (frequency * spread + pairs)
    evidence = _evidence(shifted, doubt, noise.log_prior)
    if _has_few_pairs(noise, rows):
        return evidence * noise.spread * frequency
    return evidence * (frequency * noise.spread + take_rows(noise.pairs, rows.classes))


def _weights(rows: _Rows, kept: Tensor) -> Tensor:
    kept = ops.cast(kept, rows.logits.dtype)
    return kept if rows.weights is None else kept * rows.weights


def _near(noise: NoiseTable, rows: _Rows, shifted: Tensor) -> Tensor:
    """Returns each column's weight in the flattening."""
    weights = noise.flattening
    if rows.candidates is not None:
        weights = take_rows(weights, rows.candidates)
    return _weights(rows, shifted > _NEAR) * weights


def _sums(noise: NoiseTable, rows: _Rows) -> _Sums:
    highest = ops.max(rows.logits, -1)
    shifted = rows.logits - ops.expand_dims(highest, 1)
    rivals = blocks.sum_without(_rivals(noise, rows, shifted), rows.columns)
    count = ops.sum(_weights(rows, exists(rows.logits)), -1)
    weights = _near(noise, rows, shifted)
    near, near_rest = (
        blocks.sum_without(x, rows.columns) for x in (weights, weights * ops.exp(shifted))
    )
    best, rest = blocks.best_and_rest(shifted)
    return _Sums(highest, best, rest, count, near, near_rest, rivals)


def _gradient(
    noise: NoiseTable,
    rows: _Rows,
    sums: _Sums,
    soft_labels: Tensor | None,
    counts: Tensor,
    upstream: Tensor,
    alpha: Tensor,
) -> Tensor:
    """Outside the label's column, it is a sum of a few terms, each with a factor for each row."""
    doubt, log_prior = (take_rows(x, rows.classes) for x in (noise.doubt, noise.log_prior))
    is_possible = exists(own := blocks.at(rows.logits, rows.columns))
    own = own - sums.highest
    own_q, rivals = ops.maximum(_evidence(own, doubt, log_prior), _TINY), sums.rivals
    if few := _has_few_pairs(noise, rows):
        columns = ops.cast(take_rows(noise.classes, rows.classes), "int32")
        shifted = backend.take_columns(rows.logits, columns) - sums.highest[:, None]
        paired = _evidence(shifted, doubt[:, None], take_rows(noise.log_prior, columns))
        paired *= take_rows(noise.pairs, rows.classes)
        rivals = rivals + ops.sum(paired, -1)

    of_labels = of_q = upstream * (1 - alpha)
    of_p = upstream
    is_flattened = ops.equal(ops.cast(sums.best, "int32"), rows.columns) & (sums.near_rest > _TINY)
    if soft_labels is not None:
        share = blocks.at(soft_labels, rows.columns)
        of_p, of_q = upstream + of_labels * (ops.sum(soft_labels, -1) - 1), of_labels * share
        is_flattened &= share >= 1
    of_p, of_q = of_p / (1 + sums.rest), -of_q / (own_q + WRONG_ODDS * doubt * rivals)
    of_rivals, of_kept = of_q * WRONG_ODDS * doubt, -upstream * alpha / sums.count
    weight = 1 if rows.weights is None else blocks.at(rows.weights, rows.columns)
    at_label = of_p * ops.exp(own) + of_q * own_q + ops.where(is_possible, of_kept * weight, 0)
    flattening = upstream * ops.max(noise.flattening)
    of_near = (ops.where(is_flattened, flattening / x, 0) for x in (sums.near_rest, sums.near))

    extras = {
        "factors": ops.stack([sums.highest, of_p, of_rivals, of_kept, of_labels, *of_near], 1),
        "at_label": at_label,
        "counts": ops.expand_dims(counts, 1),
    }
    if soft_labels is not None:
        extras["labels"] = soft_labels
    if few:
        extras["columns"] = columns
        extras["paired"] = ops.where(counts[:, None], of_rivals[:, None] * paired, 0)

    def block(*parts: Tensor) -> Tensors:
        rows = _Rows(*parts[: -len(extras)])
        extra = dict(zip(extras, parts[-len(extras) :], strict=True))
        highest, of_p, of_rivals, of_kept, of_labels, *of_near = ops.split(extra["factors"], 7, 1)
        shifted = rows.logits - highest
        exponentials = ops.exp(shifted)
        gradient = of_p * exponentials + of_rivals * _rivals(noise, rows, shifted)
        gradient += of_kept * _weights(rows, exists(rows.logits))
        gradient += (of_near[0] * exponentials - of_near[1]) * _near(noise, rows, shifted)
        if "labels" in extra:
            gradient -= of_labels * extra["labels"]
        gradient = blocks.put_at(gradient, rows.columns, extra["at_label"])
        gradient = ops.where(extra["counts"], gradient, 0)
        if few:
            gradient = blocks.add_at_each(gradient, extra["columns"], extra["paired"])
        return (gradient,)

    return blocks.by_cells(block, [*rows.given, *extras.values()])
