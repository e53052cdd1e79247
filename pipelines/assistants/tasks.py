"""Reads a task's data, and draws its training rows."""

import json
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import loras_keras as lk
from loras_keras.data import Example
from loras_keras.parsing.data.datasets.named import is_name
from loras_keras.parsing.data.trees.spans import flat_tree
from pipelines.common.datasets import find_data
from pipelines.common.params import Values

_MOST_VALIDATION_ROWS = 1000


class Task(NamedTuple):
    train: list[Example]
    validation: list[Example]  # only the baselines see them, to tune themselves
    test: list[Example]
    unrelated: list[str]  # test messages that are out of scope


def banking77() -> Task:
    """It has no validation rows."""
    train, test = (lk.data.read(find_data(f"banking77/{name}.csv")) for name in ("train", "test"))
    return Task(train, [], test, [])


def clinc150() -> Task:
    lists = json.loads(find_data("clinc150/data_full.json").read_text("utf-8"))
    train, validation, test = (
        [Example(text, flat_tree(text, intent, [])) for text, intent in lists[name]]
        for name in ("train", "val", "test")
    )
    return Task(train, validation, test, [text for text, _ in lists["oos_test"]])


def with_own_splits(data: str) -> Task:
    rows = lk.data.read(data if is_name(data) else find_data(data), skip_invalid=True)
    train, validation, test = (
        [row for row in rows if row.split == split] for split in ("train", "valid", "test")
    )
    return Task(train, validation, test, [])


_READERS = {"banking77": banking77, "clinc150": clinc150}


def draw(params: Values, sample: int) -> Task:
    """Takes so many `rows`, or `rows_an_intent`, or else all. Spare rows validate if none do."""
    data = params["data"]
    task = _READERS[data]() if data in _READERS else with_own_splits(data)
    counts, train, spare = Counter[str](), list[Example](), list[Example]()
    for row in _shuffled(task.train, sample):
        counts[row.tree.name] += 1
        is_full = len(train) == params.get("rows")
        is_full |= counts[row.tree.name] > params.get("rows_an_intent", len(task.train))
        (spare if is_full else train).append(replace(row, split="train"))
    validation = _shuffled(task.validation or spare, sample)[:_MOST_VALIDATION_ROWS]
    return task._replace(train=train, validation=validation)


def _shuffled(rows: Sequence[Example], seed: int) -> list[Example]:
    return random.Random(seed).sample(rows, len(rows))
