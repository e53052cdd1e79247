"""The public names and their signatures are a promise, and each has a complete docstring."""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest

import loras_keras as lk
from tests.helpers import ROOT

SMOOTHER_METHODS = "fit", "predict", "sample_alphas", "targets", "report", "plot", "save", "load"


def exported(module=lk, prefix="lk"):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from exported(value, f"{prefix}.{name}")
        else:
            yield f"{prefix}.{name}", value


EXPORTED = dict(exported())
PUBLIC = {
    **EXPORTED,
    "lk.Parser.load": lk.Parser.load,
    "lk.Parser.parse": lk.Parser.parse,
    "lk.layers.LoRAS.noise": lk.layers.LoRAS.noise,
    "lk.losses.LoRAS.noise": lk.losses.LoRAS.noise,
    "lk.losses.LoRAS.nearest_labels": lk.losses.LoRAS.nearest_labels,
    "lk.losses.RobustSmoothing.noise": lk.losses.RobustSmoothing.noise,
    "lk.find_label_errors().report": lk.LabelErrors.report,
    "lk.compare().difference": lk.Comparison.difference,
    "lk.compare().plot": lk.Comparison.plot,
    **{
        f"lk.structural.StructuralSmoother.{name}": getattr(lk.structural.StructuralSmoother, name)
        for name in SMOOTHER_METHODS
    },
}
# Users receive these and never construct them, so their constructors are no promise.
RECEIVED = lk.Comparison, lk.LabelErrors, lk.InputError


def bare_signature(value):
    if value in RECEIVED:
        return ""
    parameters = inspect.signature(value).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def signatures():
    return sorted(name + bare_signature(value) for name, value in PUBLIC.items())


def entries(docstring, section):
    """Returns the names that a section such as `Args` describes."""
    body = "".join(re.findall(rf"(?m)^{section}:\n((?: {{4}}.*\n)+)", docstring + "\n"))
    return set(re.findall(r"\w+", " ".join(re.findall(r"(?m)^ {4}([\w*, ]+):", body))))


def test_signatures():
    assert signatures() == Path(__file__).with_name("interface.txt").read_text().splitlines()


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_has_arguments_a_result_and_an_example(name):
    value = PUBLIC[name]
    docstring = inspect.cleandoc(value.__doc__)
    assert "\nExample:\n\n>>> " in docstring
    assert "+SKIP" not in docstring
    if value in RECEIVED:
        return
    signature = inspect.signature(value)
    section = "Attributes" if dataclasses.is_dataclass(value) else "Args"
    assert set(signature.parameters) - {"self"} <= entries(docstring, section)
    if not inspect.isclass(value) and signature.return_annotation not in (None, "None"):
        assert "\nReturns:\n" in docstring


def test_the_api_reference_lists_every_public_name():
    pages = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/api/*.md"))
    assert sorted(re.findall(r"(?m)^\| `(lk\.[\w.]+)` \|", pages)) == sorted(EXPORTED)
