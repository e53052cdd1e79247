"""Checks of the arguments that the losses and the layers have in common."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from keras import ops


def invalid(name: str, expected: str, value: object) -> ValueError:
    return ValueError(
        f"Invalid value for argument `{name}`. Expected {expected}. Received: {name}={value!r}"
    )


def check_integer(name: str, value: Any, minimum: int | None = None) -> int:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or (minimum is not None and value < minimum):
        raise invalid(name, "an integer" + ("" if minimum is None else f" >= {minimum}"), value)
    return int(value)


def check_number(name: str, value: Any, below: float = math.inf) -> float:
    is_scalar = isinstance(value, Real) or tuple(getattr(value, "shape", [None])) == ()
    if isinstance(value, bool) or not is_scalar or not 0 <= float(value) < below:
        raise invalid(name, f"a number in [0, {below})", value)
    return float(value)


def check_fraction(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise invalid(name, "a fraction in [0, 1]", value)
    return float(value)


def check_open_fraction(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < 1:
        raise invalid(name, "a fraction between 0 and 1, such as 0.9", value)
    return float(value)


def by_class(name: str, values: Any) -> dict[int, float]:
    """Reads a dict or a pandas Series by its labels. A saved config has those as text."""
    pairs = [(str(k).removesuffix(".0"), float(value)) for k, value in values.items()]
    ids = {{"False": "0", "True": "1"}.get(key, key): value for key, value in pairs}
    if len(ids) < len(pairs) or not all(key.isdecimal() for key in ids):
        raise invalid(name, "distinct class ids as keys", dict(pairs))
    return {int(key): value for key, value in ids.items()}


def has_methods(value: Any, *names: str) -> bool:
    return not isinstance(value, type) and all(hasattr(value, name) for name in names)


def check_spread(spread: str) -> str:
    if spread not in ("all", "others"):
        raise invalid("spread", "'all' or 'others'", spread)
    return spread


def check_alphas(values: Any) -> np.ndarray:
    alphas = np.array(ops.convert_to_numpy(values) if ops.is_tensor(values) else values)
    if alphas.ndim != 1 or not alphas.size or alphas.dtype.kind not in "fiu":
        raise ValueError(
            "Expected `alphas` to be a list with a number for each cluster, such as "
            f"`smoother.alphas_`. Received: a {type(values).__name__} of shape {alphas.shape}"
        )
    if not ((alphas >= 0) & (alphas < 1)).all():
        raise ValueError(
            "Expected `alphas` to hold numbers in [0, 1). "
            f"Received: values from {alphas.min():g} to {alphas.max():g}"
        )
    return alphas.astype(np.float64)
