"""The names of splits, and the hold-out for data that has no validation split."""

import logging
import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from loras_keras.data.example import Example
from loras_keras.data.tree import squeeze, subtrees
from loras_keras.errors import InputError

logger = logging.getLogger(__name__)

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "eval", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_FEWEST_UTTERANCES = 3


def split_named(name: object) -> str | None:
    """Returns the split that a user's word stands for, or `None` for a blank."""
    word = "" if name is None else str(name).strip().lower()
    if word and word not in _SPLITS:
        raise InputError(f"unknown split {name!r}; use train, valid or test")
    return _SPLITS.get(word)


def split_in_name(name: str) -> str | None:
    """Returns the split in a file's name, such as `weather_eval` or `TestData`, if it has one."""
    words = {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name)}
    found = {_SPLITS[word] for word in words if word in _SPLITS}
    return found.pop() if len(found) == 1 else None


def split_of_folder(folder: Path) -> str | None:
    """Only a folder's whole name counts, since a project may well be called `test_bot`."""
    return _SPLITS.get(folder.resolve().name.lower())


def with_validation(examples: Sequence[Example], share: float, seed: int) -> list[Example]:
    """Gives every row a split, holding out a share of each intent if none is `valid`.

    Rows with the same utterance stay together. An intent with under three distinct utterances
    stays in training, and so does the last training row of any label.
    """
    unmarked = [row for row in examples if not row.split]
    if unmarked and any(row.split == "train" for row in examples):
        files = dict.fromkeys(row.origin.rpartition(":")[0] or "the list" for row in unmarked)
        logger.warning("Rows without a split count as training rows: in %s", ", ".join(files))
    rows = [row if row.split else replace(row, split="train") for row in examples]
    if not any(row.split == "train" for row in rows):
        found = " and ".join(sorted({str(row.split) for row in rows}))
        raise InputError(
            f"no training rows, only {found}; a row's split comes from its `split` field, "
            "or else from the name of its file"
        )
    if any(row.split == "valid" for row in rows):
        return rows

    duplicates = defaultdict(list)
    for index, row in enumerate(rows):
        if row.split == "train":
            duplicates[squeeze(row.utterance).casefold()].append(index)
    by_intent = defaultdict(list)
    for group in duplicates.values():
        by_intent[rows[group[0]].tree.label].append(group)

    def labels(group: list[int]) -> Counter[str]:
        return Counter(node.label for index in group for node in subtrees(rows[index].tree))

    remaining = labels([index for group in duplicates.values() for index in group])
    generator = random.Random(seed)
    for groups in by_intent.values():
        wanted = max(1, round(share * len(groups))) if len(groups) >= _FEWEST_UTTERANCES else 0
        for group in generator.sample(groups, len(groups)):
            if wanted and all(remaining[label] > n for label, n in labels(group).items()):
                remaining.subtract(labels(group))
                wanted -= 1
                for index in group:
                    rows[index] = replace(rows[index], split="valid")
    if not any(row.split == "valid" for row in rows):
        raise InputError(
            f"too few rows to hold any out for validation; give an intent {_FEWEST_UTTERANCES} or "
            "more different utterances with the same slots, or mark some rows as `valid`"
        )
    return rows
