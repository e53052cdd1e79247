"""Writes the training curves for DVCLive and TensorBoard."""

from importlib.util import find_spec
from pathlib import Path

import tensorflow as tf

from loras_keras.errors import InputError, MissingExtraError
from loras_keras.parsing.settings import Settings
from loras_keras.utils.paths import local_path

_CURVES = {f"plots/metrics/{name}.tsv" for name in ("loss", "learning_rate", "val_frame_accuracy")}


def check(settings: Settings, model: Path) -> None:
    for package in ("dvclive", "tensorboard"):
        if not (path_text := getattr(settings, name := f"{package}_dir")):
            continue
        if not find_spec(package):
            raise MissingExtraError(f"the setting {name} needs a package: pip install {package}")
        folder = local_path(path_text).resolve()
        if folder.is_relative_to(model.resolve()) or folder.is_file():
            raise InputError(
                f"{name} needs a folder of its own, outside the model; got {path_text}"
            )
        if package == "dvclive" and (other := _other_file(folder)):
            raise InputError(
                f"{name} needs a folder of its own, since DVCLive deletes files there; "
                f"{path_text} holds {other}"
            )
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write {path_text}: {error.strerror}; change {name}") from None


def _other_file(folder: Path) -> str | None:
    """Names a file that is not from an earlier run of ours."""
    ours = _CURVES | {"metrics.json"} if (folder / "plots/metrics/loss.tsv").exists() else _CURVES
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    names = (path.relative_to(folder).as_posix() for path in files)
    return next((name for name in names if name not in ours), None)


class Curves:
    """Starts its curves afresh, so a resumed run adds the points of its checkpoint again."""

    def __init__(self, dvclive: str | None, tensorboard: str | None) -> None:
        self._live = self._board = None
        if dvclive:
            from dvclive import Live

            class FolderOnly(Live):
                def _init_dvc(self) -> None:
                    """`Live` would run `dvc init` in the user's git repository, and stage files."""

            self._live = FolderOnly(
                str(Path(dvclive).expanduser()), dvcyaml=None, save_dvc_exp=False
            )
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
