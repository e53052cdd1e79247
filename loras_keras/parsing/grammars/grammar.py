"""What every grammar provides."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from loras_keras.backend import Tensor
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.tokenizers.tokenizer import Row, Tokenizer, Tokens

MAX_STEPS = 1024  # BART's position embeddings
CLOSE = 0  # the action that closes a bracket
IMPOSSIBLE = -1  # a label that is not a symbol, words that cannot be copied, or an empty slot

# From the row of each slot (N,) and the steps that belong to it (N, T) to its confidence (N,).
SlotConfidence = Callable[[Tensor, Tensor], Tensor]


class GrammarState(NamedTuple):
    """Where each of W hypotheses of each of B utterances stands. All have shape (B, W, ...)."""

    previous: Tensor  # the last action; at the start, a copy of <s>
    cursor: Tensor  # the position copied last
    depth: Tensor  # brackets still open: odd inside an intent, even inside a slot
    brackets: Tensor  # brackets opened so far
    used: Tensor  # (B, W, S): positions that cannot be copied any more


class Grammar:
    """A subclass is a frozen dataclass, whose fields a model folder stores.

    The actions below `len(symbols)` are the symbols, of which the first closes a bracket.
    """

    tree_class: ClassVar[type[Tree]]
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

    def actions(self, tree: Tree, row: Row, tokenizer: Tokenizer) -> list[int]:
        raise NotImplementedError

    def tree(self, actions: Sequence[int], utterance: str, row: Row, tokenizer: Tokenizer) -> Tree:
        raise NotImplementedError

    def slot_steps(self, actions: Sequence[int]) -> list[slice]:
        """Returns the steps from each slot's opening to its closing, as in `Tree.slots`."""
        return []

    def render(
        self,
        actions: Tensor,
        texts: Tensor,
        tokens: Tokens,
        tokenizer: Tokenizer,
        slot_confidence: SlotConfidence,
    ) -> dict[str, Tensor]:
        """Returns the export's `tree`, and any `intent` and `slots`, in core TensorFlow ops."""
        raise NotImplementedError

    def start(self, tokens: Tokens, width: int) -> GrammarState:
        raise NotImplementedError

    def allowed(self, state: GrammarState, tokens: Tokens, tokenizer: Tokenizer) -> Tensor:
        """Returns a mask of shape (B, W, actions). No allowed action leads to a dead end."""
        raise NotImplementedError

    def advance(self, state: GrammarState, action: Tensor) -> GrammarState:
        raise NotImplementedError

    def finished(self, state: GrammarState) -> Tensor:
        return (state.depth <= 0) & (state.brackets > 0)
