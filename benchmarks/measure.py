"""Times a step with its gradients, and measures its peak memory. The memory needs Linux."""

import ctypes
import gc
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras

from loras_keras.utils.tables import Row, markdown_table

BACKEND = keras.backend.backend()
MODES = {"tensorflow": ["graph", "xla"], "jax": ["xla"], "torch": ["eager"]}[BACKEND]

Step = Callable[[], Any]


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # of the host, above what the process held before the step

    def __str__(self) -> str:
        digits = 1 if self.seconds < 0.1 else 0
        return f"{self.seconds * 1e3:,.{digits}f} ms, {self.megabytes:,.0f} MB"


def with_gradients(
    function: Callable[..., Any],
    inputs: Sequence[Any],
    constants: Sequence[Any],
    mode: str,
    variables: Sequence[keras.Variable] = (),
) -> Step:
    """Returns a step that differentiates `function(*inputs, *constants)`, also by `variables`."""
    if BACKEND == "tensorflow":
        import tensorflow as tf

        @tf.function(jit_compile=mode == "xla", autograph=False)
        def step(inputs: Any, constants: Any) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                value = function(*inputs, *constants)
            return value, tape.gradient(value, [*inputs, *variables])

        return lambda: step(inputs, constants)
    if BACKEND == "jax":
        import jax

        def pure(inputs: Any, values: Any, constants: Any) -> Any:
            with keras.StatelessScope(list(zip(variables, values, strict=True))):
                return function(*inputs, *constants)

        compiled = jax.jit(jax.value_and_grad(pure, (0, 1)))
        values = [variable.value for variable in variables]
        return lambda: jax.block_until_ready(compiled(inputs, values, constants))
    return on_torch(function, inputs, constants, [variable.value for variable in variables])


def on_torch(
    function: Callable[..., Any],
    inputs: Sequence[Any],
    constants: Sequence[Any],
    weights: Sequence[Any] = (),
) -> Step:
    import torch

    leaves = [tensor.detach().requires_grad_() for tensor in inputs]

    def step() -> Any:
        gradients = torch.autograd.grad(function(*leaves, *constants), [*leaves, *weights])
        return gradients[0].flatten()[0].item()  # waits for a GPU

    return step


def measure(steps: dict[str, Step], rounds: int, for_memory: bool = True) -> dict[str, Cost]:
    """Runs the steps in turns, after a round that compiles them, and returns their medians.

    `for_memory` gives freed memory back before each step, which slows the steps that need much.
    """
    costs: dict[str, list[Cost]] = {name: [] for name in steps}
    for _ in range(1 + rounds):
        for name, step in steps.items():
            costs[name].append(once(step, for_memory))
    return {
        name: Cost(*map(statistics.median, zip(*by_round[1:], strict=True)))
        for name, by_round in costs.items()
    }


def print_table(header: Row, rows: Iterable[Row]) -> None:
    print(markdown_table(header, rows), end="\n\n", flush=True)


def run_parts(names: Sequence[str], usage: str | None, *parts: Callable[[], None]) -> None:
    """Runs the parts of a benchmark that are named, or without any name all of them."""
    by_name = {part.__name__: part for part in parts}
    if set(names) - set(by_name):
        sys.exit(usage)
    for name in names or by_name:
        by_name[name]()


def once(step: Step, for_memory: bool = True) -> Cost:
    gc.collect(0)
    if for_memory and _kilobytes("VmHWM") - _kilobytes("VmRSS") > 50_000:
        ctypes.CDLL(None).malloc_trim(0)  # or the step would reuse freed memory unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, began = _kilobytes("VmRSS"), time.perf_counter()
    step()
    return Cost(time.perf_counter() - began, (_kilobytes("VmHWM") - before) * 1024 / 1e6)


def _kilobytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])
