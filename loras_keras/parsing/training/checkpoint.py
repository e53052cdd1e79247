"""What an interrupted run needs in order to go on: one file, which is replaced all at once."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import BaseModel

from loras_keras.errors import InputError
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.migrations import LABEL_NOISE, checkpoint_keys, current_state
from loras_keras.parsing.settings import READING, Settings
from loras_keras.utils import atomic

Arrays = dict[str, np.ndarray]

FORMAT_VERSION = 4
_LOCAL = {"dvclive_dir", "tensorboard_dir", *READING}  # may differ among workers
# These decide where and how a step is computed, or what is logged, and not what it is.
_FREE = _LOCAL | {"strategy", "accumulate", "xla", "checkpoint_steps"}
# The parts of a lexicon that come from the files. The others follow from the rows and settings.
_LISTED = {"synonyms", "values", "patterns", "entities", "retrieval_intents"}


class ChangedError(InputError):
    """The checkpoint belongs to a run with other settings or data."""

    def __init__(self, folder: Path, changes: Sequence[str]) -> None:
        self.changes = "; ".join(changes)
        super().__init__(
            f"cannot resume {folder}: {self.changes}. Undo that, or start again with --overwrite "
            "in place of --resume"
        )


class RunState(BaseModel):
    """A run, and how far it has come. The schedule and the data order follow from `step`."""

    settings: Settings
    data_fingerprint: str
    lexicon_fingerprint: str = ""  # earlier releases stored none
    frozen_fingerprint: str = ""
    step: int = 0
    seconds: float = 0
    epoch_losses: list[float] = []
    curve: list[dict[str, float]] = []
    history: list[dict[str, float]] = []
    best_accuracy: float = -1
    best_epoch: int = 0
    last_gain: int = 0
    finished: bool = False

    @classmethod
    def of(cls, settings: Settings, data_fingerprint: str, lexicon: Lexicon) -> Self:
        """Returns the state of a run that has not begun."""
        listed = lexicon.model_dump(include=_LISTED)
        digest = hashlib.sha256(json.dumps(listed, sort_keys=True).encode()).hexdigest()
        return cls(settings=settings, data_fingerprint=data_fingerprint, lexicon_fingerprint=digest)

    def identity(self) -> str:
        """What the workers of one run have in common."""
        settings = self.settings.model_dump_json(exclude=_LOCAL)
        return self.data_fingerprint + self.lexicon_fingerprint + settings

    def changes_since(self, earlier: Self) -> list[str]:
        """Names what makes this another run than the `earlier` one."""
        now, before = (run.settings.model_dump(exclude=_FREE) for run in (self, earlier))
        changes = [f"{k} was {before[k]!r} and is {now[k]!r}" for k in now if now[k] != before[k]]
        if earlier.data_fingerprint != self.data_fingerprint:
            return ["the data has changed", *changes]
        if earlier.lexicon_fingerprint not in ("", self.lexicon_fingerprint):
            return ["the synonyms, lookup tables or patterns have changed", *changes]
        return changes


class Checkpoint:
    """The folder `MODEL.checkpoint`, beside the model that the run will write."""

    def __init__(self, model: Path) -> None:
        self.folder = model.resolve().with_name(model.resolve().name + ".checkpoint")
        self._file = self.folder / "state.safetensors"

    def exists(self) -> bool:
        return self._file.exists()

    def save(self, state: RunState, variables: Mapping[str, Any], best: Arrays) -> None:
        """Stores the variables as they are now, and the weights of the best epoch."""
        arrays = {f"now/{name}": np.asarray(value.numpy()) for name, value in variables.items()}
        arrays |= {f"best/{name}": array for name, array in best.items()}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise InputError("training diverged (a weight is not finite); lower learning_rate")
        header = {"format_version": str(FORMAT_VERSION), "state": state.model_dump_json()}
        try:
            atomic.remove_drafts(self._file)
            with atomic.replacing(self._file) as draft:
                safetensors.numpy.save_file(arrays, draft, header)
        except (OSError, safetensors.SafetensorError) as error:
            raise InputError(
                f"cannot write {self.folder} ({error}); make room, and go on with --resume"
            ) from error

    @property
    def is_of_earlier_release(self) -> bool:
        with self._open() as stored:
            return int(stored.metadata()["format_version"]) < FORMAT_VERSION

    def stored_state(self) -> RunState:
        with self._open() as stored:
            header = stored.metadata()
            fields = current_state(json.loads(header["state"]), int(header["format_version"]))
            return RunState.model_validate(fields)

    def state(self, run: RunState) -> RunState:
        """Returns the stored state, if it is that of `run`."""
        stored = self.stored_state()
        changes = run.changes_since(stored)
        if not changes and run.frozen_fingerprint not in ("", stored.frozen_fingerprint):
            changes = ["the backbone's weights have changed"]
        if changes:
            raise ChangedError(self.folder, changes)
        return stored.model_copy(
            update={"settings": run.settings, "lexicon_fingerprint": run.lexicon_fingerprint}
        )

    def restore(self, variables: Mapping[str, Any], weight_names: Sequence[str]) -> Arrays:
        """Assigns the variables, and returns the weights of the best epoch, if there is one yet."""
        with self._open() as stored:
            version = int(stored.metadata()["format_version"])
            keys = checkpoint_keys("now", list(variables), version)
            for (name, variable), key in zip(variables.items(), keys, strict=True):
                if not name.startswith(LABEL_NOISE) or key in stored.keys():  # noqa: SIM118
                    variable.assign(stored.get_tensor(key))
            keys = checkpoint_keys("best", weight_names, version)
            if keys[0] not in stored.keys():  # noqa: SIM118 (not a dict)
                return {}
            return dict(zip(weight_names, map(stored.get_tensor, keys), strict=True))

    def remove(self) -> None:
        self._file.unlink(missing_ok=True)
        atomic.remove_drafts(self._file)
        shutil.rmtree(self.folder / "unfinished", ignore_errors=True)  # the draft of format 2
        with suppress(OSError):  # it is gone, or holds files of the user's
            self.folder.rmdir()

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with safetensors.safe_open(self._file, "numpy") as stored:
                if (version := int(stored.metadata()["format_version"])) > FORMAT_VERSION:
                    raise InputError(
                        f"{self.folder} has format version {version}, and this loras_keras reads "
                        f"up to version {FORMAT_VERSION}; upgrade it"
                    )
                yield stored
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            raise InputError(
                f"{self._file} is damaged ({type(error).__name__}); start again with --overwrite "
                "in place of --resume"
            ) from error
