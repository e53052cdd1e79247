"""The network that a run starts from."""

from collections.abc import Sequence

from loras_keras.parsing.backbones.loading import family_of, is_pretrained, load_backbone, preset_of
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.grammars.grammar import Grammar
from loras_keras.parsing.networks import choose_network
from loras_keras.parsing.networks.parser_network import ParserNetwork
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer


def initial_network(
    training: Sequence[Example], grammar: Grammar, settings: Settings
) -> ParserNetwork:
    name = settings.network or preset_of(settings.backbone).network
    if family := family_of(settings.backbone):  # a refusal should come before a long download
        choose_network(name, family, grammar, training)
    backbone = load_backbone(settings.backbone, [row.utterance for row in training])
    backbone.tokenizer = adapted_tokenizer(backbone.tokenizer, training, settings)
    network_class = choose_network(name, type(backbone), grammar, training)
    network = network_class(backbone, grammar, settings)
    prepare_for_training(network, settings)
    return network


def adapted_tokenizer(
    tokenizer: Tokenizer, training: Sequence[Example], settings: Settings
) -> Tokenizer:
    return tokenizer.adapted(
        [row.utterance for row in training],
        [[(slot.start, slot.end) for slot in row.tree.slots] for row in training],
        slot_edges=settings.slot_edges,
        lowercase=settings.lowercase,
        split_symbols=settings.split_symbols,
    )


def prepare_for_training(network: ParserNetwork, settings: Settings) -> None:
    if is_pretrained(settings.backbone):
        network.use_pretrained_embeddings()
    if settings.frozen_layers:
        network.freeze_encoder(settings.frozen_layers)
