"""What the three studies share: their settings, and the form of their data."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ruamel.yaml import YAML

Rows = tuple[np.ndarray, np.ndarray]
Settings = dict[str, Any]


class Splits(NamedTuple):
    train: Rows
    validation: Rows
    test: Rows


def read_settings(study: str) -> Settings:
    """A size states only what differs from the paper's."""
    params = YAML(typ="safe").load(Path("params.yaml"))
    if params["size"] not in params[study]:
        raise SystemExit(f"params.yaml: size should be one of {', '.join(params[study])}")
    return {**params[study]["paper"], **params[study][params["size"]], "size": params["size"]}


def find_data(name: str) -> Path:
    """Takes a path, or a name inside `LORAS_DATA_DIR`."""
    for path in Path(name).expanduser(), Path(os.environ.get("LORAS_DATA_DIR", "."), name):
        if path.exists():
            return path
    raise SystemExit(f"{name} is neither a path nor in LORAS_DATA_DIR; set `data` in params.yaml")


def sample(rows: Rows, count: int | None) -> Rows:
    chosen = np.random.default_rng(0).permutation(len(rows[1]))[:count]
    return rows[0][chosen], rows[1][chosen]
