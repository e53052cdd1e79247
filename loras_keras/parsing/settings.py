"""The settings of a training run, which Python, the command line and `params.yaml` all fill."""

import difflib
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from loras_keras.errors import InputError
from loras_keras.methods import METHODS
from loras_keras.parsing.data.documents import parse_yaml, read_text

logger = logging.getLogger(__name__)

READING = {"format", "encoding", "columns", "skip_invalid"}  # the arguments of `lk.data.read`
AUTO = "auto"


class Settings(BaseModel):
    """`None` leaves a value to be chosen for the data, the backbone or the machine."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    backbone: str = Field(AUTO, min_length=1)
    network: str | None = Field(None, min_length=1)
    seed: int = Field(0, ge=0, lt=2**31)
    init_from: str | None = Field(None, min_length=1)

    smoothing: str = "uniform"  # which is annealed unless it is named; see `training.defaults`
    alpha: float = Field(0.1, ge=0, lt=1)
    final_alpha: float | None = Field(None, ge=0, lt=1)
    support: Literal["vocabulary", "candidates"] | None = None
    rank: int = Field(25, ge=1)
    eta: float = Field(0.1, ge=0)
    label_dropout: float = Field(0.5, ge=0, lt=1)
    label_rate: float = Field(1.0, gt=0)
    clusters: int | None = Field(None, ge=1)
    beta: float = Field(0.4, ge=0)
    boundary_alpha: float | None = Field(None, ge=0, lt=1)
    tagging: bool = True
    form: Literal["written", "decoupled", "canonical"] = "written"
    ensemble: int | None = Field(None, ge=1, le=20)
    constrained: bool = True
    lowercase: bool = True
    split_symbols: bool = True
    slot_edges: Literal["names", "words", "tokens", "legacy"] | None = None
    augment: float | None = Field(None, ge=0, le=1)
    masking: float | None = Field(None, ge=0, lt=1)
    marks: float | None = Field(None, ge=0, le=1)
    kinds: dict[str, str] | None = None
    language: str | None = Field(None, min_length=1)

    epochs: int | None = Field(None, ge=1)
    batch_size: int | None = Field(None, ge=1)
    learning_rate: float | None = Field(None, gt=0)
    warmup: float = Field(0.1, ge=0, lt=1)
    dropout: float | None = Field(None, ge=0, lt=1)
    frozen_layers: int | None = Field(None, ge=0)
    patience: int = Field(20, ge=1)
    holdout: float | None = Field(None, gt=0, lt=1)
    rejoin: bool | None = None
    precision: Literal["float32", "mixed_bfloat16", "mixed_float16"] | None = None
    beam: int = Field(1, ge=1, le=64)

    strategy: Literal["auto", "single", "mirrored", "multi_worker"] = "auto"
    accumulate: int = Field(1, ge=1, le=1024)
    xla: bool = False
    checkpoint_steps: int = Field(200, ge=1)
    dvclive_dir: str | None = None
    tensorboard_dir: str | None = None

    format: str | None = None
    encoding: str | None = None
    columns: dict[str, str] | None = None
    skip_invalid: bool = False

    @property
    def anneals(self) -> bool:
        return self.final_alpha is not None and self.smoothing != "none"

    @property
    def trains_on_all_rows(self) -> bool:
        """Such a run judges training rows by a member, or at a time, that has not seen them."""
        return (self.ensemble or 1) > 1 or bool(self.rejoin)

    @field_validator(
        "network",
        "smoothing",
        "support",
        "form",
        "slot_edges",
        "precision",
        "strategy",
        mode="before",
    )
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("init_from", "dvclive_dir", "tensorboard_dir", mode="before")
    @classmethod
    def _any_path(cls, value: object) -> object:
        return str(value) if isinstance(value, Path) else value


def make_settings(values: Mapping[str, Any]) -> Settings:
    """Validates `values`, and puts the first mistake into one line."""
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        if problem["type"] in ("extra_forbidden", "invalid_key"):
            close = difflib.get_close_matches(key.lower(), Settings.model_fields, n=1)
            known = f"the settings are {', '.join(Settings.model_fields)}"
            advice = f"did you mean {close[0]!r}?" if close else known
            raise InputError(f"unknown setting {key!r}; {advice}") from None
        expected = problem["msg"].removeprefix("Input ")
        raise InputError(f"the setting {key} {expected}, got {_brief(problem['input'])}") from None
    # The model itself takes any name, so that a parser opens without the loss that trained it.
    if settings.smoothing not in METHODS:
        *names, last = map(repr, METHODS)
        raise InputError(
            f"the setting smoothing should be {', '.join(names)} or {last}, "
            f"got {_brief(settings.smoothing)}"
        )
    return settings


def read_config(path: Path, smoothing: str | None = None) -> dict[str, Any]:
    """Reads settings from a YAML file: plain keys, or the sections of `params.yaml`.

    There `data` and `export` belong to the pipeline, `train` holds more settings, and `methods`
    holds those of each smoothing method. If no method is named, a section for `loras` names it.
    """
    parse_yaml(path, text := read_text(path, None))  # enforces the limits before aliases expand
    try:
        document = YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, TypeError, LookupError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or type(error).__name__
        raise InputError(
            f"{path}:{mark.line + 1 if mark else 1}: not valid YAML: {cause}"
        ) from None

    def section(value: object, name: str) -> dict[str, Any]:
        if value is not None and not isinstance(value, dict):
            raise InputError(f"{path}: {name} must hold `key: value` lines, got {_brief(value)}")
        return dict(value or {})

    values = section(document, "the file")
    values = {key: value for key, value in values.items() if key not in ("data", "export")}
    methods = section(values.pop("methods", None), "methods")
    values.update(section(values.pop("train", None), "train"))
    by_method = {name: section(keys, f"methods.{name}") for name, keys in methods.items()}
    try:
        make_settings(values)
        for name, keys in by_method.items():
            make_settings({**keys, "smoothing": name})
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    method = (smoothing or values.get("smoothing", "")).strip().lower()
    if by_method and not method:
        logger.warning(f"{path}: no section of `methods` is used until `smoothing` names one.")
    return values | ({"smoothing": method} | by_method[method] if method in by_method else {})


def _brief(value: object) -> str:
    return f"a {type(value).__name__}" if isinstance(value, list | dict) else f"{value!r:.60}"
