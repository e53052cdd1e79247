"""Finds the utterances whose intent is probably wrong, for `loras check --labels`."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from loras_keras.errors import InputError
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.limits import why_too_long
from loras_keras.parsing.data.markup import marked_up
from loras_keras.parsing.data.spreadsheets import Spreadsheet
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.evaluation.judging import judge
from loras_keras.parsing.training.cross_validation import quiet
from loras_keras.parsing.training.train import train

_SETTINGS: dict[str, Any] = {"network": "sentence_tagger", "ensemble": 5, "smoothing": "robust"}
_LEAST_ODDS = 4  # of the suggested intent against the given one
_FEWEST_OF_INTENT = 3  # with fewer rows, a model that lacks one hardly knows the intent
_COLUMNS = {"suggested": 28, "confidence": 11, "split": 7, "source": 30}
_MARKUP = Spreadsheet("rows to correct", "Rows", {"utterance": 70, "intent": 28, **_COLUMNS})
_TREES = _MARKUP._replace(widths={"utterance": 70, "tree": 70, **_COLUMNS})


class Suspect(NamedTuple):
    index: int  # type: ignore[assignment]
    suggested: str
    confidence: float  # in the suggested intent
    score: float  # 1 minus the probability of the given one


def check_destination(path: Path) -> Path:
    return _MARKUP.check_destination(path, replace=False)


def find_suspects(examples: Sequence[Example], **settings: Any) -> list[Suspect]:
    """Judges each row's root intent by a model that has not seen the row. The worst come first."""
    counts: dict[str, int] = {}
    for row in examples:
        counts[row.tree.name] = counts.get(row.tree.name, 0) + 1
    if "" in counts or len(counts) < 2:
        raise InputError("--labels compares intents, and this data has fewer than two")
    indices = [i for i, row in enumerate(examples) if not why_too_long(row.utterance)]
    rows = [
        replace(examples[i], tree=Tree(examples[i].tree.label), split=None, lexicon=None)
        for i in indices
    ]
    with tempfile.TemporaryDirectory() as scratch, quiet():
        parser = train(rows, Path(scratch, "model"), skip_invalid=True, **_SETTINGS | settings)
        judged = judge(parser, rows, cross_validated=True)
    suspects = []
    for index, (row, _, parse, *_) in zip(indices, judged, strict=True):
        if parse.intents and counts[row.tree.name] >= _FEWEST_OF_INTENT:
            (best, chance), own = parse.intents[0], dict(parse.intents).get(row.tree.name, 0.0)
            if chance > _LEAST_ODDS * own:
                suspects.append(Suspect(index, best, chance, 1 - own))
    return sorted(suspects, key=lambda suspect: suspect.confidence + suspect.score, reverse=True)


def write_rows(examples: Sequence[Example], suspects: Sequence[Suspect], path: Path) -> None:
    """Writes all rows, the suspects first, as a table that `loras train` reads."""
    by_index = {suspect.index: suspect for suspect in suspects}
    texts = [marked_up(row.utterance, row.tree) for row in examples]
    is_markup = None not in texts
    table: list[list[str | float]] = []
    for index in [*by_index, *(i for i in range(len(examples)) if i not in by_index)]:
        row, suspect = examples[index], by_index.get(index)
        labelled = (
            (texts[index] or "", row.tree.name) if is_markup else (row.utterance, str(row.tree))
        )
        advice = (suspect.suggested, round(suspect.confidence, 2)) if suspect else ("", "")
        table.append([*labelled, *advice, row.split or "", row.origin])
    (_MARKUP if is_markup else _TREES).write(table, path)
