"""A loss, a backbone family and a reader are each one file and one registration."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

import loras_keras as lk
from loras_keras.methods import METHODS
from loras_keras.parsing.backbones import FAMILIES
from loras_keras.parsing.data.readers import READERS
from tests.helpers import ROOT

GUIDE = (ROOT / "docs/extending.md").read_text("utf-8")
FILES = dict(re.findall(r'(?ms)^```\w+ title="(\S+)"\n(.*?)^```', GUIDE))


@pytest.fixture(autouse=True)
def _the_guides_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for registry in METHODS, FAMILIES, READERS:
        monkeypatch.setattr(registry, "data", dict(registry.data))
    for name, text in FILES.items():
        Path(name).write_text(text, "utf-8")
    yield
    for name in FILES:
        sys.modules.pop(Path(name).stem, None)


@pytest.mark.ci
def test_a_parser_trains_with_the_three_parts_of_the_guide():
    assert [text.count(".register(") for text in FILES.values()] == [1, 1, 1, 0]
    (program,), names = re.findall(r"(?ms)^```python\n(.*?)^```", GUIDE), {}
    exec(program, names)
    card = names["parser"].card
    assert (card.family, card.settings.smoothing) == ("distilbert", "confidence_penalty")
    assert card.history[-1]["loss"] < card.history[0]["loss"] / 2

    del METHODS["confidence_penalty"]
    assert lk.Parser.load("garden").parse(["water the roses"])[0].intent == "water"
    del FAMILIES["distilbert"]
    with pytest.raises(lk.InputError, match="unknown backbone family 'distilbert'"):
        lk.Parser.load("garden")


def test_the_new_loss_serves_any_model_and_the_new_reader_names_a_bad_line():
    import arrows  # noqa: F401
    import confidence_penalty  # noqa: F401

    p = np.array([[0.7, 0.2, 0.1]], "float32")
    loss = lk.losses.get("confidence_penalty", alpha=0.3)
    expected = -np.log(0.2) + 0.3 * np.sum(p * np.log(p))
    assert [float(loss(y, p)) for y in ([1], [[0.0, 1, 0]])] == pytest.approx([expected] * 2)
    Path("bad.arrows").write_text("hi -> greet\n\nhello\n")
    with pytest.raises(lk.InputError, match=r"bad\.arrows:3: expected `utterance -> intent`"):
        lk.data.read("bad.arrows")
