"""Collects what the readers find: examples, problems, and what they leave aside."""

from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import NamedTuple, Self

from loras_keras.errors import InputError, SeveralProblemsError, printable
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.trees.tree import Tree

MAX_LISTED = 20
_MAX_CAUSE_CHARACTERS = 400

NOT_USED, NOT_READ, KEPT_AS_TEXT = "not used", "not read", "kept as text"


class NotDataError(InputError):
    """A file shows no sign of holding labelled utterances."""


class UnreadableError(InputError):
    """A file cannot be opened as text or as a workbook."""


class Problem(NamedTuple):
    message: str
    of_row: bool  # only a row can be skipped


class Collector:
    """One read, of any number of files.

    A reader handles each row inside `with collector.row(origin):`. An `InputError` there is
    recorded as that row's problem, and the reader goes on.
    """

    def __init__(self, columns: Mapping[str, str], labelled: bool = True) -> None:
        self.columns = columns
        self.labelled = labelled
        self.examples: list[Example] = []
        self.problems: list[Problem] = []
        self.notes: dict[tuple[str, str], str] = {}  # (heading, thing) -> where it first came
        self.columns_found: set[str] = set()
        self.origin = ""
        # About the file or sheet at hand:
        self.split: str | None = None
        self.has_markup = False

    @property
    def progress(self) -> tuple[int, int]:
        return len(self.examples), len(self.problems)

    def row(self, origin: str) -> Self:
        self.origin = origin
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        if isinstance(error, InputError):
            self.reject(self.origin, str(error))
            return True
        return False

    def add(self, utterance: str, tree: Tree, split: str | None = None) -> None:
        self.examples.append(Example(utterance, tree, split or self.split, self.origin))

    def reject(self, origin: str, cause: str) -> None:
        self.problems.append(Problem(f"{origin}: {brief(cause, _MAX_CAUSE_CHARACTERS)}", True))

    def fail(self, error: InputError | str) -> None:
        """Records a problem with a whole file."""
        self.problems.append(Problem(str(error), False))

    def take_back(self, kept: int) -> str | None:
        """Forgets the problems after the first `kept`, and returns the first of them."""
        self.problems, later = self.problems[:kept], self.problems[kept:]
        return later[0].message if later else None

    def note(self, thing: str, heading: str = NOT_USED, origin: str | None = None) -> None:
        self.notes.setdefault((heading, brief(thing, 80)), origin or self.origin)

    def raise_problems(self, skip_invalid: bool) -> None:
        skip = skip_invalid and (self.examples or not all(p.of_row for p in self.problems))
        messages = [p.message for p in self.problems if not (skip and p.of_row)]
        if len(messages) == 1:
            raise InputError(printable(messages[0]))
        if messages:
            can_skip = self.examples and all(problem.of_row for problem in self.problems)
            advice = "; fix them, or leave their rows out with --skip-invalid" if can_skip else ""
            shown = f", of which {MAX_LISTED} are shown" if len(messages) > MAX_LISTED else ""
            total = f"{len(messages):,} problems in all{shown}{advice}"
            raise SeveralProblemsError("\n".join([*map(printable, messages[:MAX_LISTED]), total]))


def listing(title: str, lines: Sequence[str], most: int = MAX_LISTED) -> str:
    return "\n  ".join([title, *map(printable, capped(lines, most))])


def capped(items: Sequence[str], most: int = MAX_LISTED) -> list[str]:
    rest = len(items) - most
    return [*items[:most], f"and {rest:,} more"] if rest > 0 else list(items)


def brief(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
