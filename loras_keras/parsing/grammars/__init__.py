"""A grammar turns trees into actions and back, and says which action may follow which."""

from collections.abc import Sequence

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.grammars.grammar import Grammar
from loras_keras.parsing.grammars.logical_forms import FormGrammar
from loras_keras.parsing.grammars.top import TopGrammar
from loras_keras.utils.registry import Registry

GRAMMARS: Registry[type[Grammar]] = Registry("grammar", {"top": TopGrammar, "sexpr": FormGrammar})


def learn_grammar(examples: Sequence[Example]) -> Grammar:
    """Learns the grammar that is made for the examples' class of tree."""
    grammar_class = next(each for each in GRAMMARS.values() if each.accepts(examples[0].tree))
    return grammar_class.learn(examples)
