"""The report's table of the noise that a parser has learned."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from keras import ops

from loras_keras.calibration.pages.parts import Matrix
from loras_keras.ops.loras import mean_noise
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.trees.logical_form import LogicalForm
from loras_keras.parsing.data.trees.tree import Tree, full_name, subtrees
from loras_keras.parsing.grammars.logical_forms import units_of

_MOST_NOISE_LABELS = 24


def noise(
    embeddings: np.ndarray, labels: Sequence[str], rows: Sequence[Example], dropout: float = 0
) -> Matrix | None:
    """Divides each label's noise (a row) among the other labels. It keeps the most frequent.

    The labels are those of the last rows of L, on which training used that `dropout`.
    """
    if len(labels) < 3:
        return None
    uses = Counter(name for row in rows for name in _names(row.tree))
    kept = sorted(sorted(range(len(labels)), key=lambda i: -uses[labels[i]])[:_MOST_NOISE_LABELS])
    table = ops.convert_to_tensor(embeddings[-len(labels) :], "float64")
    shares = np.array(mean_noise(ops.convert_to_tensor(kept), table, dropout))
    shares[range(len(kept)), kept] = 0
    shares = (shares / shares.sum(1, keepdims=True))[:, kept]
    return Matrix([labels[i] for i in kept], shares, shares / shares.max(), len(labels))


def _names(tree: Tree) -> list[str]:
    """What a decoder or a tagger may call the labels in a tree."""
    if isinstance(tree, LogicalForm):
        return list(units_of(tree))
    tags = (f"{kind}-{full_name(slot.label)}" for slot in tree.slots for kind in "BI")
    return [*(node.label for node in subtrees(tree)), *tags]
