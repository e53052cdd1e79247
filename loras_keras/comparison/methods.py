"""The methods of a comparison, and how each makes a fresh loss."""

import copy
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from loras_keras import losses
from loras_keras.backend import private_api
from loras_keras.callbacks import AlphaSchedule
from loras_keras.losses.smoothing_loss import SmoothingLoss
from loras_keras.methods import METHODS, default_of, make_loss, takes
from loras_keras.ops.arguments import invalid
from loras_keras.ops.embeddings import HardLabelWarning, hard_label_notice
from loras_keras.structural import StructuralSmoother, smoothing_strengths
from loras_keras.structural.clusterers import clusters_for

DEFAULT = (
    "none",
    "uniform",
    "uniform_annealed",
    "loras",
    "confusion",
    "confusion_annealed",
    "robust",
)
_ANNEALED, _STRUCTURAL = "_annealed", "structural"


@dataclass(frozen=True)
class Task:
    """What a loss must know about the user's model and data."""

    num_classes: int
    arguments: dict[str, Any]
    label_counts: Callable[[], np.ndarray]


@dataclass(frozen=True)
class Method:
    name: str
    loss: str | keras.losses.Loss | StructuralSmoother
    schedule: AlphaSchedule | None

    @property
    def default_alpha(self) -> float | None:
        """None for a method without any α to tune."""
        if isinstance(self.loss, str):
            if takes(self.loss, "alpha"):
                return default_of(self.loss, "alpha")
            return 0.1 if takes(self.loss, "alphas") else None
        if isinstance(self.loss, StructuralSmoother):
            return self.loss.alpha
        return self.loss._initial_alpha if isinstance(self.loss, SmoothingLoss) else None

    @property
    def _keeps_embeddings(self) -> bool:
        has_start = isinstance(self.loss, losses.LoRAS) or not getattr(self.loss, "trainable", True)
        return has_start and hasattr(self.loss, "label_embeddings")

    def check(self, task: Task) -> None:
        """A loss that reads the model otherwise than the scores do would lose unfairly."""
        own = private_api.loss_arguments(self.loss) or getattr(self.loss, "__dict__", {})
        for key in ("from_logits", "ignore_class"):
            if (value := own.get(key, task.arguments[key])) != task.arguments[key]:
                raise ValueError(
                    f"Expected the loss of {self.name!r} to have {key}={task.arguments[key]}, as "
                    f"the comparison does. Received: {key}={value}"
                )

    def new_smoother(self, task: Task) -> StructuralSmoother | None:
        """Returns the smoother to fit on the training rows, if this method has one."""
        if isinstance(self.loss, str) and takes(self.loss, "alphas"):
            smoother = StructuralSmoother(clusters_for(int(task.label_counts().sum())), seed=0)
        elif isinstance(self.loss, StructuralSmoother):
            smoother = copy.copy(self.loss)
        else:
            return None
        return smoother.set_params(num_classes=task.num_classes, verbose=False)

    def start(
        self, task: Task, alpha: float | None, smoother: StructuralSmoother | None
    ) -> tuple[keras.losses.Loss, list[Any]]:
        """Returns a new loss and its callbacks."""
        callbacks = [] if self.schedule is None else [copy.copy(self.schedule)]
        if smoother is not None:
            errors, weights = smoother.bayes_errors_, smoother.weights_
            strengths = smoothing_strengths(
                errors, weights, alpha or 0, smoother.beta, task.num_classes
            )
            return losses.StructuralSmoothing(strengths, **task.arguments), callbacks
        if isinstance(self.loss, str):
            offered = {"num_classes": task.num_classes, "prior": task.label_counts}
            with warnings.catch_warnings(action="ignore", category=HardLabelWarning):
                loss = make_loss(self.loss, offered, **task.arguments)
        elif isinstance(self.loss, SmoothingLoss):
            loss = self.loss.from_config(self.loss.get_config())
            if self._keeps_embeddings:
                loss.label_embeddings.assign(self.loss.label_embeddings)
        else:
            loss = self.loss
        if alpha is not None:
            loss.alpha = alpha
        return loss, callbacks

    def describe(self) -> dict[str, Any]:
        """Returns what tells this method from another of the same name."""
        schedule: Any = self.schedule and [
            self.schedule.final,
            self.schedule.start,
            self.schedule.end,
        ]
        if schedule and self.schedule and self.schedule.patience:
            schedule += [self.schedule.patience, self.schedule.monitor, self.schedule.mode]
        loss: Any = self.loss
        if isinstance(loss, StructuralSmoother):
            loss = loss.get_params(deep=False)
            if isinstance(loss["embedder"], keras.Model):
                loss["embedder"] = loss["embedder"].get_weights()
        elif not isinstance(loss, str):
            start = [loss.label_embeddings.numpy()] if self._keeps_embeddings else []
            loss = [keras.losses.serialize(loss), *start]
        return {"loss": loss, "schedule": schedule}


def default_methods(num_classes: int) -> list[Method]:
    """Leaves LoRAS out among so few classes that it would hardly smooth."""
    start = np.ones((num_classes, default_of("loras", "rank")))
    is_hard = hard_label_notice(start, default_of("loras", "dropout"), "")
    return read_methods([name for name in DEFAULT if name != "loras" or not is_hard])


def read_methods(methods: Any) -> list[Method]:
    methods = [methods] if isinstance(methods, str) else methods
    if not isinstance(methods, Mapping):
        if not isinstance(methods, list | tuple):
            raise invalid("methods", "a list or a dict", methods)
        names = [_name(method) for method in methods]
        if None in names or len(set(names)) < len(names):
            raise invalid("methods", "distinct names, or a dict from a name to a method", methods)
        methods = dict(zip(names, methods, strict=True))
    if not methods:
        raise invalid("methods", "at least one method", methods)
    return [_read(str(name), value) for name, value in methods.items()]


def _name(value: Any) -> str | None:
    if isinstance(value, StructuralSmoother):
        return _STRUCTURAL
    return value if isinstance(value, str) else getattr(value, "name", None)


def _read(name: str, value: Any) -> Method:
    loss, schedule = value if isinstance(value, tuple) and len(value) == 2 else (value, None)
    if isinstance(loss, str):
        loss = loss.strip().lower()
        if loss.endswith(_ANNEALED) and schedule is None:
            loss, schedule = loss.removesuffix(_ANNEALED), AlphaSchedule()
    if isinstance(loss, losses.StructuralSmoothing):
        raise invalid("methods", "a `StructuralSmoother` in place of its loss", value)
    known = isinstance(loss, keras.losses.Loss | StructuralSmoother) or (
        isinstance(loss, str) and loss in METHODS
    )
    method = Method(name, loss, schedule)
    if not known or (
        schedule is not None
        and (method.default_alpha is None or type(schedule) is not AlphaSchedule)
    ):
        raise invalid(
            "methods",
            f"one of {', '.join(METHODS)} (all but the first also with {_ANNEALED}), a Keras "
            "loss, a `StructuralSmoother`, or a pair of one of ours and an `AlphaSchedule`",
            value,
        )
    return method
