"""The files of a repository on the Hugging Face hub, each downloaded when it is first needed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub as client
from huggingface_hub import errors, utils

from loras_keras.errors import InputError
from loras_keras.parsing.backbones.files import Files

_CONFIG = "config.json"
_MISSING = (
    "there is no such folder, and the hub has no such repository or revision for you; check the "
    "name, or log in with `hf auth login` if it is private"
)
_PROBLEMS = {
    errors.HFValidationError: "that is neither a folder nor a name of the form owner/name",
    errors.GatedRepoError: (
        "the repository is gated; accept its terms on its page on the hub, and log in with "
        "`hf auth login`"
    ),
    errors.RevisionNotFoundError: (
        "the repository has no such revision; name one of its branches, tags or commits after the @"
    ),
    errors.RemoteEntryNotFoundError: (
        f"the hub has no {_CONFIG} under that name; name a model that transformers has saved"
    ),
}


class HubFiles(Files):
    """Takes all files from one commit, and from the cache if the hub does not answer.

    Args:
        name: `owner/name`, which may end in `@revision`.
    """

    def __init__(self, name: str) -> None:
        repository, _, wanted = name.partition("@")
        super().__init__(repository)
        self._wanted = wanted or None
        self._failure: Exception | None = None
        with _quiet():
            try:  # a download would try again for half a minute before it gave up
                url = client.hf_hub_url(repository, _CONFIG, revision=self._wanted)
                client.get_hf_file_metadata(url)
            except Exception as error:  # each version of the client has its own HTTP library
                self._failure = error
            try:
                self.revision = self._download(_CONFIG, self._wanted).parent.name
            except Exception as error:
                raise _explained(self._failure or error) from error

    def find(self, name: str) -> Path | None:
        """Offline, a file that the cache lacks counts as absent, as it does in `transformers`."""
        cached = client.try_to_load_from_cache(self.source, name, revision=self.revision)
        if cached is not None or self._failure:  # the cache also notes what a commit lacks
            return Path(cached) if isinstance(cached, str) else None
        with _quiet():
            try:
                return self._download(name, self.revision)
            except Exception as error:
                if _status(error) == 404:
                    return None
                raise _explained(error) from error

    def lacks(self, problem: str) -> InputError:
        return _explained(self._failure) if self._failure else super().lacks(problem)

    def keras_preset(self) -> str:
        if self._wanted:
            raise InputError("keras-nlp takes no revision; download that one, and name its folder")
        return f"hf://{self.source}"

    def _download(self, name: str, revision: str | None) -> Path:
        offline = self._failure is not None
        return Path(
            client.hf_hub_download(self.source, name, revision=revision, local_files_only=offline)
        )


def _cause(error: BaseException) -> BaseException:
    """The client wraps a failed request in an error that says the cache lacks the file too."""
    is_wrapper = isinstance(error, errors.LocalEntryNotFoundError)
    return (error.__cause__ or error) if is_wrapper else error


def _status(error: BaseException) -> int | None:
    cause = _cause(error)
    return cause.response.status_code if isinstance(cause, errors.HfHubHTTPError) else None


def _explained(error: BaseException) -> InputError:
    error, status = _cause(error), _status(error)
    for kind, problem in _PROBLEMS.items():
        if isinstance(error, kind):
            return InputError(problem)
    if status in (401, 403, 404):  # a mirror of the hub may give no more than the status
        return InputError(_MISSING)
    if status:
        return InputError(f"the hub answered with HTTP status {status}; try again later")
    if isinstance(error, OSError) and error.strerror and not isinstance(error, ConnectionError):
        return InputError(
            f"the download could not be stored ({error.strerror}); set HF_HOME to a folder that "
            "you can write, with enough room"
        )
    return InputError(
        f"the hub cannot be reached ({type(error).__name__}), and the cache lacks the model; "
        "check the connection and HF_HUB_OFFLINE, or use --backbone tiny, which needs no download"
    )


@contextmanager
def _quiet() -> Iterator[None]:
    """Hides the client's advice on tokens and its retries, and keeps its progress bars."""
    logger = utils.logging.get_logger()
    level = logger.level
    logger.setLevel(level if 0 < level < logging.WARNING else logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
