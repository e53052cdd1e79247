"""The networks that a parser can put on a backbone."""

from collections.abc import Sequence

from loras_keras.errors import InputError
from loras_keras.parsing.backbones.backbone import Backbone
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.grammars.grammar import Grammar
from loras_keras.parsing.networks.parser_network import ParserNetwork
from loras_keras.parsing.networks.pointer_generator import PointerGenerator
from loras_keras.parsing.networks.sentence_tagger import SentenceTagger
from loras_keras.parsing.networks.span_parser import SpanParser
from loras_keras.parsing.networks.tagger import Tagger
from loras_keras.parsing.networks.vocabulary_generator import VocabularyGenerator
from loras_keras.utils.registry import Registry

NETWORKS: Registry[type[ParserNetwork]] = Registry(
    "network",
    {
        "pointer_generator": PointerGenerator,
        "vocabulary_generator": VocabularyGenerator,
        "tagger": Tagger,
        "sentence_tagger": SentenceTagger,
        "span_parser": SpanParser,
    },
)


def choose_network(
    name: str | None, family: type[Backbone], grammar: Grammar, examples: Sequence[Example]
) -> type[ParserNetwork]:
    """Returns the named network, or else the default one, if it can learn those examples."""
    able = [key for key, network in NETWORKS.items() if isinstance(grammar, network.grammar_class)]
    name = name or (family.default_network if family.default_network in able else able[0])
    network = NETWORKS.named(name)
    if name not in able:
        raise InputError(f"the network {name} cannot write these trees; use {' or '.join(able)}")
    network.check(family, grammar, examples)
    return network
