"""Collects what the readers find: examples, problems, and what they leave aside."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from loras_keras.errors import InputError, SeveralProblemsError, printable
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.data.limits import MAX_LINE_CHARACTERS
from loras_keras.parsing.data.trees.spans import SlotSpan, TagScheme, flat_tree
from loras_keras.parsing.data.trees.tree import Tree

MAX_LISTED = 20
_MAX_CAUSE_CHARACTERS = 400

NOT_USED, NOT_READ, KEPT_AS_TEXT = "not used", "not read", "kept as text"
AMBIGUOUS = "ambiguous"  # the split of a file such as `blood_test.csv`
SHIFTED = "a separator in the text seems to have moved the cells after"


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
        declared: Where each intent was defined, in formats that list them.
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
    declared: dict[str, str] = field(default_factory=dict)
    _num_entries: int = 0

    @property
    def num_found(self) -> int:
        """Counts the examples, problems and lexicon entries, to show if a file added any."""
        return len(self.examples) + len(self.problems) + self._num_entries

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
        if not split and self.split == AMBIGUOUS:
            self.split = None  # one error is enough, and no row's to skip
            cause = "the file's name may mean a split or a topic; end it in .test, .dev or .train"
            self.fail(InputError(f"{self.origin}: {cause}, as in bank.test.csv"))
        self.examples.append(
            Example(utterance, tree, split or self.split, self.origin, self.lexicon)
        )

    def add_pieces(self, pieces: Iterable[tuple[Any, Any]], intent: object) -> None:
        """Adds an utterance that comes in pieces: each a text, and its slot's name if it is one."""
        utterance, slots = "", []
        for text, name in pieces:
            if not isinstance(text, str):
                raise InputError('a piece of the utterance has no "text"')
            if name:
                end = len(utterance) + len(text)
                slots.append(SlotSpan(len(utterance), end, label_of(name, "slot's name")))
            utterance += text
        tree = flat_tree(text_of(utterance, "utterance"), label_of(intent, "intent"), slots)
        self.add(utterance, tree)

    def add_synonym(self, entity: str, spelling: object, canonical: str) -> None:
        spelling = self._entry(spelling, "synonym")
        if earlier := self.lexicon.add_synonym(entity, spelling, canonical):
            self.note(f"{spelling!r} as a synonym of {canonical!r}, since it means {earlier!r}")

    def add_value(
        self, entity: object, value: object, synonyms: list[Any] | None = None, maps: bool = True
    ) -> None:
        """Adds a known value. Unless it `maps`, its synonyms are only further values."""
        name = label_of(entity, "entity's name")
        spellings = [self._entry(text, "value") for text in (value, *(synonyms or ()))]
        self.lexicon.values.setdefault(name, []).extend(spellings)
        for spelling in spellings if maps and synonyms is not None else ():
            self.add_synonym(name, spelling, spellings[0])

    def add_pattern(self, entity: object, pattern: object) -> None:
        patterns = self.lexicon.patterns.setdefault(label_of(entity, "entity's name"), {})
        patterns[self._entry(pattern, "pattern")] = self.origin

    def set_language(self, code: object) -> None:
        """The first file that names a language decides."""
        if code and isinstance(code, str):
            self.lexicon.language = self.lexicon.language or code

    def _entry(self, value: object, role: str) -> str:
        self._num_entries += 1
        return label_of(value, role)

    def reject(self, origin: str, cause: str) -> None:
        """Records a problem with one row."""
        self.problems.append(Problem(f"{origin}: {brief(cause, _MAX_CAUSE_CHARACTERS)}", True))

    def fail(self, error: InputError | str) -> None:
        """Records a problem with a whole file."""
        self.problems.append(Problem(str(error), False))

    def note(self, subject: str, heading: str = NOT_USED, origin: str | None = None) -> None:
        """Records that something in the data was left aside, so that the user can be told."""
        self.notes.setdefault((heading, brief(subject, 80)), origin or self.origin)

    def note_keys(self, keys: Iterable[str], used: Container[str], origin: str = "") -> None:
        for key in keys:
            if key not in used:
                self.note(f"the key {key!r}", origin=getattr(key, "origin", origin))  # as in YAML

    def declare(self, intent: object, origin: str) -> None:
        """Records that a file defines an intent, so that it is named if it gets no examples."""
        self.declared.setdefault(str(intent).strip(), origin)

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


def text_of(value: object, role: str) -> str:
    """Returns a value that is usable text. `role` says in an error what the value is for."""
    if value is None or (isinstance(value, str) and not value.strip()):
        raise InputError(f"the {role} is blank")
    if not isinstance(value, str):
        raise InputError(f'"{role}" must be text, got {value!r:.40}')
    if len(value) > MAX_LINE_CHARACTERS:
        raise InputError(
            f"the {role} is longer than the limit of {MAX_LINE_CHARACTERS:,} characters"
        )
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InputError(
            f'"{role}" holds half of a surrogate pair, which is no character'
        ) from None
    return value


def label_of(value: object, role: str) -> str:
    """Returns the name of an intent or a slot, which a file may give as an integer."""
    return text_of(str(value) if type(value) is int else value, role).strip()


def lowered(fields: dict[str, Any]) -> dict[str, Any]:
    return {str(key).strip().lower(): value for key, value in fields.items()}
