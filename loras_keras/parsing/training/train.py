"""One training run, from data to a model folder."""

import logging
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras

from loras_keras.errors import InputError
from loras_keras.parsing.backbones.backbone import TINY
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.holdout import digest, with_validation
from loras_keras.parsing.data.jsonl import fingerprint
from loras_keras.parsing.data.reading import Data, gather
from loras_keras.parsing.data.trees.canonical import in_form
from loras_keras.parsing.grammars.logical_forms import FormGrammar
from loras_keras.parsing.networks.architectures import check_family, learn_grammar
from loras_keras.parsing.networks.tagger import Tagger
from loras_keras.parsing.parser import Parser
from loras_keras.parsing.predictor import Predictor
from loras_keras.parsing.settings import READING, make_settings
from loras_keras.parsing.storage import Card
from loras_keras.parsing.training import curves, defaults
from loras_keras.parsing.training.batches import make_targets
from loras_keras.parsing.training.calibration import calibrate
from loras_keras.parsing.training.checkpoint import State
from loras_keras.parsing.training.clusters import with_clusters
from loras_keras.parsing.training.destination import Destination, with_earlier_defaults
from loras_keras.parsing.training.devices import Devices
from loras_keras.parsing.training.initial_network import start
from loras_keras.parsing.training.loop import Loop
from loras_keras.parsing.training.objective import Objective
from loras_keras.parsing.training.optimizer import make_optimizer
from loras_keras.parsing.training.warm_start import Earlier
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
    """Trains a parser, writes it to the folder `out`, and returns it.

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

    Raises:
        ValueError: Before any training, if the data, a setting or `out` cannot be used.
    """
    folder = local_path(out)
    chosen = make_settings(settings)
    curves.check(chosen, folder)
    earlier = Earlier(chosen.init_from) if chosen.init_from else None
    chosen = earlier.settings(chosen) if earlier else chosen
    trained_on = earlier.trained_on if earlier else set()
    examples = gather(data, **chosen.model_dump(include=READING))
    rows = with_validation(examples, chosen.holdout, chosen.seed, trained_on)
    rows = in_form(rows, chosen.form)
    devices = Devices(chosen.strategy)
    chosen = with_earlier_defaults(chosen, folder, overwrite) if resume else chosen
    chosen = defaults.with_smoothing(chosen)
    chosen = defaults.complete(chosen, sum(row.split == "train" for row in rows))
    state = State(settings=chosen, data_fingerprint=fingerprint(examples))
    destination = Destination(folder, state, overwrite, resume, devices)
    if destination.is_done:
        logger.info(f"{folder} is the finished model of this run")
        return Parser.load(folder)

    keras.utils.set_random_seed(chosen.seed)
    held_out = not any(row.split == "valid" for row in examples)
    with devices.strategy.scope():
        trained = _train(rows, held_out, state, earlier, destination, devices)
    trained_on |= {digest(row.utterance) for row in rows if row.split == "train"}
    destination.write(*trained, [row for row in rows if row.split != "train"], trained_on)
    return Parser.load(folder) if devices.is_chief else Parser._of(trained.card, trained.predictor)


class _Trained(NamedTuple):
    card: Card
    predictor: Predictor
    label_embeddings: keras.Variable | None


def _train(
    rows: Sequence[Example],
    held_out: bool,
    run: State,
    earlier: Earlier | None,
    destination: Destination,
    devices: Devices,
) -> _Trained:
    training = [row for row in rows if row.split == "train"]
    validation = [row for row in rows if row.split == "valid"]
    settings, grammar = run.settings, learn_grammar(training)
    if settings.backbone not in TINY and not defaults.uses_onednn():
        logger.warning(
            "On a CPU, set TF_ENABLE_ONEDNN_OPTS=1 before importing Keras: it is faster."
        )
    if earlier:
        own, grammar = grammar, earlier.joined(grammar)
        check_family(earlier.card.family, training, grammar)
        earlier.announce(own, held_out)
        tokenizer, network = earlier.grown(grammar, settings)
    else:
        tokenizer, network = start(training, grammar, settings)
    is_tagger = isinstance(network, Tagger)
    targets = make_targets(training, tokenizer, grammar, is_tagger)
    if all(error := [row.error for row in tokenizer.rows([v.utterance for v in validation])]):
        raise InputError(f"{validation[0].origin}: {error[0]}, and no other row can validate")
    state = destination.starting_state(network)
    logger.info(
        f"Training {settings.backbone} in {settings.precision} with smoothing "
        f"{settings.smoothing}{', annealed,' * settings.anneals} on {len(targets)} rows, "
        f"validating on {len(validation)}{' held out' * held_out}"
    )
    devices.announce()
    ratios: Sequence[float] = ()
    if settings.smoothing == "structural":
        targets, ratios = with_clusters(targets, network, tokenizer.pad_id, settings)
    objective = Objective(network, settings, targets, ratios)
    if earlier and objective.label_embeddings is not None:
        earlier.grow_embeddings(objective.label_embeddings, network, settings)
    if notice := objective.hard_label_notice():
        logger.warning(notice)
    assert settings.learning_rate is not None
    objective.prepare(
        make_optimizer(settings.learning_rate, objective.steps_a_run, settings.warmup)
    )
    predictor = Predictor(tokenizer, network)
    Loop(objective, predictor, state, destination.checkpoint, devices).run(targets, validation)

    guesses = predictor([row.utterance for row in validation], settings.beam)
    card = Card(
        architecture="tagger" if is_tagger else "seq2seq",
        grammar="sexpr" if isinstance(grammar, FormGrammar) else "top",
        family=network.family,
        rules=grammar,
        sizes=network.sizes,
        decoder_layers=len(network.decoder_layers),
        settings=settings.model_copy(update={"dvclive_dir": None, "tensorboard_dir": None}),
        data_fingerprint=state.data_fingerprint,
        history=state.history,
        **calibrate(validation, guesses, grammar),
    )
    accuracy = state.history[state.best_epoch - 1]["val_frame_accuracy"]
    logger.info(f"Keeping epoch {state.best_epoch}: validation frame accuracy {accuracy:.1%}")
    if len(validation) < _FEW_ROWS:
        logger.warning(f"With {len(validation)} validation rows, that and `confidence` are rough.")
    return _Trained(card, predictor, objective.label_embeddings)
