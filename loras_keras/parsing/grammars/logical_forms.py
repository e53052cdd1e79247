"""The grammar of logical forms, such as Overnight's: lists of atoms in round brackets."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.trees.logical_form import LogicalForm, atoms_of
from loras_keras.parsing.data.trees.tree import MAX_DEPTH, Tree
from loras_keras.parsing.grammars.grammar import (
    CLOSE,
    IMPOSSIBLE,
    MAX_STEPS,
    Grammar,
    GrammarState,
    SlotConfidence,
)
from loras_keras.parsing.tokenizers.byte_pairs import BytePairs
from loras_keras.parsing.tokenizers.tokenizer import Row, Tokenizer, Tokens

_SPACE = "Ġ"  # as a vocabulary spells it
_PLAIN = re.compile("[A-Za-z0-9]+")


@dataclass(frozen=True)
class FormGrammar(Grammar):
    """The ontology, and which actions may follow which.

    An action below `len(symbols)` is a symbol, and `len(symbols) + i` the vocabulary's token `i`.
    Atoms of plain letters and digits are spelled in tokens, so a form can hold one that training
    did not. Any other atom is a symbol, and so is an opening bracket with the head of its list.

    Attributes:
        symbols: The closing bracket, those that open a list, then the atoms.
        max_steps: The longest sequence that may be decoded.
    """

    tree_class = LogicalForm

    symbols: tuple[str, ...]
    max_steps: int

    @classmethod
    def learn(cls, examples: Sequence[Example]) -> FormGrammar:
        forms = [list(units_of(example.tree)) for example in examples]
        symbols = {unit for form in forms for unit in form if not _PLAIN.fullmatch(unit)}
        return cls._of(symbols, min(4 * max(map(len, forms)) + 32, MAX_STEPS))

    @classmethod
    def _of(cls, symbols: set[str], max_steps: int) -> FormGrammar:
        return cls((")", *sorted(symbols - {")"}, key=lambda s: (s[0] != "(", s))), max_steps)

    def joined(self, other: FormGrammar) -> FormGrammar:
        return self._of({*self.symbols, *other.symbols}, max(self.max_steps, other.max_steps))

    @cached_property
    def first_atom(self) -> int:
        return 1 + sum(symbol[0] == "(" for symbol in self.symbols)

    def actions(self, tree: Tree, row: Row, tokenizer: Tokenizer) -> list[int]:
        assert isinstance(tokenizer, BytePairs)
        actions = []
        for unit in units_of(tree):
            if _PLAIN.fullmatch(unit):
                actions += [len(self.symbols) + token for token in tokenizer.spell(unit)]
            else:
                actions.append(self.index.get(unit, IMPOSSIBLE))
        return actions

    def spelling(self, action: int, tokenizer: Tokenizer) -> str:
        """Returns the text that an action adds."""
        if action < len(self.symbols):
            return " " + self.symbols[action]
        return tokenizer.vocabulary[action - len(self.symbols)].replace(_SPACE, " ")

    def tree(self, actions: Sequence[int], utterance: str, row: Row, tokenizer: Tokenizer) -> Tree:
        return LogicalForm("".join(self.spelling(action, tokenizer) for action in actions)[1:])

    def render(
        self,
        actions: Tensor,
        texts: Tensor,
        tokens: Tokens,
        tokenizer: Tokenizer,
        slot_confidence: SlotConfidence,
    ) -> dict[str, Tensor]:
        count = len(self.symbols) + tokenizer.size
        spellings = ["", *(self.spelling(action, tokenizer) for action in range(count))]
        joined = tf.strings.reduce_join(tf.gather(tf.constant(spellings), actions + 1), 1)
        return {"tree": tf.strings.regex_replace(joined, "^ ", "")}

    def start(self, tokens: Tokens, width: int) -> GrammarState:
        """Here `brackets` counts the steps, and nothing is copied."""
        zeros = tf.zeros([tf.shape(tokens.ids)[0], width], tf.int32)
        return GrammarState(
            zeros + CLOSE, zeros, zeros, zeros, tf.zeros_like(zeros[..., None], tf.bool)
        )

    def advance(self, state: GrammarState, action: Tensor) -> GrammarState:
        change = tf.where(action == CLOSE, -1, tf.cast(action < self.first_atom, tf.int32))
        depth = tf.maximum(state.depth + change, 0)
        return state._replace(previous=action, depth=depth, brackets=state.brackets + 1)

    def allowed(self, state: GrammarState, tokens: Tokens, tokenizer: Tokenizer) -> Tensor:
        size, vocabulary = len(self.symbols), tokenizer.vocabulary
        previous, depth = state.previous[..., None], state.depth[..., None]
        room = self.max_steps - state.brackets[..., None] - depth > 1  # to open and to close
        after_space = previous == size + vocabulary.index(_SPACE)
        symbol, inside = tf.range(size), (depth > 0) & ~after_space
        opens = (depth == 0) | (inside & room & (depth < MAX_DEPTH))
        symbols = tf.where(symbol < self.first_atom, opens, inside & room)
        symbols = tf.where(symbol == CLOSE, inside, symbols)
        begins = [
            token == _SPACE or bool(re.fullmatch(_SPACE + _PLAIN.pattern, token))
            for token in vocabulary
        ]
        goes_on = [bool(_PLAIN.fullmatch(token)) for token in vocabulary]
        spelling = (previous >= size) & (room | after_space)
        words = (tf.constant(begins) & inside & room) | (tf.constant(goes_on) & spelling)
        return tf.concat([symbols, words], axis=-1)


def units_of(tree: Tree) -> Iterator[str]:
    """Yields a form's atoms, but a bracket with its list's head: `( string`, `( call SW.filter`."""
    atoms, index = atoms_of(tree.label), 0
    while index < len(atoms):
        end = index + 1
        while atoms[index:end] in (["("], ["(", "call"]) and atoms[end] not in ("(", ")"):
            end += 1
        yield " ".join(atoms[index:end])
        index = end
