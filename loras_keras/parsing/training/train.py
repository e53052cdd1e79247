"""One training run, from data to a model folder."""

import logging
import os
from collections.abc import Sequence
from typing import Any

import keras

from loras_keras.errors import InputError
from loras_keras.parsing.backbones import FAMILIES
from loras_keras.parsing.backbones.loading import is_pretrained
from loras_keras.parsing.card import Card
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.holdout import digest, with_validation
from loras_keras.parsing.data.jsonl import fingerprint
from loras_keras.parsing.data.reading import Data, gather
from loras_keras.parsing.data.trees.canonical import in_form
from loras_keras.parsing.grammars import GRAMMARS, learn_grammar
from loras_keras.parsing.networks import NETWORKS
from loras_keras.parsing.parser import Parser, parser_of
from loras_keras.parsing.predictor import Predictor
from loras_keras.parsing.settings import READING, make_settings
from loras_keras.parsing.trained_model import TrainedModel
from loras_keras.parsing.training import curves, defaults, smoothing
from loras_keras.parsing.training.batches import make_targets
from loras_keras.parsing.training.calibration import calibrate
from loras_keras.parsing.training.checkpoint import State
from loras_keras.parsing.training.clusters import with_clusters
from loras_keras.parsing.training.destination import Destination, with_earlier_defaults
from loras_keras.parsing.training.devices import Devices
from loras_keras.parsing.training.initial_network import initial_network
from loras_keras.parsing.training.loop import Loop
from loras_keras.parsing.training.objective import Objective
from loras_keras.parsing.training.optimizer import make_optimizer
from loras_keras.parsing.training.warm_start import WarmStart
from loras_keras.utils.paths import local_path

logger = logging.getLogger(__name__)

_FEW_ROWS = 50


def train(
    data: Data,
    out: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    resume: bool = False,
    **settings: Any,
) -> Parser:
    """Trains a parser, and writes it to the folder `out`.

    It seeds the global random generators of Python, NumPy and Keras with the `seed` setting.
    Until the model is written, a checkpoint lies in `OUT.checkpoint`. Ctrl-C and SIGTERM save it,
    and then raise `KeyboardInterrupt` and `SystemExit`.

    Args:
        data: A file, a folder or the name of a data set; or a list of those, or of examples.
        out: The model folder.
        overwrite: Whether to replace a model that is already in `out`, and without `resume` the
            checkpoint of an interrupted run.
        resume: Whether to go on from the checkpoint, if there is one.
        **settings: The keys of `params.yaml`, such as `backbone`, `smoothing` and `epochs`.
            `init_from` names a model to continue from, with new labels or the same.

    Returns:
        The trained parser.

    Raises:
        InputError: Before any training, if the data, a setting or `out` cannot be used.

    Example:

    >>> parser = lk.train("demo", "garden", backbone="tiny")
    >>> parser.parse(["water the greenhouse for ten minutes"])[0].intent
    'WATER'
    """
    folder = local_path(out)
    chosen = make_settings(settings)
    curves.check(chosen, folder)
    earlier = WarmStart(chosen.init_from) if chosen.init_from else None
    chosen = earlier.settings(chosen) if earlier else chosen
    trained_on = earlier.trained_on if earlier else set()
    examples = gather(data, **chosen.model_dump(include=READING))
    rows = with_validation(examples, chosen.holdout, chosen.seed, trained_on)
    rows = in_form(rows, chosen.form)
    devices = Devices(chosen.strategy)
    chosen = with_earlier_defaults(chosen, folder, overwrite) if resume else chosen
    chosen = defaults.with_annealing(chosen)
    chosen = defaults.complete(chosen, sum(row.split == "train" for row in rows))
    smoothing.warn_of_unused(chosen, [name for name in settings if settings[name] is not None])
    state = State(settings=chosen, data_fingerprint=fingerprint(examples))
    destination = Destination(folder, state, overwrite, resume, devices)
    if destination.is_done:
        logger.info(f"{folder} is the finished model of this run")
        return Parser.load(folder)

    keras.utils.set_random_seed(chosen.seed)
    held_out = not any(row.split == "valid" for row in examples)
    with devices.strategy.scope():
        model, embeddings = _train(rows, held_out, state, earlier, destination, devices)
    trained_on |= {digest(row.utterance) for row in rows if row.split == "train"}
    destination.write(model, embeddings, [row for row in rows if row.split != "train"], trained_on)
    return Parser.load(folder) if devices.is_chief else parser_of(model)


def _train(
    rows: Sequence[Example],
    held_out: bool,
    run: State,
    earlier: WarmStart | None,
    destination: Destination,
    devices: Devices,
) -> tuple[TrainedModel, keras.Variable | None]:
    """Returns the model, and any L that its loss has learned."""
    training = [row for row in rows if row.split == "train"]
    validation = [row for row in rows if row.split == "valid"]
    settings, grammar = run.settings, learn_grammar(training)
    if is_pretrained(settings.backbone) and not defaults.uses_onednn():
        logger.warning(
            "On a CPU, set TF_ENABLE_ONEDNN_OPTS=1 before importing Keras: it is faster."
        )
    if earlier:
        network = earlier.grown_network(training, grammar, settings)
        earlier.announce(grammar, held_out)
    else:
        network = initial_network(training, grammar, settings)
    targets, utterances = make_targets(training, network), [row.utterance for row in validation]
    if all(error := [row.error for row in network.tokenizer.rows(utterances)]):
        raise InputError(f"{validation[0].origin}: {error[0]}, and no other row can validate")
    state = destination.starting_state(network)
    logger.info(
        f"Training {settings.backbone} in {settings.precision} with smoothing "
        f"{settings.smoothing}{', annealed,' * settings.anneals} on {len(targets)} rows, "
        f"validating on {len(validation)}{' held out' * held_out}"
    )
    devices.announce()
    ratios: Sequence[float] = ()
    if smoothing.uses_clusters(settings):
        targets, ratios = with_clusters(targets, network, settings)
    objective = Objective(network, settings, targets, ratios)
    if earlier and objective.label_embeddings is not None:
        earlier.copy_label_embeddings(objective.label_embeddings, network, settings)
    if notice := objective.hard_label_notice():
        logger.warning(notice)
    assert settings.learning_rate is not None
    objective.prepare(
        make_optimizer(settings.learning_rate, objective.steps_a_run, settings.warmup)
    )
    predictor = Predictor(network)
    Loop(objective, predictor, state, destination.checkpoint, devices).run(targets, validation)

    card = Card(
        family=FAMILIES.name_of(network.family),
        network=NETWORKS.name_of(type(network)),
        grammar=GRAMMARS.name_of(type(network.grammar)),
        rules=network.grammar,
        sizes=network.sizes,
        decoder_layers=network.num_decoder_layers,
        settings=settings.model_copy(update={"dvclive_dir": None, "tensorboard_dir": None}),
        data_fingerprint=state.data_fingerprint,
        history=state.history,
        **calibrate(validation, predictor(utterances, settings.beam), network.grammar),
    )
    accuracy = state.history[state.best_epoch - 1]["val_frame_accuracy"]
    logger.info(f"Keeping epoch {state.best_epoch}: validation frame accuracy {accuracy:.1%}")
    if len(validation) < _FEW_ROWS:
        logger.warning(
            f"There are only {len(validation)} validation rows, so this accuracy and the parser's "
            "confidences are rough."
        )
    return TrainedModel(card, network), objective.label_embeddings
