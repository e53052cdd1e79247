"""The earlier model that a run continues from, with `init_from`."""

import logging
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

from loras_keras.errors import InputError
from loras_keras.parsing import storage
from loras_keras.parsing.confidence import ConfidencePrior
from loras_keras.parsing.data.collector import capped
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.engines import TENSORFLOW
from loras_keras.parsing.grammars.grammar import Grammar
from loras_keras.parsing.networks import choose_network
from loras_keras.parsing.networks.parser_network import ParserNetwork
from loras_keras.parsing.parser import Parser
from loras_keras.parsing.saved_rows import SavedRows, rows_folder
from loras_keras.parsing.settings import AUTO, Settings, make_settings
from loras_keras.parsing.training.initial_network import adapted_tokenizer, prepare_for_training

logger = logging.getLogger(__name__)

_OF_NETWORK = ("backbone", "network", "tagging", "ensemble")
_OF_METHOD = (
    "alpha",
    "final_alpha",
    "support",
    "rank",
    "eta",
    "label_dropout",
    "label_rate",
    "clusters",
    "beta",
    "boundary_alpha",
)
_OF_TEXT = ("constrained", "lowercase", "slot_edges")
_INHERITED = (*_OF_NETWORK, *_OF_TEXT, "smoothing", "form", "dropout", "frozen_layers", "beam")
_NAMES_SHOWN = 8


class WarmStart:
    """Hands on a model's settings, labels and weights."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder).expanduser()
        self.card = storage.read_card(self.folder)
        self.trained_on = SavedRows.read(self.folder, self.card).trained_on

    def settings(self, requested: Settings) -> Settings:
        """Fills in how the earlier model was built and smoothed, but not its schedule."""
        before, values = self.card.settings, requested.model_dump(exclude_unset=True)
        if values.get("backbone") == AUTO:
            del values["backbone"]
        fixed = before.model_dump(include={*_OF_NETWORK}) | {"network": self.card.network}
        for key, stored in fixed.items():
            if values.get(key) not in (None, stored):
                raise InputError(
                    f"{self.folder} has {key} {stored!r}, which continuing from it "
                    f"cannot change to {values[key]!r}; leave that setting out"
                )
        same_method = values.get("smoothing", before.smoothing) == before.smoothing
        inherited = before.model_dump(include={*_INHERITED, *_OF_METHOD * same_method})
        return make_settings(inherited | values)

    def confidence_prior(self, of_network: ConfidencePrior) -> ConfidencePrior:
        """Few rows may be new, so a network with a prior starts from the earlier calibration."""
        card, scope = self.card, storage.read_scope(self.folder)
        if not (of_network.rows and scope):
            return of_network
        weights = card.confidence_weights, card.slot_weights, card.intent_temperature
        return ConfidencePrior(
            *weights, tuple(scope.weights), of_network.rows, card.slotless_weights
        )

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
                f"{rows_folder(self.folder)} is missing, so rows that the model trained on may now "
                "count as unseen, which flatters the scores and `confidence`. Train afresh, or "
                "restore that folder."
            )
        if self.card.threshold is not None:
            logger.warning("The threshold is not carried over; run `loras threshold` afterwards.")

    def grown_network(
        self, training: Sequence[Example], grammar: Grammar, settings: Settings
    ) -> ParserNetwork:
        """Returns the earlier network, with the labels of `grammar` added to its own."""
        if type(grammar) is not type(self.card.rules):
            raise InputError(f"of {self.folder} and the data, only one has logical forms")
        grammar = self.card.rules.joined(grammar)
        earlier = Parser.load(self.folder, engine=TENSORFLOW)
        card, old = earlier.card, earlier.network
        self._noise_labels = old.noise_classes().labels
        tokenizer = adapted_tokenizer(old.tokenizer, training, settings)
        backbone = old.family.untrained(card.sizes, tokenizer, card.decoder_layers)
        backbone.revision = card.revision
        network_class = choose_network(card.network, old.family, grammar, training)
        network = network_class(backbone, grammar, settings)
        before, now, weights = old.labelled_rows(), network.labelled_rows(), network.named_weights()
        values = {name: weight.numpy() for name, weight in old.named_weights().items()}
        for name in values.keys() - before.keys():
            weights[name].assign(values[name])
        prepare_for_training(network, settings)
        for name, labels in before.items():
            _assign_rows(weights[name], _places(labels, now[name]), values[name])
        return network

    def copy_label_embeddings(
        self, embeddings: keras.Variable, network: ParserNetwork, settings: Settings
    ) -> None:
        """Copies the earlier rows of L into `embeddings`, which is that of the `grown_network`."""
        before = self.card.settings
        old = storage.read_label_embeddings(self.folder)
        if old is None or (before.smoothing, before.rank) != (settings.smoothing, settings.rank):
            logger.info("L starts afresh, since the earlier model has another smoothing or rank")
            return
        num_tokens, labels = network.noise_classes()
        places = np.r_[:num_tokens, num_tokens + _places(self._noise_labels, labels)]
        _assign_rows(embeddings, places, old)


def _places(old: Sequence[str], new: Sequence[str]) -> np.ndarray:
    return np.array([new.index(label) for label in old])


def _assign_rows(weight: keras.Variable, places: np.ndarray, rows: np.ndarray) -> None:
    value = weight.numpy()
    value[places] = rows
    weight.assign(value)


def _listed(labels: set[str]) -> str:
    return ", ".join(capped(sorted(labels), _NAMES_SHOWN))
