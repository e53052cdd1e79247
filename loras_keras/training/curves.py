"""Writes the training curves for DVCLive and TensorBoard."""

from importlib.util import find_spec
from pathlib import Path

import tensorflow as tf

from loras_keras.errors import InputError, MissingExtraError
from loras_keras.settings import Settings


def check(settings: Settings, model: Path) -> None:
    for package in ("dvclive", "tensorboard"):
        if not (given := getattr(settings, name := f"{package}_dir")):
            continue
        if not find_spec(package):
            raise MissingExtraError(f"the setting {name} needs a package: pip install {package}")
        folder = Path(given).expanduser().resolve()
        # DVCLive deletes a params.yaml and a metrics.json that it finds in its folder.
        if folder.is_relative_to(model.resolve()) or folder == Path.cwd() or folder.is_file():
            raise InputError(f"{name} needs a folder of its own, outside the model; got {given}")


class Curves:
    """Starts its curves afresh, so a resumed run adds the points of its checkpoint again."""

    def __init__(self, dvclive: str | None, tensorboard: str | None) -> None:
        self._live = self._board = None
        if dvclive:
            from dvclive import Live

            self._live = Live(str(Path(dvclive).expanduser()), dvcyaml=None, save_dvc_exp=False)
        if tensorboard:
            self._board = tf.summary.create_file_writer(str(Path(tensorboard).expanduser()))

    def add(self, point: dict[str, float]) -> None:
        values = dict(point)
        step = int(values.pop("step"))
        if self._live:
            self._live.step = step
            for name, value in values.items():
                self._live.log_metric(name, value)
            self._live.make_summary()
        if self._board:
            with self._board.as_default(step):
                for name, value in values.items():
                    tf.summary.scalar(name, value)
            self._board.flush()
