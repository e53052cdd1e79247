"""The fast path of the losses whose noise is n = softmax(L[y] Lᵀ).

Rows are sorted by label. An outer loop computes n for a block of distinct labels, and an inner
loop visits the rows of those labels. Only the number of iterations depends on the labels, so this
works with XLA's fixed shapes too.
"""

import math
from typing import NamedTuple

from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, Tensors, put_rows, take_rows
from loras_keras.ops import blocks
from loras_keras.ops.labels import MASKED


class Terms(NamedTuple):
    """The terms of the loss, each with one value for each row."""

    label: Tensor  # log p[y]
    noise: Tensor  # Σ n log p
    embedding_term: Tensor  # H(n), or for `confusion` 0 with the gradient of −Σ q log n


def low_rank_terms(
    labels: Tensor, logits: Tensor, embeddings: Tensor, undropped: Tensor, confusion: bool
) -> Terms:
    """Returns the values at L = `undropped`, with the gradients at L = `embeddings`.

    With `confusion`, n leaves out the label, and L gets no gradient through Σ n log p.
    """
    rows, *about_rows = blocks.as_rows(labels, logits)
    groups = _group(rows.shape[-1], *about_rows)

    def forward(logits: Tensor, _: Tensor, undropped: Tensor, *groups: Tensor) -> Tensors:
        return _Pass(logits, undropped, _Groups(*groups), confusion).forward()

    def backward(
        upstreams: Tensors, _: Tensors, logits: Tensor, embeddings: Tensor, *rest: Tensor
    ) -> Tensors:
        return _Pass(logits, embeddings, _Groups(*rest[1:]), confusion).backward(Terms(*upstreams))

    constants = ops.stop_gradient(undropped), *groups
    terms = backend.with_gradient(forward, backward, (rows, embeddings), constants)
    return Terms(*(ops.reshape(term, ops.shape(labels)) for term in terms))


class _Groups(NamedTuple):
    """Rows that share their n. A row that lacks some classes is a group of its own."""

    labels: Tensor  # of each row
    highest: Tensor  # each row's highest logit
    partial: Tensor  # whether each row lacks classes
    order: Tensor  # the rows by group, and then the skipped ones
    ids: Tensor  # the group at each place of `order`
    starts: Tensor  # the place where each group begins, and then where the last one ends
    count: Tensor  # of groups


def _group(num_classes: int, labels: Tensor, highest: Tensor, lowest: Tensor) -> _Groups:
    size, partial = ops.shape(labels)[0], ~(lowest > MASKED)
    places = ops.arange(size, dtype="int32")
    keys = ops.where(partial, num_classes + places, labels)
    keys = ops.where(labels < 0, num_classes + size, keys)
    order = ops.cast(ops.argsort(keys), "int32")
    keys = take_rows(keys, order)
    begins = ops.equal(places, 0) | ops.not_equal(keys, take_rows(keys, ops.maximum(places - 1, 0)))
    counts = keys < num_classes + size
    count = ops.sum(ops.cast(begins & counts, "int32"))
    ids = ops.cumsum(ops.cast(begins, "int32")) - 1
    starts = ops.cast(ops.searchsorted(ids, ops.arange(size + 1, dtype="int32")), "int32")
    return _Groups(labels, highest, partial, order, ids, starts, count)


class _Noise(NamedTuple):
    """The noise n of a block of groups. It stays unnormalised, which saves a pass over it."""

    labels: Tensor
    queries: Tensor  # L[y]
    scores: Tensor  # L[y] Lᵀ, less each row's highest
    weights: Tensor  # exp(scores)
    sums: Tensor  # n = weights / sums
    mass: Tensor  # Σ n: 1, or 0 where no class is left for the noise


