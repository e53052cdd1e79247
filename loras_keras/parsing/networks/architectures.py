"""Chooses the grammar for some data, and the network for a grammar and a backbone."""

from collections.abc import Sequence

from loras_keras.errors import InputError
from loras_keras.parsing.backbones.backbone import Family, Start, family_of
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.trees.logical_form import LogicalForm
from loras_keras.parsing.grammars.logical_forms import FormGrammar
from loras_keras.parsing.grammars.top import TopGrammar
from loras_keras.parsing.networks.parser_network import Encoder
from loras_keras.parsing.networks.pointer_generator import Network
from loras_keras.parsing.networks.tagger import Tagger, check_taggable
from loras_keras.parsing.networks.vocabulary_generator import Generator

Grammar = TopGrammar | FormGrammar


def learn_grammar(examples: Sequence[Example]) -> Grammar:
    is_form = isinstance(examples[0].tree, LogicalForm)
    return (FormGrammar if is_form else TopGrammar).learn(examples)


def check_family(family: Family, examples: Sequence[Example], grammar: Grammar) -> None:
    """Refuses data that no network on such a backbone can write."""
    if isinstance(grammar, FormGrammar):
        if family != "bart":
            raise InputError("logical forms need a BART backbone, such as bart-fast")
    elif family == "bert":
        check_taggable(examples, grammar)


def make_network(start: Start, grammar: Grammar, tagging: bool) -> Encoder:
    tokenizer, backbone, layers = start
    if isinstance(grammar, FormGrammar):
        return Generator(backbone, layers, grammar, tokenizer)
    if family_of(backbone) == "bert":
        return Tagger(backbone, grammar)
    return Network(backbone, layers, grammar, tagging)
