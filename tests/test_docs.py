"""The code in the manual and in the docstrings runs, and the manual covers what exists."""

import doctest
import re
from pathlib import Path

import keras
import numpy as np
import pytest
from matplotlib import pyplot

import loras_keras as lk
from loras_keras.methods import METHODS
from loras_keras.parsing.backbones import FAMILIES
from loras_keras.parsing.networks import NETWORKS
from loras_keras.parsing.settings import Settings, make_settings
from tests.helpers import ROOT, copy_model
from tests.test_interface import PUBLIC

TEXTS = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for pages in ("*", "docs/**/*", "pipelines/*/README", "benchmarks/*", "examples/README")
    for path in sorted(ROOT.glob(f"{pages}.md"))
}
PYTHON = re.compile(r"(?ms)^```python\n(.*?)^```")
FILE = re.compile(r'(?ms)^```\w+ title="(\S+)"\n(.*?)^```')
# The first has a test of its output below. The second registers parts, and has its own test file.
TESTED_ELSEWHERE = "README.md", "docs/extending.md"
GUIDES = [page for page in TEXTS if PYTHON.search(TEXTS[page]) and page not in TESTED_ELSEWHERE]


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch, request):
    """`lk.train` checks its arguments, and then copies a model that is already trained."""

    def train(data, out, **settings):
        assert lk.data.read(data)
        make_settings(settings)
        copy_model(request.getfixturevalue("model_folder"), out)
        return lk.Parser.load(out)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lk, "train", train)
    monkeypatch.setattr("loras_keras.parsing.training.cross_validation.train", train)
    yield
    pyplot.close("all")


def run_page(page):
    for name, content in FILE.findall(TEXTS[page]):
        Path(name).write_text(content, "utf-8")
    names = {}
    for code in PYTHON.findall(TEXTS[page]):
        exec(code, names)


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_in_the_docstring(name, request):
    docstring = PUBLIC[name].__doc__
    if '("model"' in docstring:
        copy_model(request.getfixturevalue("model_folder"), "model")
    names = {"lk": lk, "np": np, "keras": keras}
    example = doctest.DocTestParser().get_doctest(docstring, names, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.ci
@pytest.mark.parametrize("page", GUIDES)
def test_the_python_in_the_guide(page):
    run_page(page)


def test_smoothing_wins_in_the_readme(capsys):
    run_page("README.md")
    hard, smoothed = map(float, re.findall(r"accuracy ([\d.]+)%", capsys.readouterr().out))
    assert hard + 5 < smoothed > 90


@pytest.mark.parametrize("page", TEXTS)
def test_links_lead_to_files(page):
    """`make docs` also checks the headings that they name."""
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]+`", "", TEXTS[page])
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
        assert (ROOT / page).parent.joinpath(link).exists(), link


def test_every_setting_method_backbone_and_network_is_documented():
    guide = TEXTS["docs/parser.md"]
    first_cells = " ".join(re.findall(r"(?m)^\| (.*?) \|", guide))
    presets = [name for family in FAMILIES.values() for name in family.presets]
    for name in *Settings.model_fields, *presets, *NETWORKS:
        assert f"`{name}`" in first_cells
    (smoothing,) = re.findall(r"(?m)^\| `smoothing` \|.*", guide)
    for name in METHODS:
        assert f"`{name}`" in smoothing
        assert f"`{name}`" in TEXTS["docs/losses.md"]
