"""One training run, from data to a model folder."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from loras_keras.data.example import Example
from loras_keras.data.jsonl import fingerprint
from loras_keras.data.reading import Data, gather
from loras_keras.data.splits import with_validation
from loras_keras.errors import InputError
from loras_keras.evaluation.scores import matches
from loras_keras.models import folder as storage
from loras_keras.models.backbones import TINY, load_backbone
from loras_keras.models.confidence import fit_confidence
from loras_keras.models.grammar import TopGrammar
from loras_keras.models.network import Network
from loras_keras.models.parser import Parser
from loras_keras.models.predictor import Predictor
from loras_keras.models.tokenizer import Tokenizer
from loras_keras.settings import Settings, make_settings
from loras_keras.training import defaults
from loras_keras.training.batches import Target, make_dataset, make_targets
from loras_keras.training.callbacks import Progress, Validation
from loras_keras.training.clusters import with_clusters
from loras_keras.training.objective import Objective
from loras_keras.training.optimizer import make_optimizer

logger = logging.getLogger(__name__)

_FEW_ROWS = 50


def train(
    data: Data, out: str | os.PathLike[str], *, overwrite: bool = False, **settings: Any
) -> Parser:
    """Trains a parser, writes it to the folder `out`, and returns it.

    It seeds the global random generators of Python, NumPy and Keras with the `seed` setting.

    Args:
        data: A file, a folder or the name of a data set; or a list of those, or of examples.
        out: The model folder.
        overwrite: Whether to replace a model that is already in `out`.
        **settings: The keys of `params.yaml`, such as `backbone`, `smoothing` and `epochs`.

    Raises:
        ValueError: Before any training, if the data, a setting or `out` cannot be used.
    """
    folder = Path(out).expanduser()
    chosen = make_settings(settings)
    storage.check_destination(folder, overwrite)
    examples = gather(data, chosen.format, chosen.encoding)
    _train(examples, folder, overwrite, chosen)
    return Parser.load(folder)


def _train(examples: Sequence[Example], folder: Path, overwrite: bool, settings: Settings) -> None:
    rows = with_validation(examples, settings.holdout, settings.seed)
    training = [row for row in rows if row.split == "train"]
    validation = [row for row in rows if row.split == "valid"]
    settings = defaults.complete(settings, len(training))
    grammar = TopGrammar.learn(training)
    if settings.backbone != TINY and not defaults.uses_onednn():
        logger.warning(
            "On a CPU, set TF_ENABLE_ONEDNN_OPTS=1 before importing Keras: it is faster."
        )

    keras.utils.set_random_seed(settings.seed)
    with tf.distribute.get_strategy().scope():
        tokenizer, network = start(training, grammar, settings)
        targets = make_targets(training, tokenizer, grammar)
        if all(error := [row.error for row in tokenizer.rows([v.utterance for v in validation])]):
            raise InputError(f"{validation[0].origin}: {error[0]}, and no other row can validate")
        held_out = "" if any(row.split == "valid" for row in examples) else " held out"
        logger.info(
            f"Training {settings.backbone} in {settings.precision} with smoothing "
            f"{settings.smoothing} on {len(targets)} rows, "
            f"validating on {len(validation)}{held_out}"
        )
        ratios: Sequence[float] = ()
        if settings.smoothing == "structural":
            targets, ratios = with_clusters(targets, network, tokenizer.pad_id, settings)
        objective = Objective(network, settings, targets, ratios)
        if notice := objective.hard_label_notice():
            logger.warning(notice)
        predictor = Predictor(tokenizer, network)
        validator = Validation(predictor, validation, settings)
        history = _fit(objective, targets, validator)

    guesses = predictor([row.utterance for row in validation], settings.beam)
    parsed = [(row, guess) for row, guess in zip(validation, guesses, strict=True) if guess.tree]
    card = storage.Card(
        rules=grammar,
        sizes=network.sizes,
        decoder_layers=len(network.decoder_layers),
        settings=settings,
        confidence_weights=fit_confidence(
            [guess.log_probabilities for _, guess in parsed],
            [matches(row, guess.tree) for row, guess in parsed],
        ),
        data_fingerprint=fingerprint(examples),
        history=history,
    )
    storage.check_destination(folder, overwrite)
    unseen = [row for row in rows if row.split != "train"]
    storage.write(folder, card, tokenizer, network, objective.label_embeddings, unseen)
    logger.info(
        f"Saved epoch {validator.best_epoch + 1} to {folder}: "
        f"validation frame accuracy {validator.best_accuracy:.1%}"
    )
    if len(validation) < _FEW_ROWS:
        logger.warning(f"With {len(validation)} validation rows, that and `confidence` are rough.")


def start(
    training: Sequence[Example], grammar: TopGrammar, settings: Settings
) -> tuple[Tokenizer, Network]:
    texts = [row.utterance for row in training]
    tokenizer, backbone, layers = load_backbone(settings.backbone, texts)
    network = Network(backbone, layers, grammar, settings.tagging)
    if settings.backbone != TINY:
        network.token_embedding.trainable = False
        network.head.symbol_embeddings.assign(_name_embeddings(grammar, tokenizer, network))
    if settings.frozen_layers:
        network.freeze_encoder(settings.frozen_layers)
    return tokenizer, network


def _name_embeddings(grammar: TopGrammar, tokenizer: Tokenizer, network: Network) -> np.ndarray:
    """Starts each symbol as the mean embedding of the words in its name."""
    names = [re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", label[3:]) for label in grammar.symbols]
    rows = tokenizer.rows([name.lower().strip() or "]" for name in names])
    table = network.token_embedding.embeddings.numpy()
    return np.stack([table[row.ids if row.error else row.ids[1:-1]].mean(axis=0) for row in rows])


def _fit(
    objective: Objective, targets: Sequence[Target], validation: Validation
) -> list[dict[str, float]]:
    """Trains, keeps the weights of the best epoch, and returns the logs of each epoch."""
    settings = objective.settings
    assert settings.epochs is not None
    assert settings.learning_rate is not None
    steps = objective.steps_an_epoch
    optimizer = make_optimizer(settings.learning_rate, settings.epochs * steps, settings.warmup)
    objective.compile(optimizer, jit_compile=False)
    optimizer.build(objective.trainable_variables)  # or else the step is traced twice
    pad_id = validation.predictor.tokenizer.pad_id
    progress = Progress()
    with progress.bar:
        logs = objective.fit(
            make_dataset(targets, pad_id, objective.rows_a_batch, settings.seed),
            epochs=settings.epochs,
            steps_per_epoch=steps,
            callbacks=[validation, progress],
            shuffle=False,
            verbose=0,
        ).history
    return [
        {"epoch": epoch, **dict(zip(logs, values, strict=True))}
        for epoch, values in enumerate(zip(*logs.values(), strict=True), 1)
    ]
