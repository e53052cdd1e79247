"""The spreadsheet of the rows that a parser got wrong."""

from collections.abc import Sequence
from pathlib import Path

from loras_keras.parsing.data.spreadsheets import Spreadsheet
from loras_keras.parsing.evaluation.judging import Judged, mistakes
from loras_keras.parsing.evaluation.label_scores import describe_mistake

_WIDTHS = {
    "confidence": 11,
    "utterance": 60,
    "mistake": 40,
    "expected": 70,
    "predicted": 70,
    "source": 30,
}
_ERRORS = Spreadsheet("wrong rows", "Mistakes", _WIDTHS)

check_destination = _ERRORS.check_destination


def write_errors(judged: Sequence[Judged], path: Path) -> None:
    table: list[list[str | float]] = []
    for row in mistakes(judged):
        example, parse = row.example, row.parse
        texts = describe_mistake(row), str(example.tree), parse.tree, example.origin
        table.append([round(parse.confidence, 4), example.utterance, *texts])
    _ERRORS.write(table, path)
