"""Collects what the readers find: examples, problems, and what they leave aside."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from loras_keras.errors import InputError, SeveralProblemsError, printable
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.fields import label_of
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.data.trees.spans import TagScheme
from loras_keras.parsing.data.trees.tree import Tree

MAX_LISTED = 20
_MAX_CAUSE_CHARACTERS = 400

NOT_USED, NOT_READ, KEPT_AS_TEXT = "not used", "not read", "kept as text"
SHIFTED = "probably shifted by a separator in the text, which needs quotation marks"


class NotDataError(InputError):
    """A file shows no sign of holding labelled utterances."""


class UnreadableError(InputError):
    """A file cannot be opened as text or as a workbook."""


class Problem(NamedTuple):
    message: str
    of_row: bool  # only a row can be skipped


@dataclass
class Collector:
    """Holds the results of one call to `read`, which may cover any number of files.

    A reader handles each row inside `with collector.row(origin):`. An `InputError` there is
    recorded as that row's problem, and the reader goes on to the next row.

    Attributes:
        columns: The user's names for columns, by their roles.
        format: The name of the format that the user asked for.
        encoding: The text encoding that the user named.
        labelled: Whether rows need labels. They need none when they are only to be parsed.
        notes: Where each thing that was left aside first occurred, by its heading and subject.
        columns_seen: The normalised names of all columns and JSON keys so far.
        origin: The file and line of the current row.
        split: The split that the name of the current file or sheet implies.
        has_markup: Whether the current file or sheet marks any slot inside an utterance.
        tag_scheme: How the tags of the current file begin a slot.
        lexicon: The synonyms, values and patterns so far. All examples share it.
    """

    columns: Mapping[str, str]
    format: str | None = None
    encoding: str | None = None
    labelled: bool = True
    examples: list[Example] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: dict[tuple[str, str], str] = field(default_factory=dict)
    columns_seen: set[str] = field(default_factory=set)
    origin: str = ""
    split: str | None = None
    has_markup: bool = False
    tag_scheme: TagScheme = field(default_factory=TagScheme)
    lexicon: Lexicon = field(default_factory=Lexicon)
    _num_entries: int = 0

    @property
    def progress(self) -> tuple[int, int, int]:
        """The numbers of examples, problems and lexicon entries, to show if a file added any."""
        return len(self.examples), len(self.problems), self._num_entries

    def go_back(self, progress: tuple[int, int, int]) -> None:
        del self.examples[progress[0] :], self.problems[progress[1] :]

    def row(self, origin: str) -> Self:
        self.origin = origin
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, InputError):
            self.reject(self.origin, str(error))
            return True
        return False

    def add(self, utterance: str, tree: Tree, split: str | None = None) -> None:
        self.examples.append(
            Example(utterance, tree, split or self.split, self.origin, self.lexicon)
        )

    def add_synonym(self, entity: str, spelling: object, canonical: str) -> None:
        spelling = self._entry(spelling, "synonym")
        if earlier := self.lexicon.add_synonym(entity, spelling, canonical):
            self.note(f"{spelling!r} as a synonym of {canonical!r}, since it means {earlier!r}")

    def add_value(
        self, entity: str, value: object, synonyms: object = None, maps: bool = True
    ) -> None:
        """Adds a known value. Unless it `maps`, its synonyms are only further values."""
        if not isinstance(synonyms, list | None):
            raise InputError(f"the synonyms must be a list, got {synonyms!r:.40}")
        spellings = [self._entry(text, "value") for text in (value, *(synonyms or ()))]
        self.lexicon.values.setdefault(entity, []).extend(spellings)
        for spelling in spellings if maps and synonyms is not None else ():
            self.add_synonym(entity, spelling, spellings[0])

    def add_pattern(self, entity: str, pattern: object) -> None:
        self.lexicon.patterns.setdefault(entity, {})[self._entry(pattern, "pattern")] = self.origin

    def _entry(self, value: object, role: str) -> str:
        self._num_entries += 1
        return label_of(value, role)

    def reject(self, origin: str, cause: str) -> None:
        """Records a problem with one row."""
        self.problems.append(Problem(f"{origin}: {brief(cause, _MAX_CAUSE_CHARACTERS)}", True))

    def fail(self, error: InputError | str) -> None:
        """Records a problem with a whole file."""
        self.problems.append(Problem(str(error), False))

    def take_back(self, kept: int) -> str | None:
        """Forgets the problems after the first `kept`, and returns the first of them."""
        self.problems, later = self.problems[:kept], self.problems[kept:]
        return later[0].message if later else None

    def note(self, subject: str, heading: str = NOT_USED, origin: str | None = None) -> None:
        """Records that something in the data was left aside, so that the user can be told."""
        self.notes.setdefault((heading, brief(subject, 80)), origin or self.origin)

    def notes_under(self, heading: str) -> list[tuple[str, str]]:
        """Returns the subject and the origin of each note that has this heading."""
        return [(key[1], origin) for key, origin in self.notes.items() if key[0] == heading]

    def raise_problems(self, skip_invalid: bool) -> None:
        """Raises one error for all the problems that cannot be skipped."""
        only_rows = all(problem.of_row for problem in self.problems)
        skip = skip_invalid and (self.examples or not only_rows)
        messages = [message for message, of_row in self.problems if not (skip and of_row)]
        if len(messages) == 1:
            raise InputError(printable(messages[0]))
        if messages:
            can_skip = self.examples and only_rows
            advice = "; fix them, or leave their rows out with --skip-invalid" if can_skip else ""
            shown = f", of which {MAX_LISTED} are shown" if len(messages) > MAX_LISTED else ""
            total = f"{len(messages):,} problems in all{shown}{advice}"
            raise SeveralProblemsError("\n".join([*map(printable, messages[:MAX_LISTED]), total]))


def listing(title: str, lines: Sequence[str], limit: int = MAX_LISTED) -> str:
    return "\n  ".join([title, *map(printable, capped(lines, limit))])


def capped(items: Sequence[str], limit: int = MAX_LISTED) -> list[str]:
    hidden = len(items) - limit
    return [*items[:limit], f"and {hidden:,} more"] if hidden > 0 else list(items)


def brief(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
