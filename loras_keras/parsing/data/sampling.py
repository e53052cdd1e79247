"""Few-shot samples, measured in samples per intent and slot (SPIS; Chen et al., 2020)."""

import random
from collections import Counter
from collections.abc import Sequence

from loras_keras.errors import InputError
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.trees.logical_form import LogicalForm
from loras_keras.parsing.data.trees.tree import subtrees


def sample_per_label(examples: Sequence[Example], count: int, seed: int) -> list[Example]:
    """Keeps, in a random order, each row that has a label found in under `count` kept rows.

    Training and validation rows are sampled apart, test rows all stay, and the order is the data's.
    """
    if any(isinstance(row.tree, LogicalForm) for row in examples):
        raise InputError("logical forms have no intents or slots to sample by")
    seen: Counter[tuple[str, str]] = Counter()
    kept = set()
    for index in random.Random(seed).sample(range(len(examples)), len(examples)):
        row = examples[index]
        labels = {(row.split or "train", node.label) for node in subtrees(row.tree)}
        if row.split == "test" or any(seen[label] < count for label in labels):
            seen.update(labels)
            kept.add(index)
    return [row for index, row in enumerate(examples) if index in kept]
