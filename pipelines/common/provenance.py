"""Names the code that makes a stage's scores, and reads that name back from stored scores."""

import ast
import hashlib
import importlib
import json
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import keras

from pipelines.common.params import read_params

PIPELINES = Path(__file__).parents[1]
_UNKNOWN = "unknown"
# These parts of the package show results, and compute none.
_VIEWS = "calibration/pages", "calibration/plots.py", "comparison/result.py", "structural/views.py"


class Code(TypedDict):
    """Stored scores are reused only while all of this but the `commit` is the same."""

    digest: str
    commit: str
    libraries: dict[str, str]
    data: NotRequired[str]  # a fingerprint of the rows


def code_of(study: str, stage: str, without: Iterable[str] = ()) -> Code:
    """Covers the Python files that the stage depends on in the study's `dvc.yaml`.

    `without` names parts of the package that only make the rows, for a stage that checks those.
    """
    folder = PIPELINES / study
    definition = read_params(folder / "dvc.yaml")["stages"][stage]
    definition = definition.get("do", definition)
    start = folder / definition.get("wdir", "")
    files = _python_files(start / path for path in definition["deps"])
    files -= _python_files(PIPELINES.parent / "loras_keras" / part for part in (*_VIEWS, *without))
    sources = sorted(files)
    trees = [_without_prose(ast.parse(source.read_text("utf-8"))) for source in sources]
    libraries = "keras", keras.backend.backend(), "numpy", "scipy", "sklearn"
    return Code(
        digest=hashlib.sha256(ascii(trees).encode()).hexdigest()[:16],
        commit=_commit_of(sources),
        libraries={name: str(importlib.import_module(name).__version__) for name in libraries},
    )


def _python_files(paths: Iterable[Path]) -> set[Path]:
    found = (path.rglob("*.py") if path.is_dir() else [path] for path in map(Path.resolve, paths))
    return {file for files in found for file in files if file.suffix == ".py"}


def _without_prose(node: Any) -> Any:
    """Returns a syntax tree as plain values, the same in each Python, which `ast.dump` is not."""
    if isinstance(node, list):
        return [_without_prose(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return node
    fields = {name: value for name, value in ast.iter_fields(node) if value not in (None, [])}
    if isinstance(node, ast.JoinedStr):  # some versions pad an f-string with empty parts
        fields["values"] = [part for part in node.values if getattr(part, "value", None) != ""]
    return type(node).__name__, {name: _without_prose(value) for name, value in fields.items()}


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _commit_of(sources: list[Path]) -> str:
    def git(*arguments: str) -> str:
        command = ["git", *arguments, "--", *map(str, sources)]
        return subprocess.run(command, cwd=PIPELINES, capture_output=True, text=True).stdout.strip()

    if not (commit := shutil.which("git") and git("log", "-1", "--format=%h")):
        return _UNKNOWN
    return f"{commit} with changes" if git("status", "--porcelain") else commit


def commits_in(path: Path) -> list[str]:
    """Returns the commits that a log of scores names, or all the files in a folder."""
    commits = []
    for file in sorted(path.rglob("*.json*")) if path.suffix != ".jsonl" else [path]:
        text = file.read_text("utf-8")
        stored = json.loads(text.partition("\n")[0] if file.suffix == ".jsonl" else text)
        commits += stored.get("code", {}).get("commit", _UNKNOWN).split(", ")
    return commits


def origin(commits: Iterable[str]) -> str:
    """Returns the sentence that stands under a study's tables."""
    names = sorted(set(commits))
    plural = "s" * (len(names) > 1)
    return f"These scores come from commit{plural} {', '.join(names)}." if names else ""
