"""The methods of a comparison, and how each makes a fresh loss."""

import copy
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from loras_keras import losses
from loras_keras.callbacks import AlphaSchedule
from loras_keras.losses.smoothing_loss import SmoothingLoss
from loras_keras.ops.arguments import invalid
from loras_keras.ops.embeddings import HardLabelWarning

DEFAULT = ("none", "uniform", "uniform_annealed", "loras", "confusion", "confusion_annealed")
_ANNEALED = "_annealed"


@dataclass(frozen=True)
class Task:
    """What a loss must know about the user's model and data."""

    num_classes: int
    arguments: dict[str, Any]
    label_counts: Callable[[], np.ndarray]


_NAMED: dict[str, Callable[[Task], SmoothingLoss]] = {
    "none": lambda task: losses.UniformSmoothing(0.0, **task.arguments),
    "uniform": lambda task: losses.UniformSmoothing(**task.arguments),
    "loras": lambda task: losses.LoRAS(task.num_classes, **task.arguments),
    "confusion": lambda task: losses.ConfusionSmoothing(task.num_classes, **task.arguments),
    "max_suppression": lambda task: losses.MaxSuppression(**task.arguments),
    "prior": lambda task: losses.PriorSmoothing(task.label_counts(), **task.arguments),
}


@dataclass(frozen=True)
class Method:
    name: str
    loss: str | keras.losses.Loss
    schedule: AlphaSchedule | None

    @property
    def own_alpha(self) -> float | None:
        """None for a method without any α to tune."""
        if isinstance(self.loss, str):
            return None if self.loss == "none" else 0.1
        return self.loss._initial_alpha if isinstance(self.loss, SmoothingLoss) else None

    def start(self, task: Task, alpha: float | None) -> tuple[keras.losses.Loss, list[Any]]:
        """Returns a new loss and its callbacks."""
        if isinstance(self.loss, str):
            with warnings.catch_warnings(action="ignore", category=HardLabelWarning):
                loss = _NAMED[self.loss](task)
        elif isinstance(self.loss, SmoothingLoss):
            loss = self.loss.from_config(self.loss.get_config())
            if isinstance(loss, losses.LoRAS) or not getattr(loss, "trainable", True):
                loss.label_embeddings.assign(self.loss.label_embeddings)
        else:
            loss = self.loss
        if alpha is not None:
            loss.alpha = alpha
        return loss, [] if self.schedule is None else [copy.copy(self.schedule)]

    def describe(self) -> dict[str, Any]:
        """Returns what tells this method from another of the same name."""
        schedule = self.schedule and [self.schedule.final, self.schedule.start, self.schedule.end]
        loss = self.loss if isinstance(self.loss, str) else keras.losses.serialize(self.loss)
        return {"loss": loss, "schedule": schedule}


def read_methods(given: Any) -> list[Method]:
    given = DEFAULT if given is None else [given] if isinstance(given, str) else given
    if not isinstance(given, Mapping):
        if not isinstance(given, list | tuple):
            raise invalid("methods", "a list or a dict", given)
        names = [one if isinstance(one, str) else getattr(one, "name", None) for one in given]
        if None in names or len(set(names)) < len(names):
            raise invalid("methods", "distinct names, or a dict from a name to a method", given)
        given = dict(zip(names, given, strict=True))
    if not given:
        raise invalid("methods", "at least one method", given)
    return [_read(str(name), value) for name, value in given.items()]


def _read(name: str, value: Any) -> Method:
    loss, schedule = value if isinstance(value, tuple) and len(value) == 2 else (value, None)
    if isinstance(loss, str):
        loss = loss.strip().lower()
        if loss.endswith(_ANNEALED) and schedule is None:
            loss, schedule = loss.removesuffix(_ANNEALED), AlphaSchedule()
    known = isinstance(loss, keras.losses.Loss) or (isinstance(loss, str) and loss in _NAMED)
    method = Method(name, loss, schedule)
    if not known or (
        schedule is not None and (method.own_alpha is None or type(schedule) is not AlphaSchedule)
    ):
        raise invalid(
            "methods",
            f"one of {', '.join(_NAMED)} (all but the first also with {_ANNEALED}), a Keras "
            "loss, or a pair of one of our losses and an `AlphaSchedule`",
            value,
        )
    return method
