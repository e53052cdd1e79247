"""Holds out validation rows from data that has no validation split."""

import hashlib
import logging
import random
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from loras_keras.errors import InputError, printable
from loras_keras.parsing.data.collector import capped
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.trees.tree import folded, subtrees

logger = logging.getLogger(__name__)

_FEWEST_UTTERANCES = 3


def digest(utterance: str) -> str:
    """Returns a short hash of an utterance that ignores its spaces and letter case."""
    return hashlib.blake2b(folded(utterance).encode(), digest_size=8).hexdigest()


def without_repeats(examples: Sequence[Example], trained_on: Iterable[str] = ()) -> list[Example]:
    """Leaves out the validation rows that repeat a training row, which would flatter a model."""
    seen = {*trained_on, *(digest(row.utterance) for row in examples if row.split == "train")}
    return [row for row in examples if row.split != "valid" or digest(row.utterance) not in seen]


def with_splits(examples: Sequence[Example]) -> list[Example]:
    """Counts the rows without a split as training rows."""
    unmarked = [row for row in examples if not row.split]
    if unmarked and any(row.split == "train" for row in examples):
        files = dict.fromkeys(row.origin.rpartition(":")[0] or "the list" for row in unmarked)
        logger.warning("Rows without a split count as training rows: in %s", ", ".join(files))
    rows = [row if row.split else replace(row, split="train") for row in examples]
    if not any(row.split == "train" for row in rows):
        splits = " and ".join(sorted({str(row.split) for row in rows}))
        raise InputError(
            f"no training rows, only {splits}; a row's split comes from its `split` field, "
            "or else from the name of its file"
        )
    trained = {row.tree.name for row in rows if row.split == "train"}
    untrained = {row.tree.name: row for row in reversed(rows) if row.tree.name not in trained}
    if untrained:
        places = [f"{name} ({row.split}, {row.origin})" for name, row in sorted(untrained.items())]
        logger.warning("Intents without training rows: %s", printable(", ".join(capped(places, 5))))
    return rows


def hold_out(
    examples: Sequence[Example], share: float, seed: int, trained_on: Container[str] = ()
) -> list[Example]:
    """Marks a share of each intent's training rows as `valid`, if no row is yet.

    Rows with the same utterance stay together. An intent with under three distinct utterances
    stays in training, and so does the last training row of any label, and any row whose `digest` is
    in `trained_on`.
    """
    rows = list(examples)
    if any(row.split == "valid" for row in rows):
        return rows

    duplicates = defaultdict(list)
    for index, row in enumerate(rows):
        if row.split == "train":
            duplicates[digest(row.utterance)].append(index)
    by_intent = defaultdict(list)
    for key, group in duplicates.items():
        by_intent[rows[group[0]].tree.name].append((key, group))

    def labels(group: list[int]) -> Counter[str]:
        nodes = (node for index in group for node in subtrees(rows[index].tree))
        return Counter(node.label for node in nodes if node.name)  # a logical form has none

    remaining = labels([index for group in duplicates.values() for index in group])
    generator = random.Random(seed)
    for groups in by_intent.values():
        to_hold_out = max(1, round(share * len(groups))) if len(groups) >= _FEWEST_UTTERANCES else 0
        for key, group in generator.sample(groups, len(groups)):
            if key in trained_on:
                continue
            if to_hold_out and all(
                remaining[label] > count for label, count in labels(group).items()
            ):
                remaining.subtract(labels(group))
                to_hold_out -= 1
                for index in group:
                    rows[index] = replace(rows[index], split="valid")
    if not any(row.split == "valid" for row in rows):
        new = " that the earlier model has not trained on" if trained_on else ""
        raise InputError(
            f"too few rows{new} to hold any out for validation; give an intent "
            f"{_FEWEST_UTTERANCES} or more different utterances with the same slots, or mark some "
            "rows as `valid`"
        )
    return rows
