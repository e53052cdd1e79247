"""Where a run writes: what `resume` and `overwrite` allow, given what is there already."""

import hashlib
import logging
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import safetensors

from loras_keras.errors import InputError
from loras_keras.parsing import storage
from loras_keras.parsing.engines.conversion import add_graph
from loras_keras.parsing.engines.keras_files import write_network
from loras_keras.parsing.migrations import SETTINGS_BEFORE_3, SETTINGS_BEFORE_4
from loras_keras.parsing.networks.parser_network import ParserNetwork
from loras_keras.parsing.parser import Parser
from loras_keras.parsing.saved_rows import SavedRows, sample_of
from loras_keras.parsing.settings import AUTO, Settings
from loras_keras.parsing.training.checkpoint import Checkpoint, RunState
from loras_keras.parsing.training.devices import Devices
from loras_keras.utils import atomic

logger = logging.getLogger(__name__)

_CHANGED_DEFAULTS = {*SETTINGS_BEFORE_3, *SETTINGS_BEFORE_4, "backbone", "epochs", "accumulate"}


@contextmanager
def claimed(folder: Path, devices: Devices) -> Iterator[None]:
    """Keeps other runs out of `folder`, and clears away the drafts of a killed one."""
    with ExitStack() as stack:
        with devices.together():
            if devices.is_chief:
                stack.enter_context(_locked(folder))
                storage.remove_drafts(folder)
        yield


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system frees the lock when its process ends, however it ends."""
    path = atomic.check_writable(folder).resolve()
    path = path.with_name(f".{path.name}.lock")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(path).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"another run is training into {folder}; wait for it, or name another folder"
        ) from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows deletes it on release
                path.unlink()


def with_earlier_defaults(settings: Settings, folder: Path, overwrite: bool) -> Settings:
    """Lets a run go on under another CPU's precision, or after a release with other defaults."""
    checkpoint = Checkpoint(folder)
    if checkpoint.exists():
        before, is_old = checkpoint.stored_state().settings, checkpoint.is_of_earlier_release
    elif (folder / storage.CARD).exists() and not overwrite:
        card = storage.read_card(folder)
        before, is_old = card.settings, not card.checksums
    else:
        return settings
    kept: dict[str, Any] = {"precision": settings.precision or before.precision}
    if is_old:
        given = settings.model_dump(exclude_unset=True).items()
        named = {key for key, value in given if value not in (None, AUTO)}
        kept |= before.model_dump(include=_CHANGED_DEFAULTS - named)
    if before.smoothing == "loras" and "smoothing" not in settings.model_fields_set:
        return settings.model_copy(update=kept | {"smoothing": "loras"})
    return settings.model_copy(update=kept)


class Destination:
    """The model folder and its checkpoint. It refuses a run before any slow work.

    Attributes:
        is_done: Whether a resumed run finds its own finished model, and has nothing left to do.
    """

    def __init__(
        self, folder: Path, run: RunState, overwrite: bool, resume: bool, devices: Devices
    ) -> None:
        self._folder, self._run, self._devices = folder, run, devices
        self.checkpoint = Checkpoint(folder)
        self._resumes = resume and self.checkpoint.exists()
        if not devices.agree(zlib.crc32(run.identity().encode())):
            raise InputError("the workers differ in their settings or data; give all the same")
        with devices.together():
            # A kill can fall between writing the model and removing the checkpoint.
            has_model = resume and not overwrite and self._holds_own_model()
            self._overwrite = overwrite or has_model
            self.is_done = has_model and not self._resumes
            if devices.is_chief:
                self._check(resume)
            step = -1 if self.is_done else 0  # the workers must agree on all three cases
            if self._resumes:
                step = self.checkpoint.state(run).step
        if not devices.agree(step):
            name = folder.name if devices.total(self.is_done) else self.checkpoint.folder.name
            raise InputError(
                f"the workers do not all see the same folder {name}; copy the chief's to each of "
                "them, or use a shared disk"
            )
        if resume and not step:
            logger.info(f"There is no {self.checkpoint.folder}, so training starts afresh")

    def starting_state(self, network: ParserNetwork) -> RunState:
        """A checkpoint lacks the frozen weights, so it holds for the same ones only."""
        frozen = hashlib.sha256()
        for weight in network.transformer_weights().values():
            if not weight.trainable:
                frozen.update(weight.numpy())
        if self._run.settings.init_from:  # the labels do not follow from the data alone
            frozen.update(repr(network.grammar).encode())
        run = self._run.model_copy(update={"frozen_fingerprint": frozen.hexdigest()})
        if not self._devices.agree(zlib.crc32(frozen.digest())):
            raise InputError("the workers differ in their backbone's weights; give all the same")
        if self._resumes:
            return self.checkpoint.state(run)
        self.checkpoint.remove()  # or a later --resume could go on with the run given up
        return run

    def write(self, model: Parser, *contents: Any) -> None:
        """Once the chief has written the model, each worker removes its checkpoint."""
        with self._devices.together():
            if self._devices.is_chief:
                self._write(model, *contents)
        self.checkpoint.remove()

    def _check(self, resume: bool) -> None:
        if self.checkpoint.exists() and not self._overwrite:
            if (self._folder / storage.CARD).exists():
                raise InputError(
                    f"{self._folder} holds a model, and {self.checkpoint.folder} an interrupted "
                    "run; pass both --resume and --overwrite to go on and then replace the model"
                )
            if not resume:
                raise InputError(
                    f"{self.checkpoint.folder} holds an interrupted run; pass --resume to go on "
                    "with it, or --overwrite to start again"
                )
        storage.check_destination(self._folder, self._overwrite)

    def _write(self, model: Parser, label_embeddings: Any, rows: SavedRows) -> None:
        def fill(draft: Path) -> None:
            write_network(draft, model.network, model.scope, label_embeddings)
            add_graph(draft, model.card, model.network, model.engine, sample_of(rows.held_out))

        folder = self._folder
        storage.check_destination(folder, self._overwrite)
        try:
            storage.write(folder, model.card, fill, rows)
        except (OSError, safetensors.SafetensorError) as error:
            raise InputError(
                f"cannot write {folder} ({error}); make room, and finish with --resume"
            ) from error
        logger.info(f"Saved the model to {folder}")

    def _holds_own_model(self) -> bool:
        if not (self._folder / storage.CARD).exists():
            return False
        card = storage.read_card(self._folder)
        earlier = RunState.of(card.settings, card.data_fingerprint, card.lexicon)
        if not card.checksums:  # formats 1 to 3 made other tables of the same files
            earlier.lexicon_fingerprint = ""
        return not self._run.changes_since(earlier)
