"""What every grammar provides. It needs no TensorFlow until its `decoding` is asked for."""

import pkgutil
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.tokenizers.rows import Row

MAX_STEPS = 1024  # BART's position embeddings
CLOSE = 0  # the action that closes a bracket
IMPOSSIBLE = -1  # a label that is not a symbol, words that cannot be copied, or an empty slot
UNSEEN = -2  # in place of the number of a label that the grammar lacks


class Grammar:
    """A subclass is a frozen dataclass, whose fields a model folder stores.

    The actions below `len(symbols)` are the symbols, of which the first closes a bracket.
    """

    tree_class: ClassVar[type[Tree]]
    decoding_class: ClassVar[str]  # `module:name`
    symbols: tuple[str, ...]

    @classmethod
    def accepts(cls, tree: Tree) -> bool:
        return type(tree) is cls.tree_class

    @classmethod
    def learn(cls, examples: Sequence[Example]) -> Self:
        raise NotImplementedError

    def joined(self, other: Self) -> Self:
        """Returns the grammar that allows the trees of both."""
        raise NotImplementedError

    @cached_property
    def decoding(self) -> Any:
        """The grammar's `Decoding`."""
        return pkgutil.resolve_name(self.decoding_class)(self)

    @cached_property
    def index(self) -> dict[str, int]:
        return {symbol: i for i, symbol in enumerate(self.symbols)}

    @property
    def intents(self) -> list[str]:
        """The names of the intents, which are the symbols from the second on."""
        return []

    @property
    def has_slots(self) -> bool:
        """Whether a tree can hold anything but its root intent that could be wrong."""
        return len(self.symbols) > 1 + len(self.intents)

    @property
    def root_intents(self) -> list[str]:
        """Leaves out the intents that only ever stood inside a slot, where that is known."""
        return self.intents

    @property
    def slotless_intents(self) -> list[str]:
        """The intents whose tree is settled by the intent alone."""
        return []

    @property
    def doubtful_nestings(self) -> np.ndarray | None:
        """Marks the pairs of an outer and an inner symbol that no training row has."""
        return None

    def actions(self, tree: Tree, row: Row, tokenizer: Any) -> list[int]:
        raise NotImplementedError

    def tree(self, actions: Sequence[int], utterance: str, row: Row, tokenizer: Any) -> Tree:
        raise NotImplementedError

    def slot_steps(self, actions: Sequence[int]) -> list[slice]:
        """Returns the steps from each slot's opening to its closing, as in `Tree.slots`."""
        return []
