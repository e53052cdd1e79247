"""Chooses the `tf.distribute` strategy, and lets its workers agree."""

import contextlib
import functools
import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from loras_keras.errors import InputError
from loras_keras.parsing.backbones.gpu_memory import allow_memory_growth

logger = logging.getLogger(__name__)

_NVIDIA_GPUS = Path("/proc/driver/nvidia/gpus")
_CLUSTER = (
    '{"cluster": {"worker": ["HOST:PORT", "HOST:PORT"]}, "task": {"type": "worker", "index": 0}}'
)


class Devices:
    """A strategy, and this process's place among its workers."""

    def __init__(self, name: str = "auto") -> None:
        allow_memory_growth()
        self.strategy = _strategy(name)
        self.replicas = self.strategy.num_replicas_in_sync
        self.worker, self.workers = 0, 1
        if isinstance(self.strategy, _MultiWorker):
            self.worker, self.workers = _place_in_cluster()

    @property
    def is_chief(self) -> bool:
        return self.worker == 0

    def total(self, number: int) -> int:
        """Adds up a number over the workers. Each of them must call this at the same point."""
        if self.workers == 1:
            return number
        mine = self.strategy.experimental_distribute_values_from_function(
            lambda _: tf.constant(number, tf.int64)
        )
        return int(self.strategy.reduce("SUM", mine, axis=None)) * self.workers // self.replicas

    def agree(self, number: int) -> bool:
        return not self.total(self.total(number) != number * self.workers)

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """A mistake on one worker stops all of them, which would otherwise wait for it."""
        try:
            yield
        except (InputError, OSError):
            self.total(1)
            raise
        if self.total(0):
            raise InputError("another worker has stopped; its own message says why")

    def announce(self) -> None:
        gpus = _names("GPU")
        names = (gpus or _names("CPU"))[: self.replicas // self.workers]
        place = f", as worker {self.worker} of {self.workers}" if self.workers > 1 else ""
        logger.info(f"Using {', '.join(names)}{place}")
        if "TF_CONFIG" in os.environ and not isinstance(self.strategy, _MultiWorker):
            logger.warning(
                "TF_CONFIG is set, but this process trains alone. To join its cluster, set "
                "strategy to multi_worker."
            )
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        if (
            not tf.config.list_physical_devices("GPU")
            and not hidden
            and any(_NVIDIA_GPUS.glob("*"))
        ):
            logger.warning(
                "This machine has an NVIDIA GPU that TensorFlow cannot see. Install the [gpu] "
                "extra, and check the driver with nvidia-smi."
            )


class _MultiWorker(tf.distribute.MultiWorkerMirroredStrategy):
    """Keras's `fit` reduces whole structures, and scalars along an axis that they lack."""

    def reduce(self, reduce_op: Any, value: Any, axis: int | None) -> Any:
        def reduced(part: Any) -> Any:
            is_scalar = self.experimental_local_results(part)[0].shape.rank == 0
            return super(_MultiWorker, self).reduce(reduce_op, part, None if is_scalar else axis)

        return tf.nest.map_structure(reduced, value)


def _strategy(name: str) -> tf.distribute.Strategy:
    if tf.distribute.has_strategy():
        if name != "auto":
            raise InputError(f"inside a strategy's scope, leave strategy at 'auto', not {name!r}")
        return tf.distribute.get_strategy()
    if name == "multi_worker":
        return _multi_worker()
    if name == "mirrored" or (name == "auto" and len(_names("GPU")) > 1):
        return _mirrored()
    return tf.distribute.get_strategy()


@functools.cache  # a second strategy in one process can fail
def _mirrored() -> tf.distribute.Strategy:
    return tf.distribute.MirroredStrategy(_names("GPU") or _names("CPU"))


@functools.cache
def _multi_worker() -> tf.distribute.Strategy:
    worker, workers = _place_in_cluster()
    logger.info(f"Worker {worker} is waiting until all {workers} have started")
    try:
        return _MultiWorker()
    except RuntimeError as error:
        raise InputError(
            f"could not start the workers ({error}); multi_worker must come before anything else "
            "that uses TensorFlow in this process"
        ) from error


def _place_in_cluster() -> tuple[int, int]:
    """Returns the index of this worker, with 0 for the chief, and how many there are."""
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        cluster, task = config["cluster"], config["task"]
        tasks = [(job, i) for job in ("chief", "worker") for i in range(len(cluster.get(job, [])))]
        return tasks.index((task["type"], int(task["index"]))), len(tasks)
    except (KeyError, ValueError, TypeError, AttributeError):
        raise InputError(
            f"multi_worker needs a TF_CONFIG whose task is in its cluster, such as {_CLUSTER}; "
            f"got {os.environ.get('TF_CONFIG')!r:.200}"
        ) from None


def _names(kind: str) -> list[str]:
    return [device.name.split("device:")[-1] for device in tf.config.list_logical_devices(kind)]
