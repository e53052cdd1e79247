"""Runs the commands of DVC's stages in this process, where TensorFlow is already loaded."""

import importlib
import re
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML

from tests.helpers import ROOT


class Stage(NamedTuple):
    pipeline: str  # its folder under pipelines/
    item: str  # what follows the @ in its name
    folder: str  # where it runs, inside pipelines/
    cmd: str
    deps: list[Path]
    outs: list[Path]


def read_stages(project):
    from dvc.repo import Repo

    with Repo(str(project)) as repo:
        return [
            Stage(
                "demo" if Path(stage.path).parent == project else Path(stage.path).parent.name,
                stage.name.partition("@")[2],
                "/".join(Path(stage.wdir).relative_to(project).parts[1:]),
                stage.cmd,
                *([Path(file.fs_path) for file in files] for files in (stage.deps, stage.outs)),
            )
            for stage in repo.index.stages
        ]


def call(command):
    module, *arguments = re.split(r"python -m pipelines (?:--backend \w+ )?", command)[1].split()
    importlib.import_module(f"pipelines.{module}").main(*arguments)


def edit_params(changes):
    """Sets values in the `params.yaml` of the current folder, by their dotted keys."""
    yaml, path = YAML(), Path("params.yaml")
    params = YAML(typ="safe").load(path)
    for dotted, value in changes.items():
        *parents, key = dotted.split(".")
        section = params
        for parent in parents:
            section = section[parent]
        section[key] = value
    yaml.dump(params, path)


def assert_table_is_rebuilt(write_table, study):
    """The current folder's scores give its committed `table.md`, which is in the study's README."""
    committed = Path("table.md").read_text("utf-8")
    Path("table.md").unlink()
    write_table()
    assert Path("table.md").read_text("utf-8") == committed
    assert_in_readme(committed, study)


def assert_in_readme(tables, study):
    """Each heading and table is in the study's README, however it spells a table's rule."""
    tables, docs = (
        text.replace(" --- ", "---")
        for text in (tables, (ROOT / "pipelines" / study / "README.md").read_text("utf-8"))
    )
    for table in tables.strip().split("\n\n"):
        assert table in docs
