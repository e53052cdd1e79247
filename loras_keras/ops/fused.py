"""A projection to the classes and a loss, computed together on blocks of tokens."""

from collections.abc import Callable

from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, Tensors, put_rows, take_rows
from loras_keras.ops import blocks

# A block's matrix products read the whole kernel, so they need many rows to run at full speed.
_CELLS, _FEWEST_ROWS = 40_000_000, 256


def fused_losses(
    row_losses: Callable[..., Tensor],
    labels: Tensor,
    counted: Tensor,
    states: Tensor,
    kernel: Tensor,
    bias: Tensor,
    arguments: Tensors,
) -> Tensors:
    """Returns each row's `row_losses(labels, logits, *arguments)`, and its `best_classes`.

    The logits are `states · kernel + bias`, for states of shape (N, D). The backward pass computes
    them again, block by block. The first argument is α, and all results have its type.
    """
    dtype = arguments[0].dtype
    size = _FEWEST_ROWS * max(1, _CELLS // kernel.shape[1] // _FEWEST_ROWS)

    def project(states: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        return ops.cast(ops.add(ops.matmul(states, kernel), bias), dtype)  # `add` works in place

    def losses(logits: Tensor, rows: Tensor, tensors: Tensors) -> Tensor:
        labels, counted = (take_rows(values, rows) for values in tensors[-2:])
        alpha = ops.stop_gradient(tensors[0])  # its gradient would need the loss's value again
        return row_losses(*blocks.set_aside(labels, logits, counted), alpha, *tensors[1:-2])

    def forward(states: Tensor, kernel: Tensor, bias: Tensor, *rest: Tensor) -> Tensors:
        def visit(rows: Tensor, _: Tensor, results: Tensors) -> Tensors:
            logits = project(take_rows(states, rows), kernel, bias)
            best, margins = blocks.best_classes(logits)
            outputs = losses(logits, rows, rest), ops.cast(best, dtype), margins
            return [put_rows(into, rows, part) for into, part in zip(results, outputs, strict=True)]

        count = ops.shape(states)[0]
        results = [backend.new_buffer((count,), dtype) for _ in range(3)]
        return blocks.over_blocks(visit, 0, count, blocks.offsets(count, size), results)

    def backward(
        upstreams: Tensors, _: Tensors, states: Tensor, kernel: Tensor, bias: Tensor, *rest: Tensor
    ) -> Tensors:
        shared = kernel, bias, *rest[:-2]

        def visit(rows: Tensor, fresh: Tensor, sums: Tensors) -> Tensors:
            def block(states: Tensor, kernel: Tensor, bias: Tensor, *arguments: Tensor) -> Tensor:
                return losses(project(states, kernel, bias), rows, (*arguments, *rest[-2:]))

            upstream = ops.where(fresh, take_rows(upstreams[0], rows), 0)
            block_gradient, *others = backend.gradients(
                block, (take_rows(states, rows), *shared), upstream
            )
            # A repeated row has its gradient in one place.
            block_gradient = take_rows(block_gradient, rows - rows[0])
            others = [ops.cast(gradient, dtype) for gradient in others]
            return put_rows(sums[0], rows, block_gradient), *map(backend.add_into, sums[1:], others)

        sums = [backend.new_buffer(ops.shape(states), states.dtype)]
        sums += [backend.new_buffer(tuple(tensor.shape), dtype) for tensor in shared]
        count = ops.shape(states)[0]
        states_gradient, *sums = blocks.over_blocks(
            visit, 0, count, blocks.offsets(count, size), sums
        )
        return states_gradient, *(ops.cast(a, b.dtype) for a, b in zip(sums, shared, strict=True))

    inputs = states, kernel, bias, *arguments
    return backend.with_gradient(forward, backward, inputs, (labels, counted), in_turn=True)
