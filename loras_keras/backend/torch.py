"""The functions of `generic` that PyTorch does otherwise."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from keras import ops

from loras_keras.backend import generic
from loras_keras.backend.generic import Tensor, Tensors


def is_traced(tensor: Tensor) -> bool:
    return bool(getattr(tensor, "is_meta", False))


@functools.cache
def has_accelerator() -> bool:
    return ops.zeros(()).device.type not in ("cpu", "meta")


def stateless_uniform(shape: tuple[int, ...], seed: int, step: Tensor) -> Tensor:
    return generic.stateless_uniform(shape, seed, 0 if is_traced(step) else step)


def distinct(labels: Tensor, num_classes: int) -> tuple[Tensor, Tensor]:
    return labels.unique(return_inverse=True)


def refuse(bad: Tensor, values: Tensor, message: str) -> Tensor:
    return bad if is_traced(bad) else generic.refuse(bad, values, message)


def with_gradient(
    forward: Callable[..., Tensors],
    backward: Callable[..., Tensors],
    inputs: Tensors,
    constants: Tensors,
    in_turn: bool = False,
) -> Tensors:
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *saved: Tensor) -> Tensors:
            outputs = tuple(forward(*saved))
            context.save_for_backward(*outputs, *saved)
            return outputs

        @staticmethod
        def backward(context: Any, *upstreams: Tensor) -> Tensors:
            count, saved = len(upstreams), context.saved_tensors
            return (*backward(upstreams, saved[:count], *saved[count:]), *[None] * len(constants))

    return Function.apply(*inputs, *constants)


def on_backward(values: Tensor, action: Callable[[Tensor], None]) -> Tensor:
    if values.requires_grad:
        values.register_hook(action)
    return values


def gradients(function: Callable[..., Tensor], inputs: Tensors, upstream: Tensor) -> Tensors:
    with torch.enable_grad():
        leaves = [tensor.detach().requires_grad_() for tensor in inputs]
        return torch.autograd.grad(function(*leaves), leaves, upstream, materialize_grads=True)


def put_rows(buffer: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
    return buffer.index_copy_(0, indices.long(), rows)


def add_into(buffer: Tensor, values: Tensor) -> Tensor:
    return buffer + values if len(values.shape) < 2 else buffer.add_(values)


def add_rows(sums: Tensor, indices: Tensor, factors: Tensor, rows: Tensor) -> Tensor:
    return sums.index_add(0, indices, factors[:, None] * rows)
