"""Names the code that makes a stage's scores, and reads that name back from stored scores."""

import ast
import hashlib
import json
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

from pipelines.common.params import read_params

PIPELINES = Path(__file__).parents[1]
_UNKNOWN = "unknown"


class Code(TypedDict):
    """Scores count as those of the present code only while `digest` is the same."""

    digest: str
    commit: str


def code_of(study: str, stage: str) -> Code:
    """Covers the Python files that the stage depends on in the study's `dvc.yaml`."""
    folder = PIPELINES / study
    definition = read_params(folder / "dvc.yaml")["stages"][stage]
    definition = definition.get("do", definition)
    start = folder / definition.get("wdir", "")
    paths = [(start / path).resolve() for path in definition["deps"]]
    found = (path.rglob("*.py") if path.is_dir() else [path] for path in paths)
    sources = sorted(file for files in found for file in files if file.suffix == ".py")
    hashed = hashlib.sha256("\n".join(map(_without_prose, sources)).encode())
    return Code(digest=hashed.hexdigest()[:16], commit=_commit_of(sources))


def _without_prose(source: Path) -> str:
    """A comment, a docstring or a line break changes no score."""
    tree = ast.parse(source.read_text("utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(
            node
        ):
            del node.body[0]
    return ast.unparse(tree)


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
