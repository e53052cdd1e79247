"""The network that a run starts from."""

import re
from collections.abc import Sequence

import numpy as np

from loras_keras.parsing.backbones.backbone import FAMILIES, TINY, family_of, load_backbone
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.networks.architectures import Grammar, check_family, make_network
from loras_keras.parsing.networks.parser_network import Encoder
from loras_keras.parsing.networks.seq2seq import Seq2Seq
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer

_BETWEEN_WORDS = re.compile(r"^(?:IN:|SL:|\( call SW|en\.)|(?<=[a-z])(?=[A-Z])|[\W_]+")


def start(
    training: Sequence[Example], grammar: Grammar, settings: Settings
) -> tuple[Tokenizer, Encoder]:
    texts = [row.utterance for row in training]
    if family := FAMILIES.get(settings.backbone):  # before a long download
        check_family(family, training, grammar)
    loaded = load_backbone(settings.backbone, texts)
    check_family(family_of(loaded.backbone), training, grammar)
    network = make_network(loaded, grammar, settings.tagging)
    prepare(network, loaded.tokenizer, settings)
    return loaded.tokenizer, network


def prepare(network: Encoder, tokenizer: Tokenizer, settings: Settings) -> None:
    """Starts the symbols from their names, and freezes what does not train."""
    if settings.backbone not in TINY:
        network.token_embedding.trainable = False
        if isinstance(network, Seq2Seq) and network.family == "bart":
            network.head.symbol_embeddings.assign(_name_embeddings(tokenizer, network))
    if settings.frozen_layers:
        network.freeze_encoder(settings.frozen_layers)


def _name_embeddings(tokenizer: Tokenizer, network: Encoder) -> np.ndarray:
    """Starts each symbol as the mean embedding of the words in its name."""
    symbols = network.grammar.symbols
    names = [_BETWEEN_WORDS.sub(" ", symbol).lower().strip() for symbol in symbols]
    rows = tokenizer.rows([name or symbol for name, symbol in zip(names, symbols, strict=True)])
    table = network.token_embedding.embeddings.numpy()
    return np.stack([table[row.ids if row.error else row.ids[1:-1]].mean(axis=0) for row in rows])
