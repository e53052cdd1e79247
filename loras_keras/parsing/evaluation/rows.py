"""Chooses the rows to judge a parser on."""

import logging
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from loras_keras.errors import InputError, printable
from loras_keras.parsing.data.collector import capped
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.data.holdout import digest, hold_out, with_splits, without_repeats
from loras_keras.parsing.data.jsonl import fingerprint
from loras_keras.parsing.data.out_of_scope import means_out_of_scope
from loras_keras.parsing.data.reading import Data, gather, select
from loras_keras.parsing.data.splits import split_named
from loras_keras.parsing.data.trees.tree import signature
from loras_keras.parsing.parser import Parser
from loras_keras.parsing.saved_rows import rows_folder

logger = logging.getLogger(__name__)

_PREFERRED = "test", "valid"
_DESCRIPTIONS = {
    "train": "the training split",
    "valid": "the validation split",
    "test": "the test split",
}


class Chosen(NamedTuple):
    rows: Sequence[Example]
    split: str | None
    description: str
    cross_validated: bool = False  # whether each training row is judged without its fold


def choose_rows(
    parser: Parser,
    data: Data | None = None,
    split: str | None = None,
    preferred: Sequence[str] = _PREFERRED,
    **reading: Any,
) -> Chosen:
    """Returns `split`, or else the first `preferred` split that the data has, or else all rows.

    Training rows that have a fold stand in for validation rows that the data lacks.
    """
    split = split_named(split)
    settings, trained_on = parser.card.settings, parser.saved_rows.trained_on
    examples = _saved_rows(parser) if data is None else gather(data, **reading)
    source = _name_of(data)
    is_training_data = data is None or fingerprint(examples) == parser.card.data_fingerprint
    if data is not None and is_training_data:
        examples = without_repeats(with_splits(examples), trained_on)
        if not settings.trains_on_all_rows:
            assert settings.holdout is not None
            examples = hold_out(examples, settings.holdout, settings.seed, trained_on)
    if data is not None and (settings.trains_on_all_rows or not is_training_data):
        warn_if_unlisted(parser)

    present = {example.split for example in examples}
    with_fold = [row for row in examples if parser.fold_of(row.utterance) != NO_FOLD]
    stands_in = is_training_data and bool(with_fold) and "valid" not in present
    present |= {"valid"} if stands_in else set()
    split = split or next((name for name in preferred if name in present), None)
    how = "before it was trained on" if settings.rejoin else "by a head that has not seen it"
    if split == "valid" and stands_in:
        which = "the late training rows" if settings.rejoin else "the training rows"
        description = f"{which} of {source}, each judged {how}"
        return Chosen(select(with_fold, "train", source), split, description, cross_validated=True)
    if split is None:
        rows = unseen(parser, examples, cross_validated=True)
        if not trained_on and len(rows) < len(examples) / 2 and parser.folder:
            raise InputError(
                f"the model trained on most of these rows, and cannot be judged on them without "
                f"{rows_folder(parser.folder)}; copy that folder along with the model, or pass new "
                "rows"
            )
        if not rows and parser.card.bits == 8:
            raise InputError("the 8-bit export has trained on all of these rows; pass new rows")
        rows = rows or list(examples)
        note = f", less {seen} that it trained on" if (seen := len(examples) - len(rows)) else ""
        note += f"; each training row among them was judged {how}" if with_fold else ""
        which = "the rows" if note else "all rows"
        return Chosen(rows, None, f"{which} of {source}{note}", bool(with_fold))
    description = f"{_DESCRIPTIONS[split]} of {source}"
    if split == "valid" and is_training_data:
        uses = "fitted" if settings.trains_on_all_rows else "chose the epoch and fitted"
        description += f", which also {uses} the confidence"
    return Chosen(select(examples, split, source), split, description)


