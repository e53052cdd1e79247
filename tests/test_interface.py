"""The public names and their signatures are a promise, and their examples run."""

import doctest
import inspect
import re
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

import loras_keras as lk
from loras_keras.comparison.result import Comparison
from loras_keras.parsing.settings import Settings
from tests.helpers import ROOT


def public(module=lk, prefix="lk"):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from public(value, f"{prefix}.{name}")
        else:
            yield f"{prefix}.{name}", value


def bare_signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def signatures():
    methods = {
        "lk.Parser.load": lk.Parser.load,
        "lk.Parser.parse": lk.Parser.parse,
        "lk.layers.LoRAS.noise": lk.layers.LoRAS.noise,
        "lk.losses.LoRAS.noise": lk.losses.LoRAS.noise,
        "lk.losses.LoRAS.nearest_labels": lk.losses.LoRAS.nearest_labels,
        "lk.compare().difference": Comparison.difference,
        "lk.compare().plot": Comparison.plot,
    }
    for name in ("fit", "predict", "sample_alphas", "targets", "report", "plot", "save", "load"):
        methods[f"lk.structural.StructuralSmoother.{name}"] = getattr(
            lk.structural.StructuralSmoother, name
        )
    found = [name + bare_signature(value) for name, value in (dict(public()) | methods).items()]
    return sorted(found)


def test_signatures():
    assert signatures() == Path(__file__).with_name("interface.txt").read_text().splitlines()


@pytest.mark.parametrize("name", [name for name, value in public() if ">>>" in value.__doc__])
def test_docstring_examples(name):
    names = {"lk": lk, "np": np, "keras": keras}
    test = doctest.DocTestParser().get_doctest(dict(public())[name].__doc__, names, name, None, 0)
    assert doctest.DocTestRunner().run(test).failed == 0


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))])
def test_the_python_in_the_docs_runs(page, model_folder, tmp_path, monkeypatch):
    """`lk.train` checks its arguments, then stands for a model that is already trained."""

    def train(data, out, **settings):
        assert lk.data.read(data)
        Settings(**settings)
        shutil.copytree(model_folder, out)
        return lk.Parser.load(out)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lk, "train", train, raising=False)
    text, names = (ROOT / page).read_text("utf-8"), {}
    for name, content in re.findall(r'(?ms)^```\w+ title="(\S+)"\n(.*?)^```', text):
        Path(name).write_text(content, "utf-8")
    for code in re.findall(r"(?ms)^```python\n(.*?)^```", text):
        exec(code, names)
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]+`", "", text)
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
        assert (ROOT / page).parent.joinpath(link).exists(), link


def test_every_setting_is_documented():
    documented = re.findall(r"(?m)^\| `(\w+)` \|", (ROOT / "docs/parser.md").read_text("utf-8"))
    assert set(Settings.model_fields) <= set(documented)
