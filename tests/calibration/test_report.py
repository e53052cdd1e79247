import re

import keras
import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score

from loras_keras.calibration import report
from tests import reference
from tests.helpers import predictions, untraced

LABELS, PROBABILITIES = predictions(300)
LOGITS = np.log(PROBABILITIES).astype("float32")


def page_of(x, y, out, activation="softmax", **options):
    model = keras.Sequential([keras.Input(x.shape[1:]), keras.layers.Activation(activation)])
    with untraced():
        return report(model, (x, y), out, batch_size=300, **options).read_text("utf-8")


def first_score(title, page):
    return float(re.search(rf">{title}</th>\s*<td>([\d.]+)%", page)[1]) / 100


def test_a_softmax(tmp_path):
    page = page_of(LOGITS, LABELS, tmp_path, names=["<b>old", "b", "b", "d", "é"])
    predicted = LOGITS.argmax(1)
    assert first_score("Accuracy", page) == pytest.approx(np.mean(predicted == LABELS), abs=1e-3)
    f1 = f1_score(LABELS, predicted, average="macro")
    assert first_score("Macro F1", page) == pytest.approx(f1, abs=1e-3)
    assert 'method="temperature"' in page
    assert "&lt;b&gt;old" in page
    assert "b (2)" in page
    assert not re.search(r'(src|href)="(?!data:)', page)


def test_several_sigmoids(tmp_path):
    x, y = LOGITS + 1, np.eye(5)[LABELS]
    page = page_of(x, y, tmp_path / "tags.html", "sigmoid")
    assert "300 examples, with 1,500 predictions" in page
    by_label = [reference.ece(expit(x[:, k]), y[:, k], np.ones(300)) for k in range(5)]
    classwise = re.search(r"as it is.*\s*<td>.*?</td><td>([\d.]+)%", page)[1]
    assert float(classwise) / 100 == pytest.approx(np.mean(by_label), abs=1e-3)
    f1 = f1_score(y, x > 0, average="macro")
    assert first_score("Macro F1", page) == pytest.approx(f1, abs=1e-3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("labels", [[0], [0, 0, 0], [1, 0, 1]])
def test_one_sigmoid_on_very_few_rows(labels, tmp_path):
    page = page_of(LOGITS[: len(labels), :1], np.array(labels), tmp_path, "sigmoid")
    assert "No threshold is safe" in page
    assert not re.search(r">nan\b", page)


def test_mistakes_are_named_and_another_file_is_kept(tmp_path):
    with pytest.raises(ValueError, match="a list of 5 names"):
        page_of(LOGITS, LABELS, tmp_path, names=["a"])
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(ValueError, match="is not a report"):
        page_of(LOGITS, LABELS, tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"