class _Pass:
    """One pass over the rows, forward or backward."""

    def __init__(self, logits: Tensor, embeddings: Tensor, groups: _Groups, confusion: bool):
        self.logits, self.embeddings, self.groups = logits, embeddings, groups
        self.keys = ops.transpose(embeddings)
        self.confusion = confusion
        self.offsets = blocks.offsets(ops.shape(logits)[0], blocks.rows_a_block(logits))

    def forward(self) -> Tensors:
        def visit_groups(ids: Tensor, _: Tensor, results: Tensors) -> Tensors:
            noise = self._noise(ids)
            entropy = ops.zeros_like(noise.sums)
            if not self.confusion:
                mean_score = ops.sum(noise.weights * noise.scores, -1) / noise.sums
                entropy = ops.log(noise.sums) - mean_score

            def visit_rows(places: Tensor, _: Tensor, results: Tensors) -> Tensors:
                rows, slots = self._rows(places, ids)
                shifted = self._shifted(rows)
                log_sum = ops.log(ops.sum(ops.exp(shifted), axis=-1))
                label = blocks.at(shifted, take_rows(self.groups.labels, rows))
                is_masked = label + take_rows(self.groups.highest, rows) <= MASKED
                label = ops.where(is_masked, -math.inf, label)
                mean = ops.sum(shifted * take_rows(noise.weights, slots), axis=-1)
                mean = mean / take_rows(noise.sums, slots) - log_sum
                mean = mean * take_rows(noise.mass, slots)
                terms = label - log_sum, mean, take_rows(entropy, slots)
                pairs = zip(results, terms, strict=True)
                return [put_rows(buffer, rows, term) for buffer, term in pairs]

            return self._over_rows(visit_rows, ids, results)

        shape = ops.shape(self.groups.labels)
        results = [backend.new_buffer(shape, self.logits.dtype) for _ in Terms._fields]
        return blocks.over_blocks(visit_groups, 0, self.groups.count, self.offsets, results)

    def backward(self, upstream: Terms) -> Tensors:
        """With a = Σ upstream × (log p or −log n) over a group, its scores get n (a − n·a)."""
        dtype = self.logits.dtype
        upstream_by_group = ops.segment_sum(
            take_rows(upstream.embedding_term, self.groups.order),
            self.groups.ids,
            ops.shape(self.groups.ids)[0],
        )

        def visit_groups(ids: Tensor, fresh_groups: Tensor, state: Tensors) -> Tensors:
            logits_gradient, keys_gradient, queries_gradient = state
            noise = self._noise(ids)
            term_gradient = take_rows(upstream_by_group, ids)[:, None]

            def visit_rows(places: Tensor, fresh: Tensor, state: Tensors) -> Tensors:
                rows, slots = self._rows(places, ids)
                shifted = self._shifted(rows)
                labels = take_rows(self.groups.labels, rows)
                label_gradient, noise_gradient, embedding_term_gradient = (
                    take_rows(term, rows) for term in upstream
                )
                noise_gradient = noise_gradient * take_rows(noise.mass, slots)
                exponentials = ops.exp(shifted)
                p_gradient = (label_gradient + noise_gradient) / ops.sum(exponentials, axis=-1)
                share = noise_gradient / take_rows(noise.sums, slots)
                block = share[:, None] * take_rows(noise.weights, slots)
                block = blocks.add_at(
                    block - p_gradient[:, None] * exponentials, labels, label_gradient
                )

                evidence, factor = shifted, noise_gradient
                if self.confusion:
                    evidence, factor = (
                        ops.softmax(_without(shifted, labels)),
                        -embedding_term_gradient,
                    )
                factor = factor * ops.cast(fresh, dtype)
                sums = backend.add_rows(state[1], slots, factor, evidence)
                return put_rows(state[0], rows, block), sums

            sums = noise.sums[:, None]
            start = (
                term_gradient / sums * noise.weights
                if self.confusion
                else -term_gradient * noise.scores
            )
            logits_gradient, scores_gradient = self._over_rows(
                visit_rows, ids, (logits_gradient, start)
            )
            scale = (noise.mass * ops.cast(fresh_groups, dtype))[:, None]
            if not self.confusion:
                mean = ops.sum(noise.weights * scores_gradient, axis=-1, keepdims=True) / sums
                scores_gradient, scale = noise.weights * (scores_gradient - mean), scale / sums
            keys_gradient = keys_gradient + ops.matmul(
                ops.transpose(scale * noise.queries), scores_gradient
            )
            block_queries_gradient = ops.matmul(scores_gradient, self.embeddings) * scale
            # Under XLA a repeated group has no rows, so only its first place holds the gradient.
            block_queries_gradient = take_rows(block_queries_gradient, ids - ids[0])
            return (
                logits_gradient,
                keys_gradient,
                put_rows(queries_gradient, ids, block_queries_gradient),
            )

        size, rank = ops.shape(self.logits)[0], self.embeddings.shape[1]
        state = (
            backend.new_buffer(ops.shape(self.logits), dtype),
            ops.zeros_like(self.keys),
            backend.new_buffer((size, rank), dtype),
        )
        logits_gradient, keys_gradient, queries_gradient = blocks.over_blocks(
            visit_groups, 0, self.groups.count, self.offsets, state
        )
        labels = take_rows(self.groups.labels, self._first_rows(ops.arange(size, dtype="int32")))
        queries_gradient = ops.segment_sum(
            queries_gradient, ops.maximum(labels, 0), self.embeddings.shape[0]
        )
        return logits_gradient, ops.transpose(keys_gradient) + queries_gradient

    def _noise(self, ids: Tensor) -> _Noise:
        rows = self._first_rows(ids)
        labels = take_rows(self.groups.labels, rows)
        queries = take_rows(self.embeddings, labels)
        products = ops.matmul(queries, self.keys)
        scores = ops.cond(
            ops.any(take_rows(self.groups.partial, rows)),
            lambda: ops.where(take_rows(self.logits, rows) > MASKED, products, blocks.LOWEST),
            lambda: products,
        )
        scores = _without(scores, labels) if self.confusion else scores
        highest = ops.max(scores, axis=-1)
        scores = scores - highest[:, None]
        weights = ops.exp(scores)
        mass = ops.cast(~(highest <= blocks.LOWEST), scores.dtype)
        return _Noise(labels, queries, scores, weights, ops.sum(weights, axis=-1), mass)

    def _first_rows(self, ids: Tensor) -> Tensor:
        last = ops.shape(self.logits)[0] - 1
        return take_rows(self.groups.order, ops.minimum(take_rows(self.groups.starts, ids), last))

    def _over_rows(self, visit: backend.Visit, ids: Tensor, state: Tensors) -> Tensors:
        bounds = take_rows(self.groups.starts, ops.stack([ids[0], ids[-1] + 1]))
        return blocks.over_blocks(visit, bounds[0], bounds[1], self.offsets, state)

    def _rows(self, places: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the rows at these places, and where their groups stand among `ids`."""
        return take_rows(self.groups.order, places), take_rows(self.groups.ids, places) - ids[0]

    def _shifted(self, rows: Tensor) -> Tensor:
        highest = take_rows(self.groups.highest, rows)
        return ops.maximum(take_rows(self.logits, rows) - highest[:, None], blocks.LOWEST)


def _without(block: Tensor, labels: Tensor) -> Tensor:
    return blocks.add_at(block, labels, ops.full_like(labels, 2 * blocks.LOWEST, block.dtype))