def given_rows(data: Data, split: str | None = None, **reading: Any) -> Chosen:
    """Chooses as `choose_rows` does, but by the data alone, so that no model is favoured."""
    examples, source = gather(data, **reading), _name_of(data)
    present = {example.split for example in examples}
    split = split_named(split) or next((name for name in _PREFERRED if name in present), None)
    if split is None:
        return Chosen(examples, None, f"all rows of {source}")
    rows = select(examples, split, source)
    others = f", without its {len(examples) - len(rows):,} other rows" if len(present) > 1 else ""
    return Chosen(rows, split, f"{_DESCRIPTIONS[split]} of {source}{others}")


def distinct(rows: Sequence[Example]) -> list[Example]:
    """Returns the first of each set of equal rows, since a copy is no further evidence."""
    firsts: dict[object, Example] = {}
    for row in rows:
        firsts.setdefault((digest(row.utterance), signature(row.tree, words=False)), row)
    return list(firsts.values())


def unseen(parser: Parser, rows: Sequence[Example], cross_validated: bool = False) -> list[Example]:
    """Returns the rows that the parser has not seen, or can judge as if it had not.

    A model that came without its list of rows still knows them by their sentence vectors.
    """
    if not (trained_on := parser.saved_rows.trained_on) and parser.scope and parser.folder:
        remembers, bits = parser.scope.remembers, parser.card.bits
        pairs = zip(rows, parser.guess([row.utterance for row in rows]), strict=True)
        return [row for row, guess in pairs if not (guess.tree and remembers(guess.vector, bits))]
    return [
        row
        for row in rows
        if digest(row.utterance) not in trained_on
        or (cross_validated and parser.fold_of(row.utterance) != NO_FOLD)
    ]


def unseen_by_all(others: Sequence[Parser], chosen: Chosen) -> Chosen:
    """Narrows one parser's cross-validated rows to those that would flatter none of the others."""
    rows = chosen.rows
    for parser in others:
        rows = unseen(parser, rows, cross_validated=True)
    if not rows:
        raise InputError("one model or another has seen each of these rows; pass new rows")
    seen = len(chosen.rows) - len(rows)
    note = f", less {seen} that another model has seen" if seen else ""
    return chosen._replace(rows=rows, description=chosen.description + note)


def warn_if_unlisted(parser: Parser) -> None:
    if parser.folder and not parser.saved_rows.trained_on:
        logger.warning(
            f"Without {rows_folder(parser.folder)}, the model's training rows are unknown; see "
            "that none is among these."
        )


def warn_of_training_rows(parser: Parser, chosen: Chosen) -> set[str]:
    """Returns the utterances that the model trained on, unless those were asked for."""
    if chosen.split == "train":
        return set()
    new = unseen(parser, chosen.rows, chosen.cross_validated)
    if seen := len(chosen.rows) - len(new):
        logger.warning(f"The model trained on {seen} of these {len(chosen.rows)} utterances.")
    return {row.utterance for row in chosen.rows} - {row.utterance for row in new}


def warn_of_unknown_intents(parser: Parser, rows: Sequence[Example]) -> None:
    unknown = {row.tree.name for row in rows} - {"", *parser.card.rules.intents}
    if names := sorted(name for name in unknown if not means_out_of_scope(name)):
        logger.warning(
            f"The model has no intent {printable(', '.join(capped(names)))}, so it cannot answer "
            "those rows rightly. Give the intent out_of_scope to messages that it should refuse."
        )


def _name_of(data: Data | None) -> str:
    if data is None:
        return "the data saved with the model"
    sources = [data] if isinstance(data, str | os.PathLike) else data
    names = [str(item) for item in sources if not isinstance(item, Example)]
    return " and ".join(names) if 0 < len(names) == len(sources) <= 3 else "the given data"


def _saved_rows(parser: Parser) -> Sequence[Example]:
    if (folder := parser.folder) is None:
        raise InputError("only the chief's parser has saved rows; pass the data to score")
    rows, trained_on, _ = parser.saved_rows
    if trained_on and not rows:
        raise InputError("the model had seen all of its rows, so none can score it; pass new rows")
    if not rows:
        raise InputError(
            f"the rows that were saved with this model are not in {rows_folder(folder)}; copy "
            "that folder along with the model, or pass the data to score"
        )
    return rows
