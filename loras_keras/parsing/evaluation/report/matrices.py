"""The report's tables of labels against labels."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.trees.logical_form import LogicalForm
from loras_keras.parsing.data.trees.tree import Tree, subtrees
from loras_keras.parsing.evaluation.label_scores import Pair
from loras_keras.parsing.grammars.logical_forms import units_of

_MOST_INTENTS, _MOST_NOISE_LABELS = 40, 24


class Matrix(NamedTuple):
    names: list[str]
    values: np.ndarray  # a row and a column for each name
    shades: np.ndarray  # from 0 to 1
    labels: int  # how many there are, shown or not


def confusion(pairs: Counter[Pair]) -> Matrix:
    """Counts each right intent (a row) by the predicted one. Of many, the most confused stay."""
    trouble: Counter[str] = Counter()
    for pair, count in sorted(pairs.items(), key=str):
        trouble.update({name: count * (pair[0] != pair[1]) for name in pair if name})
    names = sorted(name for name, _ in trouble.most_common(_MOST_INTENTS))
    counts = np.array([[pairs[a, b] for b in names] for a in names], ndmin=2)
    shades = np.sqrt(counts / np.maximum(counts.sum(1, keepdims=True), 1))
    return Matrix(names, counts, shades, len(trouble))


def noise(embeddings: np.ndarray, labels: Sequence[str], rows: Sequence[Example]) -> Matrix | None:
    """Divides each label's noise (a row) among the other labels. It keeps the most frequent.

    The labels are those of the last rows of L.
    """
    if len(labels) < 3:
        return None
    table = embeddings[-len(labels) :].astype(np.float64)
    others = ~np.eye(len(labels), dtype=bool)
    shares = softmax(np.where(others, table @ table.T, -np.inf), axis=1)
    uses = Counter(name for row in rows for name in _names(row.tree))
    kept = sorted(sorted(range(len(labels)), key=lambda i: -uses[labels[i]])[:_MOST_NOISE_LABELS])
    shares = shares[np.ix_(kept, kept)]
    return Matrix([labels[i] for i in kept], shares, shares / shares.max(), len(labels))


def _names(tree: Tree) -> list[str]:
    """What a decoder or a tagger may call the labels in a tree."""
    if isinstance(tree, LogicalForm):
        return list(units_of(tree))
    tags = (f"{kind}-{slot.name}" for slot in tree.slots for kind in "BI")
    return [*(node.label for node in subtrees(tree)), *tags]
