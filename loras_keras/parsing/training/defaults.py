"""Chooses the settings that the user left open."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from loras_keras.callbacks import alpha_schedule
from loras_keras.errors import InputError
from loras_keras.methods import default_of, takes
from loras_keras.parsing.backbones.loading import is_pretrained, preset_of
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.limits import MAX_TOKENS
from loras_keras.parsing.networks import NETWORKS
from loras_keras.parsing.networks.parser_network import SMALL_DATA, ParserNetwork, Target
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.training.smoothing import choose_support

_ROWS_TO_SEE = 52_000  # four epochs of SNIPS
_ROWS_TO_SEE_TINY = 15_000
_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 25
_FEWEST_STEPS = 400  # in which a pretrained backbone and new heads learn their rows
_MEMBERS = 5
_ROWS_TO_SEE_FROZEN, _MOST_EPOCHS_FROZEN = 15_000, 40
_HOLDOUT, _HOLDOUT_THAT_REJOINS = 0.1, 0.2
_ENOUGH_TO_VALIDATE = 100
_TOKEN_PAIRS_AT_ONCE = 4 * MAX_TOKENS**2  # in one part of a batch


def with_annealing(settings: Settings) -> Settings:
    """Anneals α, unless the user has named a method. Then the default α is that method's own."""
    if _names_smoothing(settings):
        if "alpha" not in settings.model_fields_set and takes(settings.smoothing, "alpha"):
            return settings.model_copy(update={"alpha": default_of(settings.smoothing, "alpha")})
        return settings
    return settings.model_copy(update={"final_alpha": min(alpha_schedule.FINAL, settings.alpha)})


def with_network_defaults(
    settings: Settings, training: Sequence[Example], validation_rows: int = 0
) -> Settings:
    """Decides how rows are kept from the network, so that they can calibrate it."""
    name = settings.network or preset_of(settings.backbone).network
    network = NETWORKS.named(name) if name else ParserNetwork
    if (settings.ensemble or 1) > 1 and not network.can_be_ensemble:
        raise InputError("only the network sentence_tagger can be an ensemble, as in compact")
    fine_tunes = len(training) >= SMALL_DATA and any(row.tree.slots for row in training)
    fine_tunes |= bool(settings.rejoin) or not network.can_be_ensemble
    defaults = {"ensemble": 1 if fine_tunes else _MEMBERS, "rejoin": False}
    defaults |= network.default_settings(len(training))
    if validation_rows >= _ENOUGH_TO_VALIDATE or settings.epochs == 1:
        defaults["rejoin"] = False
    if not _names_smoothing(settings):
        defaults |= network.default_smoothing
    settings = _filled(settings, defaults)
    if settings.rejoin and settings.epochs == 1:
        raise InputError("rows cannot rejoin in a run of one epoch; set epochs to 2 or more")
    if settings.rejoin and settings.ensemble != 1:
        raise InputError("an ensemble holds out no rows that could rejoin; set only one of the two")
    return _filled(settings, {"holdout": _HOLDOUT_THAT_REJOINS if settings.rejoin else _HOLDOUT})


def complete(settings: Settings, rows: int) -> Settings:
    """Returns `settings` with a value in place of each `None`, for that many training rows."""
    preset, is_tiny = preset_of(settings.backbone), not is_pretrained(settings.backbone)
    is_frozen = (settings.ensemble or 1) > 1
    batch_size = settings.batch_size or (16 if rows < SMALL_DATA and not is_tiny else 32)
    if is_frozen:
        epochs = min(round(_ROWS_TO_SEE_FROZEN / rows), _MOST_EPOCHS_FROZEN)
    elif is_tiny:
        epochs = min(round(_ROWS_TO_SEE_TINY / rows), _MOST_EPOCHS)
    else:
        epochs = min(round(_ROWS_TO_SEE / rows), _MOST_EPOCHS)
        epochs = max(epochs, math.ceil(_FEWEST_STEPS / math.ceil(rows / batch_size)))
    defaults = {
        "support": choose_support(settings),
        "epochs": max(epochs, _FEWEST_EPOCHS),
        "batch_size": batch_size,
        "learning_rate": preset.learning_rate,
        "dropout": 0.3 if is_frozen else 0.1,
        "frozen_layers": preset.frozen_layers,
        "precision": "mixed_bfloat16" if _gains_from_bfloat16(settings) else "float32",
        **dict.fromkeys(("augment", "masking", "marks", "boundary_alpha"), 0.0),
    }
    return _filled(settings, defaults)


def with_accumulation(settings: Settings, targets: Sequence[Target], replicas: int) -> Settings:
    """Cuts batches of long rows into parts, since memory grows with the square of the length."""
    if "accumulate" in settings.model_fields_set or (settings.ensemble or 1) > 1:
        return settings
    rows = math.ceil(min(settings.batch_size or len(targets), len(targets)) / replicas)
    longest = max(int(target["lengths"]) for target in targets)
    return settings.model_copy(
        update={"accumulate": math.ceil(rows * longest**2 / _TOKEN_PAIRS_AT_ONCE)}
    )


def _names_smoothing(settings: Settings) -> bool:
    return "smoothing" in settings.model_fields_set or settings.final_alpha is not None


def _filled(settings: Settings, defaults: dict[str, Any]) -> Settings:
    return settings.model_copy(
        update={key: value for key, value in defaults.items() if getattr(settings, key) is None}
    )


def _gains_from_bfloat16(settings: Settings) -> bool:
    if not is_pretrained(settings.backbone) or tf.config.list_physical_devices("GPU"):
        return False
    return uses_onednn() and bool({"avx512_bf16", "amx_bf16"} & _cpu_flags())


def uses_onednn() -> bool:
    return os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1"


def _cpu_flags() -> set[str]:
    info = Path("/proc/cpuinfo")
    return set(info.read_text().split()) if info.exists() else set()
