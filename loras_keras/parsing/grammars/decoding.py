"""A grammar's rules in TensorFlow ops: which action may come next, and the text of a tree."""

from collections.abc import Callable
from typing import Any, NamedTuple

from loras_keras.backend import Tensor
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer, Tokens

# From the row of each slot (N,) and the steps that belong to it (N, T) to its confidence (N,).
SlotConfidence = Callable[[Tensor, Tensor], Tensor]


class GrammarState(NamedTuple):
    """Where each of W hypotheses of each of B utterances stands. All have shape (B, W, ...)."""

    previous: Tensor  # the last action; at the start, a copy of <s>
    cursor: Tensor  # the position copied last
    depth: Tensor  # brackets still open: odd inside an intent, even inside a slot
    brackets: Tensor  # brackets opened so far
    used: Tensor  # (B, W, S): positions that cannot be copied any more


class Decoding:
    def __init__(self, grammar: Any) -> None:
        self.grammar = grammar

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
