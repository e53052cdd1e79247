"""Chooses the settings that the user left open."""

import os
from pathlib import Path

import tensorflow as tf

from loras_keras.ops import annealing
from loras_keras.parsing.backbones.backbone import TINY
from loras_keras.parsing.settings import Settings

_ROWS_TO_SEE = 52_000  # four epochs of SNIPS
_ROWS_TO_SEE_TINY = 15_000
_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 25
_SMALL_DATA = 2000
_LEARNING_RATES = {"bart-fast": 2.5e-4, "roberta-base": 1e-4, "bert-tagger": 1e-4}
# These would do nothing under annealed uniform smoothing, or undo it.
_CHOOSE_LORAS = {"rank", "eta", "label_dropout", "support", "patience"}


def with_smoothing(settings: Settings) -> Settings:
    """Anneals uniform smoothing, unless a method is named or other settings call for LoRAS."""
    given = settings.model_dump(exclude_unset=True, exclude_none=True)
    if "smoothing" in given or given.keys() & _CHOOSE_LORAS:
        return settings
    final_alpha = given.get("final_alpha", min(annealing.FINAL, settings.alpha))
    return settings.model_copy(update={"smoothing": "uniform", "final_alpha": final_alpha})


def complete(settings: Settings, rows: int) -> Settings:
    """Returns `settings` with a value in place of each `None`, for that many training rows."""
    is_tiny = settings.backbone in TINY
    learning_rate = _LEARNING_RATES.get(settings.backbone, 2e-3 if is_tiny else 5e-5)
    rows_to_see = _ROWS_TO_SEE_TINY if is_tiny else _ROWS_TO_SEE
    defaults = {
        "support": "vocabulary" if settings.smoothing == "loras" else "candidates",
        "epochs": min(max(round(rows_to_see / rows), _FEWEST_EPOCHS), _MOST_EPOCHS),
        "batch_size": 16 if rows < _SMALL_DATA and not is_tiny else 32,
        "learning_rate": learning_rate,
        "frozen_layers": 2 if settings.backbone == "bart-fast" else 0,
        "precision": "mixed_bfloat16" if _gains_from_bfloat16(settings) else "float32",
    }
    return settings.model_copy(
        update={key: value for key, value in defaults.items() if getattr(settings, key) is None}
    )


def _gains_from_bfloat16(settings: Settings) -> bool:
    if settings.backbone in TINY or tf.config.list_physical_devices("GPU"):
        return False
    return uses_onednn() and bool({"avx512_bf16", "amx_bf16"} & _cpu_flags())


def uses_onednn() -> bool:
    return os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1"


def _cpu_flags() -> set[str]:
    info = Path("/proc/cpuinfo")
    return set(info.read_text().split()) if info.exists() else set()
