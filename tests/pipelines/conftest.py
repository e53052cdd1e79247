import shutil

import pytest

from tests.helpers import ROOT, run
from tests.pipelines.fixtures import *  # noqa: F403
from tests.pipelines.stages import read_stages

IGNORED = shutil.ignore_patterns(
    "__pycache__", "cache", "tmp", "config.local", "smoothers", "models", "smoke", "features"
)


@pytest.fixture(scope="session")
def stages(tmp_path_factory):
    """The stages of every `dvc.yaml`, as DVC resolves them."""
    return read_stages(copy_project(tmp_path_factory.mktemp("project")))


@pytest.fixture
def enter(tmp_path, monkeypatch):
    """Changes into a copy of a folder under pipelines/."""

    def enter(name):
        monkeypatch.chdir(
            shutil.copytree(ROOT / "pipelines" / name, tmp_path / name, ignore=IGNORED)
        )

    return enter


def copy_project(folder):
    for name in ("loras_keras", "pipelines", ".dvc"):
        shutil.copytree(ROOT / name, folder / name, ignore=IGNORED)
    for name in (
        "dvc.yaml",
        "params.yaml",
        "Makefile",
        "_loras_launcher.py",
        ".dvcignore",
        ".gitignore",
    ):
        shutil.copy(ROOT / name, folder)
    (folder / "data").mkdir()
    (folder / "data" / "README.md").touch()
    run("git", "init", cwd=folder)
    return folder


@pytest.fixture
def clone(tmp_path):
    copy_project(tmp_path)
    run("git", "config", "user.name", "test", cwd=tmp_path)
    run("git", "config", "user.email", "test@example.com", cwd=tmp_path)
    run("git", "add", ".", cwd=tmp_path)
    run("git", "commit", "-m", "start", cwd=tmp_path)
    return tmp_path
