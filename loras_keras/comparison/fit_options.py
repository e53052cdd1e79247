"""The user's own arguments for `fit`, as each run of a comparison gets them."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np

from loras_keras.losses.annealing import Annealing
from loras_keras.ops.arguments import by_class, invalid

_ALLOWED = "class_weight", "callbacks", "shuffle", "steps_per_epoch", "validation_freq"


class FitOptions:
    def __init__(self, given: Any, label_counts: Callable[[], np.ndarray]) -> None:
        if not isinstance(given, Mapping | None) or not {*(given or {})} <= {*_ALLOWED}:
            expected = f"a dict of {', '.join(_ALLOWED)}; the others are arguments of `compare`"
            raise invalid("fit", expected, list(given) if isinstance(given, Mapping) else given)
        self._options = {key: value for key, value in (given or {}).items() if value is not None}
        self._callbacks = keras.tree.flatten(self._options.pop("callbacks", []))
        if any(isinstance(callback, Annealing) for callback in self._callbacks):
            raise ValueError(
                "Expected an `AlphaSchedule` in `methods`, as `{name: (method, schedule)}`. "
                "Received: one in `fit`, where it would change every method"
            )
        if "class_weight" in self._options:
            self._options["class_weight"] = _weights(self._options["class_weight"], label_counts())

    @property
    def has_callbacks(self) -> bool:
        return bool(self._callbacks)

    def for_a_run(self) -> dict[str, Any]:
        """Callbacks remember their best score, so each run has its own copies."""
        return {**self._options, "callbacks": list(map(copy.copy, self._callbacks))}

    def describe(self) -> Any:
        """Returns what tells these options from others, or `None` if there are none."""
        callbacks = [
            [
                type(c).__name__,
                {k: v for k, v in vars(c).items() if isinstance(v, str | int | float)},
            ]
            for c in self._callbacks
        ]
        return [self._options, callbacks] if self._options or callbacks else None


def _weights(given: Any, counts: np.ndarray) -> dict[int, float]:
    if isinstance(given, str) and given == "balanced":
        given = counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)
    elif isinstance(given, str):
        raise invalid("class_weight", "'balanced', or a weight for each class", given)
    weights = by_class("class_weight", given if hasattr(given, "items") else dict(enumerate(given)))
    if max(weights, default=0) >= len(counts):
        raise invalid("class_weight", f"classes in [0, {len(counts)})", weights)
    return {k: weights.get(k, 1.0) for k in range(len(counts))}
