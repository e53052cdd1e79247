"""Chooses the grammar for some data, and the network for a grammar and a backbone."""

from collections.abc import Sequence

from loras_keras.data.example import Example
from loras_keras.data.logical_form import LogicalForm
from loras_keras.errors import InputError
from loras_keras.models.backbones import Family, Start, family_of
from loras_keras.models.encoder import Encoder
from loras_keras.models.forms import FormGrammar
from loras_keras.models.generator import Generator
from loras_keras.models.grammar import TopGrammar
from loras_keras.models.network import Network
from loras_keras.models.tagger import Tagger, check_taggable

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
