"""Chooses the rows to judge a parser on."""

import logging
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from loras_keras.errors import InputError
from loras_keras.parsing import storage
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.holdout import digest, with_validation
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


def choose_rows(
    parser: Parser,
    data: Data | None = None,
    split: str | None = None,
    preferred: Sequence[str] = ("test", "valid"),
    **reading: Any,
) -> Chosen:
    """Returns `split`, or else the first `preferred` split that the data has, or else all rows."""
    card, split = model_of(parser).card, split_named(split)
    examples = _saved_rows(parser) if data is None else gather(data, **reading)
    sources = [data] if isinstance(data, str | os.PathLike) else data or []
    names = [str(item) for item in sources if not isinstance(item, Example)]
    source = " and ".join(names) if 0 < len(names) == len(sources) <= 3 else "the given data"
    trained_on = storage.read_trained_on(model_of(parser).folder)
    is_training_data = data is None or fingerprint(examples) == card.data_fingerprint
    if data is None:
        source = "the data saved with the model"
    elif is_training_data:
        examples = with_validation(examples, card.settings.holdout, card.settings.seed, trained_on)
    elif not trained_on:
        logger.warning("The model does not list its training rows; see that none is among these.")

    present = {example.split for example in examples}
    split = split or next((name for name in preferred if name in present), None)
    if split is None:
        return Chosen(examples, None, f"all rows of {source}")
    description = f"{_DESCRIPTIONS[split]} of {source}"
    if split == "valid" and is_training_data:
        description += ", which also chose the epoch and fitted the confidence"
    return Chosen(select(examples, split, source), split, description)


def unseen(parser: Parser, rows: Sequence[Example]) -> list[Example]:
    """Returns the rows whose utterances the parser has not trained on."""
    trained_on = storage.read_trained_on(model_of(parser).folder)
    return [row for row in rows if digest(row.utterance) not in trained_on]


def warn_of_training_rows(parser: Parser, chosen: Chosen) -> None:
    if chosen.split != "train" and (seen := len(chosen.rows) - len(unseen(parser, chosen.rows))):
        logger.warning(f"The model trained on {seen} of these {len(chosen.rows)} utterances.")


def _saved_rows(parser: Parser) -> list[Example]:
    if (folder := model_of(parser).folder) is None:
        raise InputError("only the chief's parser has saved rows; pass the data to score")
    if not (folder / storage.ROWS).exists():
        raise InputError(f"{folder} has no {storage.ROWS}; pass the data to score")
    return gather(folder / storage.ROWS)
