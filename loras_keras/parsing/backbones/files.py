"""The files of a checkpoint in a folder."""

import json
from pathlib import Path, PurePath
from typing import Any

from loras_keras.errors import InputError


class Files:
    """A folder. `HubFiles` reads a repository in the same way.

    Attributes:
        source: The name under which `transformers` finds the checkpoint.
        revision: The hub's commit hash, if the files come from there.
    """

    revision: str | None = None

    def __init__(self, source: str) -> None:
        self.source = source

    @property
    def conversion(self) -> str:
        """The Python that saves this checkpoint in the files that we read."""
        calls = (
            f"{part}.from_pretrained({self.source!r})" for part in ("AutoModel", "AutoTokenizer")
        )
        return " and ".join(f"{call}.save_pretrained('converted')" for call in calls)

    def find(self, name: str) -> Path | None:
        """Returns the path of a file, or `None` if the checkpoint has none of that name."""
        path = Path(self.source, name)
        return path if path.is_file() else None

    def need(self, name: str) -> Path:
        if PurePath(name).name != name or not (path := self.find(name)):
            raise self.lacks(f"it has no {name}; use a checkpoint that transformers has saved")
        return path

    def lacks(self, problem: str) -> InputError:
        """Returns the error for a file that was not found."""
        return InputError(problem)

    def json(self, name: str) -> dict[str, Any]:
        """Returns the fields of a file, which are none if it is absent."""
        if not (path := self.find(name)):
            return {}
        try:
            fields = json.loads(path.read_bytes())
        except ValueError:
            fields = None
        if not isinstance(fields, dict):
            raise InputError(f"{path} is not a JSON object; copy or download it again")
        return fields

    def keras_preset(self) -> str:
        """Returns the name under which keras-nlp finds these files."""
        return self.source
