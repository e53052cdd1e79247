"""One training run, from data to a model folder."""

import logging
import os
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from loras_keras.errors import InputError
from loras_keras.parsing.backbones import FAMILIES
from loras_keras.parsing.backbones.loading import is_pretrained
from loras_keras.parsing.card import Card
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.folds import NO_FOLD, deal_folds
from loras_keras.parsing.data.holdout import digest, hold_out, with_splits, without_repeats
from loras_keras.parsing.data.jsonl import fingerprint
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.data.reading import Data, gather
from loras_keras.parsing.data.trees.canonical import in_form
from loras_keras.parsing.engines.keras_engine import KerasEngine
from loras_keras.parsing.grammars import GRAMMARS, learn_grammar
from loras_keras.parsing.networks import NETWORKS
from loras_keras.parsing.networks.parser_network import ParserNetwork, Target
from loras_keras.parsing.parser import Parser
from loras_keras.parsing.saved_rows import SavedRows
from loras_keras.parsing.settings import READING, Settings, make_settings
from loras_keras.parsing.tokenizers import TOKENIZERS
from loras_keras.parsing.training import curves, defaults, smoothing
from loras_keras.parsing.training.augmentation import Augmentation
from loras_keras.parsing.training.auto_backbone import with_backbone
from loras_keras.parsing.training.batches import make_targets
from loras_keras.parsing.training.calibration import Calibration, calibrate
from loras_keras.parsing.training.checkpoint import RunState
from loras_keras.parsing.training.clusters import with_clusters
from loras_keras.parsing.training.cut_words import spaced_at_slot_edges
from loras_keras.parsing.training.destination import Destination, claimed, with_earlier_defaults
from loras_keras.parsing.training.devices import Devices
from loras_keras.parsing.training.initial_network import initial_network
from loras_keras.parsing.training.late_rows import choose_late_rows
from loras_keras.parsing.training.lexicon_fitting import fit_lexicon
from loras_keras.parsing.training.lookup_tables import everyday_values
from loras_keras.parsing.training.loop import Loop
from loras_keras.parsing.training.objective import Objective
from loras_keras.parsing.training.optimizer import make_optimizer
from loras_keras.parsing.training.warm_start import WarmStart
from loras_keras.utils.paths import local_path

logger = logging.getLogger(__name__)

_FEW_ROWS = 50
_LEAST_LEARNED = 0.7  # of its own training rows; wrong labels alone seldom cost more


def train(
    data: Data,
    out: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    resume: bool = False,
    **settings: Any,
) -> Parser:
    """Trains a parser, and writes it to the folder `out`, and its rows to `OUT.rows`.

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
    devices = Devices(chosen.strategy)
    with claimed(folder, devices):
        return _train(data, folder, chosen, devices, overwrite, resume)


def _train(
    data: Data, folder: Path, chosen: Settings, devices: Devices, overwrite: bool, resume: bool
) -> Parser:
    named = list(chosen.model_dump(exclude_unset=True, exclude_none=True))
    earlier = WarmStart(chosen.init_from) if chosen.init_from else None
    chosen = earlier.settings(chosen) if earlier else chosen
    trained_on = dict(earlier.trained_on) if earlier else {}
    examples = gather(data, **chosen.model_dump(include=READING))
    rows = without_repeats(in_form(with_splits(examples), chosen.form), trained_on)
    if repeats := len(examples) - len(rows):
        logger.info(f"Leaving out {repeats:,} validation rows that repeat a training row")
    chosen = with_earlier_defaults(chosen, folder, overwrite) if resume else chosen
    chosen = with_backbone(chosen, _of_split(rows, "train"))
    chosen = defaults.with_network_defaults(
        chosen, _of_split(rows, "train"), len(_of_split(rows, "valid"))
    )
    held_out = not (chosen.trains_on_all_rows or _of_split(rows, "valid"))
    assert chosen.holdout is not None
    rows = hold_out(rows, chosen.holdout, chosen.seed, trained_on) if held_out else rows
    chosen = defaults.with_annealing(chosen)
    chosen = defaults.complete(chosen, len(training := _of_split(rows, "train")))
    smoothing.warn_of_unused(chosen, named)
    lexicon = fit_lexicon(training, chosen, earlier.card.lexicon if earlier else None)
    state = RunState.of(chosen, fingerprint(examples), lexicon)
    destination = Destination(folder, state, overwrite, resume, devices)
    if destination.is_done:
        logger.info(f"{folder} is the finished model of this run")
        return Parser.load(folder)

    keras.utils.set_random_seed(chosen.seed)
    folds, validation = _folds(training, chosen, trained_on), _of_split(rows, "valid")
    with devices.strategy.scope():
        network = _starting_network(training, validation, held_out, chosen, earlier)
        lexicon.everyday = everyday_values(lexicon, training, network.tokenizer)
        network.use_lexicon(lexicon)
        spaced = spaced_at_slot_edges(training, network.tokenizer)
        targets = make_targets(spaced, network, folds, chosen.skip_invalid)
        state = destination.starting_state(network)
        state.settings = chosen = defaults.with_accumulation(chosen, targets, devices.replicas)
        _announce(chosen, folds, len(validation), held_out)
        devices.announce()
        objective, targets = _objective(network, targets, chosen, earlier)
        engine = KerasEngine(network)
        augmentation = Augmentation(spaced, targets, network, chosen, lexicon)
        loop = Loop(objective, engine, state, destination.checkpoint, devices)
        loop.run(augmentation.targets_of, [] if chosen.trains_on_all_rows else validation)
        prior = network.confidence_prior
        prior = earlier.confidence_prior(prior) if earlier else prior
        calibration = calibrate(
            engine, chosen, training, folds, validation, prior, loop.early_weights
        )
    _conclude(state, calibration)
    model = Parser.of(_card(network, state, calibration, lexicon), engine, calibration.scope)
    trained_on |= {digest(row.utterance): fold for row, fold in zip(training, folds, strict=True)}
    judged = calibration.cross_validated
    saved = [row for row, _ in judged] + [row for row in rows if row.split != "train"]
    early = {row.utterance: guess.record() for row, guess in judged if chosen.rejoin}
    destination.write(model, objective.label_embeddings, SavedRows(saved, trained_on, early))
    return Parser.load(folder) if devices.is_chief else model


def _of_split(rows: Sequence[Example], split: str) -> list[Example]:
    return [row for row in rows if row.split == split]


def _folds(training: Sequence[Example], settings: Settings, earlier: dict[str, int]) -> list[int]:
    if settings.rejoin:
        return choose_late_rows(training, settings, earlier)
    if (members := settings.ensemble or 1) > 1:
        return deal_folds(training, members, settings.seed, earlier)
    return [NO_FOLD] * len(training)


def _starting_network(
    training: Sequence[Example],
    validation: Sequence[Example],
    held_out: bool,
    settings: Settings,
    earlier: WarmStart | None,
) -> ParserNetwork:
    if is_pretrained(settings.backbone) and not defaults.uses_onednn():
        logger.warning(
            "On a CPU, set TF_ENABLE_ONEDNN_OPTS=1 before importing Keras: it is faster."
        )
    grammar = learn_grammar(training)
    if earlier:
        network = earlier.grown_network(training, grammar, settings)
        earlier.announce(grammar, held_out or settings.trains_on_all_rows)
    else:
        network = initial_network(training, grammar, settings)
    errors = [row.error for row in network.tokenizer.rows([row.utterance for row in validation])]
    if errors and all(errors):
        raise InputError(f"{validation[0].origin}: {errors[0]}, and no other row can validate")
    return network


def _objective(
    network: ParserNetwork, targets: list[Target], settings: Settings, earlier: WarmStart | None
) -> tuple[Objective, list[Target]]:
    """Structural smoothing adds each row's cluster to the targets."""
    ratios: Sequence[float] = ()
    if smoothing.uses_clusters(settings):
        targets, ratios = with_clusters(targets, network, settings)
    objective = Objective(network, settings, targets, ratios)
    if earlier and objective.label_embeddings is not None:
        earlier.copy_label_embeddings(objective.label_embeddings, network, settings)
    if notice := objective.hard_label_notice():
        logger.warning(notice)
    assert settings.learning_rate is not None
    steps, restart = objective.steps_a_run, objective.early_steps
    objective.prepare(make_optimizer(settings.learning_rate, steps, settings.warmup, restart))
    return objective, targets


