"""The grammar of logical forms, such as Overnight's: lists of atoms in round brackets."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.trees.logical_form import LogicalForm, atoms_of
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.grammars.grammar import (
    IMPOSSIBLE,
    MAX_STEPS,
    Grammar,
)
from loras_keras.parsing.tokenizers.rows import Row

if TYPE_CHECKING:
    from loras_keras.parsing.tokenizers.byte_pairs import BytePairs

SPACE = "Ġ"  # as a vocabulary spells it
PLAIN = re.compile("[A-Za-z0-9]+")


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
    decoding_class = f"{__package__}.form_decoding:FormDecoding"

    symbols: tuple[str, ...]
    max_steps: int

    @classmethod
    def learn(cls, examples: Sequence[Example]) -> FormGrammar:
        forms = [list(units_of(example.tree)) for example in examples]
        symbols = {unit for form in forms for unit in form if not PLAIN.fullmatch(unit)}
        return cls._of(symbols, min(4 * max(map(len, forms)) + 32, MAX_STEPS))

    @classmethod
    def _of(cls, symbols: set[str], max_steps: int) -> FormGrammar:
        return cls((")", *sorted(symbols - {")"}, key=lambda s: (s[0] != "(", s))), max_steps)

    def joined(self, other: FormGrammar) -> FormGrammar:
        return self._of({*self.symbols, *other.symbols}, max(self.max_steps, other.max_steps))

    @cached_property
    def first_atom(self) -> int:
        return 1 + sum(symbol[0] == "(" for symbol in self.symbols)

    def actions(self, tree: Tree, row: Row, tokenizer: BytePairs) -> list[int]:
        actions = []
        for unit in units_of(tree):
            if PLAIN.fullmatch(unit):
                actions += [len(self.symbols) + token for token in tokenizer.spell(unit)]
            else:
                actions.append(self.index.get(unit, IMPOSSIBLE))
        return actions

    def spelling(self, action: int, tokenizer: BytePairs) -> str:
        """Returns the text that an action adds."""
        if action < len(self.symbols):
            return " " + self.symbols[action]
        return tokenizer.vocabulary[action - len(self.symbols)].replace(SPACE, " ")

    def tree(self, actions: Sequence[int], utterance: str, row: Row, tokenizer: BytePairs) -> Tree:
        return LogicalForm("".join(self.spelling(action, tokenizer) for action in actions)[1:])


def units_of(tree: Tree) -> Iterator[str]:
    """Yields a form's atoms, but a bracket with its list's head: `( string`, `( call SW.filter`."""
    atoms, index = atoms_of(tree.label), 0
    while index < len(atoms):
        end = index + 1
        while atoms[index:end] in (["("], ["(", "call"]) and atoms[end] not in ("(", ")"):
            end += 1
        yield " ".join(atoms[index:end])
        index = end
