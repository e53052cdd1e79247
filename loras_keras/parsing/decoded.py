"""What a network makes of a batch, and of one utterance."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from loras_keras.parsing.data.limits import MAX_TOKENS
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.tokenizers.rows import Row

SPANS_AT_ONCE = MAX_TOKENS**2  # rows times words squared: one of the longest, or 64 of 32 words


class Decoded(NamedTuple):
    """The best sequence of each row. Steps past its end are −1, with log-probability 0."""

    actions: Any  # (B, T)
    log_probabilities: Any  # (B, T): the network's own, not renormalised over allowed actions
    intents: Any  # (B, intents): the log-probabilities of the root intents
    choices: Any  # (B, C): what the network chose at each softmax: its actions, or its tags
    choice_log_probabilities: Any  # (B, C)
    vectors: Any = None  # (B, width): for `in_scope`, such as the mean encoder states


class Guess(NamedTuple):
    """One row of `Decoded`, and its tree. Without a tree, `row.error` says why."""

    row: Row
    tree: Tree | None = None
    actions: Sequence[int] = ()
    log_probabilities: np.ndarray = np.zeros(0, np.float32)
    intents: np.ndarray = np.zeros(0, np.float32)
    choices: Sequence[int] = ()
    choice_log_probabilities: np.ndarray = np.zeros(0, np.float32)
    vector: np.ndarray = np.zeros(0, np.float32)
    in_scope: float = 1.0

    def record(self) -> dict[str, Any]:
        """Returns, for JSON, all that does not follow from the utterance, except the vector."""
        fields = self._asdict().items()
        return {k: np.asarray(x).tolist() for k, x in fields if k not in ("row", "tree", "vector")}
