"""Programs that were written for the released version still run."""

import importlib
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

import loras_keras as lk
from loras_keras.parsing.cli.app import app
from loras_keras.parsing.settings import make_settings


@pytest.fixture(scope="module")
def pages(release):
    folder = release("8ec3c6e")
    return {p.name: p.read_text("utf-8") for p in [folder / "README.md", *folder.glob("docs/*.md")]}


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("comparison.run", "compare"),
        ("evaluation.report.page", "report"),
        ("evaluation.run", "evaluate"),
        ("evaluation.threshold", "choose_threshold"),
        ("models.parser", "Parser"),
        ("models.parser", "Parse"),
        ("models.parser", "Slot"),
        ("serving.export", "export"),
        ("training.run", "train"),
    ],
)
def test_a_public_name_is_still_in_the_module_that_defined_it(module, name):
    assert getattr(importlib.import_module(f"loras_keras.{module}"), name) is getattr(lk, name)


def test_the_commands_in_its_manual_are_still_understood(pages):
    lines = re.findall(r"(?m)^loras ([^|<>\n]*)", "\n".join(pages.values()).replace("\\\n", ""))
    assert len(lines) > 20
    for name, *arguments in (shlex.split(line, comments=True) for line in lines):
        command = typer.main.get_command(app).commands[name]
        command.make_context(name, arguments)


@pytest.mark.slow
def test_the_python_in_its_manual_runs(pages, model_folder, tmp_path_factory, monkeypatch):
    """`lk.train` checks its arguments, then stands for a model that is already trained."""

    def train(data, out, **settings):
        assert lk.data.read(data)
        make_settings(settings)
        return lk.Parser.load(shutil.copytree(model_folder, out))

    monkeypatch.setattr(lk, "train", train, raising=False)
    for text in pages.values():
        monkeypatch.chdir(tmp_path_factory.mktemp("page"))
        for name, content in re.findall(r'(?ms)^```\w+ title="(\S+)"\n(.*?)^```', text):
            Path(name).write_text(content, "utf-8")
        names = {}
        for code in re.findall(r"(?ms)^```python\n(.*?)^```", text):
            exec(code, names)
