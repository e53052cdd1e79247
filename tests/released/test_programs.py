"""Programs that were written for the released version still run."""

import importlib
import re
import shlex
from pathlib import Path

import pytest
import typer

import loras_keras as lk
from loras_keras.parsing.cli.app import app
from loras_keras.parsing.settings import make_settings
from tests.helpers import ROOT, copy_model


@pytest.fixture(scope="module")
def pages(release):
    folder = release("b74568c")
    return {p.name: p.read_text("utf-8") for p in [folder / "README.md", *folder.glob("docs/*.md")]}


def code_of(text):
    return re.findall(r'(?ms)^```(?:python|\w+ title="\S+")\n(.*?)^```', text)


def test_the_imports_in_its_manual_still_work(pages):
    imports = set(re.findall(r"from (loras_keras[\w.]*) import (\w+(?:, \w+)*)", str(pages)))
    assert len(imports) > 5
    for module, names in imports:
        assert all(hasattr(importlib.import_module(module), name) for name in names.split(", "))


def test_the_commands_in_its_manual_are_still_understood(pages):
    lines = re.findall(r"(?m)^loras ([^|<>\n]*)", "\n".join(pages.values()).replace("\\\n", ""))
    lines = [line for line in lines if "[--" not in line and line[0] != "-"]  # commands in full
    assert len(lines) > 20
    for name, *arguments in (shlex.split(line, comments=True) for line in lines):
        command = typer.main.get_command(app).commands[name]
        command.make_context(name, arguments)


@pytest.mark.ci
def test_the_python_in_its_manual_runs(pages, model_folder, tmp_path_factory, monkeypatch):
    """`lk.train` checks its arguments, then stands for a model that is already trained."""

    def train(data, out, **settings):
        assert lk.data.read(data)
        make_settings(settings)
        return lk.Parser.load(copy_model(model_folder, out))

    monkeypatch.setattr(lk, "train", train, raising=False)
    monkeypatch.setattr("loras_keras.parsing.training.cross_validation.train", train)
    for page, text in pages.items():
        if page == "extending.md":  # it registers parts, so `test_extending.py` runs it apart
            continue
        if (today := ROOT / "docs" / page).exists() and code_of(
            today.read_text("utf-8")
        ) == code_of(text):
            continue  # `test_docs.py` runs it
        monkeypatch.chdir(tmp_path_factory.mktemp("page"))
        for name, content in re.findall(r'(?ms)^```\w+ title="(\S+)"\n(.*?)^```', text):
            Path(name).write_text(content, "utf-8")
        names = {}
        for code in re.findall(r"(?ms)^```python\n(.*?)^```", text):
            exec(code, names)
