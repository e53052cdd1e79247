"""The earlier model that a run continues from, with `init_from`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from loras_keras.errors import InputError
from loras_keras.parsing import storage
from loras_keras.parsing.backbones.backbone import Start, blank_backbone
from loras_keras.parsing.data.collector import capped
from loras_keras.parsing.networks.architectures import Grammar, make_network
from loras_keras.parsing.networks.parser_network import Encoder
from loras_keras.parsing.networks.tagger import Tagger, tag_names
from loras_keras.parsing.settings import Settings, make_settings
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer
from loras_keras.parsing.training.initial_network import prepare

logger = logging.getLogger(__name__)

_OF_NETWORK = ("backbone", "tagging")
_OF_METHOD = ("alpha", "final_alpha", "support", "rank", "eta", "label_dropout", "clusters", "beta")
_INHERITED = (*_OF_NETWORK, "smoothing", "form", "dropout", "frozen_layers", "beam")
_NAMES_SHOWN = 8


class Earlier:
    """Hands on a model's settings, labels and weights."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder).expanduser()
        self.card = storage.read_card(self.folder)
        self.trained_on = storage.read_trained_on(self.folder)

    def settings(self, given: Settings) -> Settings:
        """Fills in how the earlier model was built and smoothed, but not its schedule."""
        before, values = self.card.settings, given.model_dump(exclude_unset=True)
        for key in _OF_NETWORK:
            if values.get(key, getattr(before, key)) != getattr(before, key):
                raise InputError(
                    f"{self.folder} has {key} {getattr(before, key)!r}, which continuing from it "
                    f"cannot change to {values[key]!r}; leave that setting out"
                )
        same_method = values.get("smoothing", before.smoothing) == before.smoothing
        inherited = before.model_dump(include={*_INHERITED, *_OF_METHOD * same_method})
        return make_settings(inherited | values)

    def announce(self, grammar: Grammar, holds_out: bool) -> None:
        """Says what follows from continuing with rows of that grammar."""
        old, now = set(self.card.rules.symbols), set(grammar.symbols)
        logger.info(f"Continuing from {self.folder}; new labels: {_listed(now - old) or 'none'}")
        if old - now:
            logger.warning(
                f"No training row has {_listed(old - now)}. The model keeps such labels, but "
                "forgets when to use them: train on the old and the new rows together."
            )
        if holds_out and not self.trained_on:
            logger.warning(
                f"{self.folder} does not list its training rows, so some may now be held out, "
                "which flatters the scores and `confidence`. Mark other rows as `valid`."
            )
        if self.card.threshold is not None:
            logger.warning("The threshold is not carried over; run `loras threshold` afterwards.")

    def joined(self, grammar: Grammar) -> Grammar:
        """Returns the grammar that allows the earlier trees too."""
        before: Any = self.card.rules
        if not isinstance(grammar, type(before)):
            raise InputError(f"of {self.folder} and the data, only one has logical forms")
        return before.joined(grammar)

    def grown(self, grammar: Grammar, settings: Settings) -> tuple[Tokenizer, Encoder]:
        """Returns the earlier network with the symbols of `grammar`, which holds all the old."""
        card, tokenizer, old = storage.read(self.folder)
        start = Start(tokenizer, blank_backbone(card.family, card.sizes), card.decoder_layers)
        network = make_network(start, grammar, settings.tagging)
        before, now, weights = old.labelled_rows(), network.labelled_rows(), network.named_weights()
        values = {name: weight.numpy() for name, weight in old.named_weights().items()}
        for name in values.keys() - before.keys():
            weights[name].assign(values[name])
        prepare(network, tokenizer, settings)
        for name, labels in before.items():
            _assign_rows(weights[name], _places(labels, now[name]), values[name])
        return tokenizer, network

    def grow_embeddings(
        self, embeddings: keras.Variable, network: Encoder, settings: Settings
    ) -> None:
        """Copies the earlier rows of L into `embeddings`, which is that of `network`."""
        before = self.card.settings
        old = storage.read_label_embeddings(self.folder)
        if old is None or (before.smoothing, before.rank) != (settings.smoothing, settings.rank):
            logger.info("L starts afresh, since the earlier model has another smoothing or rank")
            return
        rules: Any = self.card.rules
        tokens, labels = network.noise_classes()
        known = tag_names(rules) if isinstance(network, Tagger) else rules.symbols
        _assign_rows(embeddings, np.r_[:tokens, tokens + _places(known, labels)], old)


def _places(old: Sequence[str], new: Sequence[str]) -> np.ndarray:
    return np.array([new.index(label) for label in old])


def _assign_rows(weight: keras.Variable, places: np.ndarray, rows: np.ndarray) -> None:
    value = weight.numpy()
    value[places] = rows
    weight.assign(value)


def _listed(labels: set[str]) -> str:
    return ", ".join(capped(sorted(labels), _NAMES_SHOWN))