def _card(
    network: ParserNetwork, state: RunState, calibration: Calibration, lexicon: Lexicon
) -> Card:
    tokenizer = type(network.tokenizer)
    is_unnamed = (
        tokenizer is network.family.tokenizer_class and tokenizer not in TOKENIZERS.values()
    )
    return Card(
        family=FAMILIES.name_of(network.family),
        network=NETWORKS.name_of(type(network)),
        grammar=GRAMMARS.name_of(type(network.grammar)),
        rules=network.grammar,
        sizes=network.sizes,
        decoder_layers=network.num_decoder_layers,
        tokenizer=None if is_unnamed else TOKENIZERS.name_of(tokenizer),
        revision=network.revision,
        settings=state.settings.model_copy(update={"dvclive_dir": None, "tensorboard_dir": None}),
        lexicon=lexicon,
        data_fingerprint=state.data_fingerprint,
        history=state.history,
        **calibration.fields,
    )


def _announce(settings: Settings, folds: Sequence[int], validation: int, held_out: bool) -> None:
    checking = f"validating on {validation}{' held out' if held_out else ''}"
    if settings.rejoin:
        checking = f"of which {len(folds) - folds.count(NO_FOLD)} join late, to calibrate it first"
    elif settings.ensemble != 1:
        checking = f"cross-validating in {settings.ensemble} folds over a frozen encoder"
    method = f"{settings.smoothing}, annealed," if settings.anneals else settings.smoothing
    logger.info(
        f"Training {settings.backbone} in {settings.precision} with smoothing "
        f"{method} on {len(folds)} rows, {checking}"
    )


def _conclude(state: RunState, calibration: Calibration) -> None:
    settings, rows = state.settings, len(calibration.correct)
    accuracy = f"frame accuracy {sum(calibration.correct) / max(rows, 1):.1%}"
    if not settings.trains_on_all_rows:
        logger.info(f"Keeping epoch {state.best_epoch}: validation {accuracy}")
    elif rows and settings.rejoin:
        logger.info(f"Before the late rows joined: {accuracy}, on {rows} unseen rows")
    elif rows:
        logger.info(f"Cross-validated {accuracy}, on {rows} rows")
    if not rows:
        logger.warning("No row was new to the model, so its confidences are not calibrated anew.")
    elif rows < _FEW_ROWS:
        logger.warning(
            f"Only {rows} rows could be judged, so this accuracy and the parser's confidences are "
            "rough."
        )
    if calibration.learned and (share := statistics.fmean(calibration.learned)) < _LEAST_LEARNED:
        pretrained = "" if is_pretrained(settings.backbone) else ", or leave out --backbone"
        logger.warning(
            f"The model has not learned its own training rows: it gets {share:.0%} of them right. "
            f"Train it for longer, as with --epochs {3 * len(state.history)}{pretrained}. If that "
            "does not help, `loras check` finds rows whose labels conflict."
        )
