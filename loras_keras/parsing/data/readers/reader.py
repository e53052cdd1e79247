"""What a reader is, and the file that it is handed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from loras_keras.parsing.data.collector import Collector, UnreadableError
from loras_keras.parsing.data.limits import MAX_LINE_CHARACTERS
from loras_keras.parsing.data.text_files import read_text, split_lines

HEAD_LINES = 50  # how far down a header, or another sign of a format, is looked for


@dataclass
class DataFile:
    """A file that is about to be read. Its text is loaded on first use, and only once."""

    path: Path
    encoding: str | None = None

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def text(self) -> str:
        """The text, with `\\n` for every line end and without a byte-order mark."""
        if isinstance(self._text_or_error, UnreadableError):
            raise self._text_or_error
        return self._text_or_error

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.path, self.text)

    @cached_property
    def head(self) -> list[str]:
        """The first lines, which are enough to recognise most formats."""
        return split_lines(self.path, self.text[: 2 * MAX_LINE_CHARACTERS])[:HEAD_LINES]

    @cached_property
    def _text_or_error(self) -> str | UnreadableError:
        try:
            return read_text(self.path, self.encoding)
        except UnreadableError as error:  # it is kept, since a pipe cannot be read again
            return error


@dataclass(frozen=True)
class Reader:
    """Reads one file format. Most readers need only `read` and `suffixes`.

    A file goes to the reader that `recognises` it, or else to one that it `resembles`. Readers
    are asked from the last registered to the first, so a new one can take its files from a more
    general one. A reader that has neither test recognises every file with one of its suffixes.

    Attributes:
        read: Adds the file's examples to the collector. It handles each row inside
            `with collector.row(f"{file.path}:{line}"):`, where an `InputError` becomes that
            row's problem. It raises `NotDataError` for a file that holds something else, which
            a folder may then pass over.
        suffixes: The suffixes, in lower case, of the files that it takes from a folder. A format
            whose files have fixed names lists those names.
        recognises: Says whether a file is surely in this format.
        resembles: Says whether a file may be in this format. It also gets the collector, which
            knows the user's names for columns.
        opens_path: Whether `read` opens `file.path` itself, as for an archive or a folder. If
            not, the file must be text, and a blank file is passed over.
        recognises_folder: Says whether a folder is one data set, which `read` then gets whole.
        project_data: Returns the subfolder with the examples, if a folder is a project of the
            tool that writes this format.
        table_suffixes: Those of the suffixes that only data has. Such a file in a folder must be
            readable, and the text files and subfolders beside it are passed over.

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
    resembles: Callable[[DataFile, Collector], bool] | None = None
    opens_path: bool = False
    recognises_folder: Callable[[Path], bool] = lambda folder: False
    project_data: Callable[[Path], Path | None] = lambda folder: None
    table_suffixes: tuple[str, ...] = ()
