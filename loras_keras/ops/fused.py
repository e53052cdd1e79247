"""A projection to the classes and a loss, computed together on blocks of tokens."""

from collections.abc import Callable

from keras import ops

from loras_keras.ops import backend, blocks
from loras_keras.ops.backend import Tensor, Tensors, put_rows, take_rows
from loras_keras.ops.summary import summarise

# A block's matrix products read the whole kernel, so they need many rows to run at full speed.
_CELLS, _FEWEST_ROWS = 2**25, 256


def fused_losses(
    row_losses: Callable[..., Tensor],
    labels: Tensor,
    counted: Tensor,
    states: Tensor,
    kernel: Tensor,
    bias: Tensor,
    arguments: Tensors,
) -> Tensors:
    """Returns each row's `row_losses(labels, logits, *arguments)`, argmax and confidence.

    The logits are `states · kernel + bias`, for states of shape (N, D). The backward pass computes
    them again, block by block. All results have the type of the first argument.
    """
    dtype = arguments[0].dtype
    size = max(_FEWEST_ROWS, 2 ** (_CELLS // kernel.shape[1]).bit_length() // 2)
    size = min(size, states.shape[0] or size)

    def project(states: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        return ops.cast(ops.matmul(states, kernel) + bias, dtype)

    def losses(logits: Tensor, rows: Tensor, given: Tensors) -> Tensor:
        labels, counted = (take_rows(one, rows) for one in given[-2:])
        return row_losses(*blocks.set_aside(labels, logits, counted), *given[:-2])

    def forward(states: Tensor, kernel: Tensor, bias: Tensor, *rest: Tensor) -> Tensors:
        def visit(rows: Tensor, _: Tensor, results: Tensors) -> Tensors:
            logits = project(take_rows(states, rows), kernel, bias)
            best = ops.cast(ops.argmax(logits, axis=-1), "int32")
            log_confidence = summarise(best, logits).label
            found = losses(logits, rows, rest), ops.cast(best, dtype), ops.exp(log_confidence)
            return [put_rows(into, rows, one) for into, one in zip(results, found, strict=True)]

        count = ops.shape(states)[0]
        results = [backend.new_buffer((count,), dtype) for _ in range(3)]
        return backend.over_blocks(visit, 0, count, size, results)

    def backward(
        upstreams: Tensors, states: Tensor, kernel: Tensor, bias: Tensor, *rest: Tensor
    ) -> Tensors:
        shared = kernel, bias, *rest[:-2]

        def visit(rows: Tensor, fresh: Tensor, sums: Tensors) -> Tensors:
            def block(states: Tensor, kernel: Tensor, bias: Tensor, *arguments: Tensor) -> Tensor:
                return losses(project(states, kernel, bias), rows, (*arguments, *rest[-2:]))

            upstream = ops.where(fresh, take_rows(upstreams[0], rows), 0)
            own, *others = backend.gradients(block, (take_rows(states, rows), *shared), upstream)
            own = take_rows(own, rows - rows[0])  # a repeated row has its gradient in one place
            pairs = zip(sums[1:], others, strict=True)
            return put_rows(sums[0], rows, own), *(a + ops.cast(b, dtype) for a, b in pairs)

        sums = [backend.new_buffer(ops.shape(states), states.dtype)]
        sums += [ops.zeros(one.shape, dtype) for one in shared]
        by_states, *sums = backend.over_blocks(visit, 0, ops.shape(states)[0], size, sums)
        return by_states, *(ops.cast(a, b.dtype) for a, b in zip(sums, shared, strict=True))

    inputs = states, kernel, bias, *arguments
    return backend.with_gradient(forward, backward, inputs, (labels, counted))
