"""Reads the parameters of the pipeline in the current folder."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from loras_keras.errors import InputError

Values = dict[str, Any]


def read_params(name: str | Path = "params.yaml") -> Values:
    return YAML(typ="safe").load(Path(name))


def at_size(sizes: Values, size: str) -> Values:
    """Returns the parameters of one size of a study, such as `smoke`, `quick` or `paper`."""
    if size not in sizes:
        raise InputError(f"params.yaml: size should be one of {', '.join(sizes)}")
    return sizes[size]
