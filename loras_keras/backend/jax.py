"""The functions of `generic` that JAX does otherwise."""

from collections.abc import Callable
from typing import Any

import jax

from loras_keras.backend import generic, private_api
from loras_keras.backend.generic import Tensor, Tensors


def has_static_shapes() -> bool:
    return True


def is_traced(tensor: Tensor) -> bool:
    return isinstance(tensor, jax.core.Tracer)


def forget_traces() -> None:
    jax.clear_caches()


def activation_of(probabilities: Tensor) -> tuple[str, Tensor] | None:
    return ("sigmoid", None) if private_api.jax_primitive_of(probabilities) == "logistic" else None


def stateless_uniform(shape: tuple[int, ...], seed: int, step: Tensor) -> Tensor:
    return jax.random.uniform(jax.random.fold_in(jax.random.key(seed), step), shape)


def refuse(bad: Tensor, values: Tensor, message: str) -> Tensor:
    return bad if is_traced(bad) else generic.refuse(bad, values, message)


def with_gradient(
    forward: Callable[..., Tensors],
    backward: Callable[..., Tensors],
    inputs: Tensors,
    constants: Tensors,
    in_turn: bool = False,
) -> Tensors:
    def saving(*saved: Tensor) -> tuple[tuple[Tensor, ...], Any]:
        outputs = tuple(forward(*saved))
        return outputs, (outputs, *saved)

    function = jax.custom_vjp(lambda *saved: tuple(forward(*saved)))
    function.defvjp(
        saving, lambda saved, upstreams: (*backward(upstreams, *saved), *[None] * len(constants))
    )
    return function(*inputs, *constants)


def on_backward(values: Tensor, action: Callable[[Tensor], None]) -> Tensor:
    def backward(upstreams: Tensors, *_: Any) -> Tensors:
        action(upstreams[0])
        return upstreams

    return with_gradient(lambda values: (values,), backward, (values,), ())[0]


def gradients(function: Callable[..., Tensor], inputs: Tensors, upstream: Tensor) -> Tensors:
    return jax.vjp(function, *inputs)[1](upstream)


def put_rows(buffer: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
    return buffer.at[indices].set(rows, mode="promise_in_bounds")


def add_rows(sums: Tensor, indices: Tensor, factors: Tensor, rows: Tensor) -> Tensor:
    return sums.at[indices].add(factors[:, None] * rows, mode="promise_in_bounds")


def take_rows(table: Tensor, indices: Tensor) -> Tensor:
    return table.at[indices].get(mode="promise_in_bounds")
