"""What a reader is, and the file that it is handed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from loras_keras.parsing.data.collector import Collector
from loras_keras.parsing.data.documents import read_text, split_lines
from loras_keras.parsing.data.limits import MAX_LINE_CHARACTERS

HEAD_LINES = 50  # how far down a header, or another sign of a format, is looked for


@dataclass
class DataFile:
    """A file that is about to be read. Its text is loaded on first use, and only once."""

    path: Path
    encoding: str | None = None

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @cached_property
    def text(self) -> str:
        """The text, with `\\n` for every line end and without a byte-order mark."""
        return read_text(self.path, self.encoding)

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.path, self.text)

    @cached_property
    def head(self) -> list[str]:
        """The first lines, which are enough to recognise most formats."""
        return split_lines(self.path, self.text[: 2 * MAX_LINE_CHARACTERS])[:HEAD_LINES]


@dataclass(frozen=True)
class Reader:
    """Reads one file format. Most readers need only `read` and `suffixes`.

    Readers are asked once each, from the last registered to the first, and the first that
    recognises a file reads it. So a new one can take its files from a more general one.

    Attributes:
        read: Adds the file's examples to the collector. It handles each row inside
            `with collector.row(f"{file.path}:{line}"):`, where an `InputError` becomes that
            row's problem. It raises `NotDataError` for a file that holds something else, which
            a folder may then pass over.
        suffixes: The suffixes, in lower case, of the files that it takes from a folder. A format
            whose files have fixed names lists those names.
        recognises: Says whether a file is in this format. By default, its suffix decides.
        opens_path: Whether `read` opens `file.path` itself, as for an archive or a folder. If
            not, the file must be text, and a blank file is passed over.
        recognises_folder: Says whether a folder is one data set, which `read` then gets whole.
        project_data: Returns the subfolder with the examples, if a folder is a project of the
            tool that writes this format.

    Example:

    >>> from loras_keras.parsing.data.records import add_record
    >>> def read_arrows(file, collector):
    ...     for number, line in enumerate(file.lines, 1):
    ...         if line.strip():
    ...             with collector.row(f"{file.path}:{number}"):
    ...                 utterance, _, intent = line.partition("->")
    ...                 add_record({"utterance": utterance, "intent": intent}, collector)
    >>> reader = Reader(read_arrows, suffixes=(".arrows",))

    `READERS.register("arrows", reader)` then makes the format known everywhere.
    """

    read: Callable[[DataFile, Collector], None]
    suffixes: tuple[str, ...]
    recognises: Callable[[DataFile], bool] | None = None
    opens_path: bool = False
    recognises_folder: Callable[[Path], bool] = lambda folder: False
    project_data: Callable[[Path], Path | None] = lambda folder: None
