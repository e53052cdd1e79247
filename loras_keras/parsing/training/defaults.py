"""Chooses the settings that the user left open."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from loras_keras.callbacks import alpha_schedule
from loras_keras.errors import InputError
from loras_keras.parsing.backbones.loading import is_pretrained, preset_of
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.networks import NETWORKS
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.training.smoothing import choose_support

_ROWS_TO_SEE = 52_000  # four epochs of SNIPS
_ROWS_TO_SEE_TINY = 15_000
_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 25
_SMALL_DATA = 2000
_MEMBERS = 5
_ROWS_TO_SEE_FROZEN, _MOST_EPOCHS_FROZEN = 15_000, 40
_ENOUGH_TO_FINE_TUNE = 2000  # whose hold-out is large enough to calibrate on


def with_annealing(settings: Settings) -> Settings:
    """Anneals α, unless the user has named a method."""
    if "smoothing" in settings.model_fields_set or settings.final_alpha is not None:
        return settings
    return settings.model_copy(update={"final_alpha": min(alpha_schedule.FINAL, settings.alpha)})


def with_network_defaults(settings: Settings, training: Sequence[Example]) -> Settings:
    """Freezes the encoder under an ensemble, unless there are slots and the rows to learn them."""
    name = settings.network or preset_of(settings.backbone).network
    network = NETWORKS.named(name) if name else None
    can_be_ensemble = bool(network and network.can_be_ensemble)
    if (settings.ensemble or 1) > 1 and not can_be_ensemble:
        raise InputError("only the network sentence_tagger can be an ensemble, as in compact")
    is_small = len(training) < _ENOUGH_TO_FINE_TUNE
    fine_tunes = not is_small and any(row.tree.slots for row in training)
    defaults = {
        "ensemble": _MEMBERS if can_be_ensemble and not fine_tunes else 1,
        "augment": network.default_augment if network and is_small else 0.0,
    }
    return _filled(settings, defaults)


def complete(settings: Settings, rows: int) -> Settings:
    """Returns `settings` with a value in place of each `None`, for that many training rows."""
    preset, is_tiny = preset_of(settings.backbone), not is_pretrained(settings.backbone)
    rows_to_see = _ROWS_TO_SEE_TINY if is_tiny else _ROWS_TO_SEE
    most_epochs, is_frozen = _MOST_EPOCHS, (settings.ensemble or 1) > 1
    if is_frozen:
        rows_to_see, most_epochs = _ROWS_TO_SEE_FROZEN, _MOST_EPOCHS_FROZEN
    defaults = {
        "support": choose_support(settings),
        "epochs": min(max(round(rows_to_see / rows), _FEWEST_EPOCHS), most_epochs),
        "batch_size": 16 if rows < _SMALL_DATA and not is_tiny else 32,
        "learning_rate": preset.learning_rate,
        "dropout": 0.3 if is_frozen else 0.1,
        "frozen_layers": preset.frozen_layers,
        "precision": "mixed_bfloat16" if _gains_from_bfloat16(settings) else "float32",
    }
    return _filled(settings, defaults)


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
