"""Chooses the rows to judge a parser on."""

import logging
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from loras_keras.errors import InputError
from loras_keras.parsing import storage
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.data.holdout import digest, hold_out, with_splits
from loras_keras.parsing.data.jsonl import fingerprint
from loras_keras.parsing.data.reading import Data, gather, select
from loras_keras.parsing.data.splits import split_named
from loras_keras.parsing.parser import Parser, model_of

logger = logging.getLogger(__name__)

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
    preferred: Sequence[str] = ("test", "valid"),
    **reading: Any,
) -> Chosen:
    """Returns `split`, or else the first `preferred` split that the data has, or else all rows.

    An ensemble's training rows stand in for validation rows that its data lacks.
    """
    card, split = model_of(parser).card, split_named(split)
    examples = _saved_rows(parser) if data is None else gather(data, **reading)
    sources = [data] if isinstance(data, str | os.PathLike) else data or []
    names = [str(item) for item in sources if not isinstance(item, Example)]
    source = " and ".join(names) if 0 < len(names) == len(sources) <= 3 else "the given data"
    trained_on = storage.read_trained_on(model_of(parser).folder)
    is_training_data = data is None or fingerprint(examples) == card.data_fingerprint
    is_ensemble = model_of(parser).network.members > 1
    if data is None:
        source = "the data saved with the model"
    elif is_training_data:
        examples = with_splits(examples)
        if not is_ensemble:
            examples = hold_out(examples, card.settings.holdout, card.settings.seed, trained_on)
    if not trained_on and data is not None and (is_ensemble or not is_training_data):
        logger.warning("The model does not list its training rows; see that none is among these.")

    present = {example.split for example in examples}
    stands_in = is_training_data and is_ensemble and bool(trained_on) and "valid" not in present
    present |= {"valid"} if stands_in else set()
    split = split or next((name for name in preferred if name in present), None)
    if split == "valid" and stands_in:
        description = f"the training rows of {source}, each judged by a head that has not seen it"
        return Chosen(select(examples, "train", source), split, description, cross_validated=True)
    if split is None:
        has_folds = is_ensemble and any(digest(row.utterance) in trained_on for row in examples)
        note = ", a training row being judged by a head that has not seen it" if has_folds else ""
        return Chosen(examples, None, f"all rows of {source}{note}", has_folds)
    description = f"{_DESCRIPTIONS[split]} of {source}"
    if split == "valid" and is_training_data:
        uses = "fitted" if is_ensemble else "chose the epoch and fitted"
        description += f", which also {uses} the confidence"
    return Chosen(select(examples, split, source), split, description)


def unseen(parser: Parser, rows: Sequence[Example], cross_validated: bool = False) -> list[Example]:
    """Returns the rows that the parser, or the member that judges them, has not seen."""
    trained_on = storage.read_trained_on(model_of(parser).folder)
    seen = {key for key, fold in trained_on.items() if fold == NO_FOLD or not cross_validated}
    return [row for row in rows if digest(row.utterance) not in seen]


def warn_of_training_rows(parser: Parser, chosen: Chosen) -> None:
    seen = len(chosen.rows) - len(unseen(parser, chosen.rows, chosen.cross_validated))
    if seen and chosen.split != "train":
        logger.warning(f"The model trained on {seen} of these {len(chosen.rows)} utterances.")


def has_saved_rows(parser: Parser) -> bool:
    return (folder := model_of(parser).folder) is not None and (folder / storage.ROWS).exists()


def _saved_rows(parser: Parser) -> list[Example]:
    if (folder := model_of(parser).folder) is None:
        raise InputError("only the chief's parser has saved rows; pass the data to score")
    if not (folder / storage.ROWS).exists():
        raise InputError(f"{folder} has no {storage.ROWS}; pass the data to score")
    return gather(folder / storage.ROWS)
