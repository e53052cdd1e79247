import shutil
from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

import loras_keras as lk
from loras_keras.calibration.pages.parts import confusion
from loras_keras.errors import InputError
from loras_keras.parsing.evaluation.label_scores import intent_pairs
from loras_keras.parsing.evaluation.report.marks import Mark, marked
from loras_keras.parsing.evaluation.report.noise import noise
from loras_keras.parsing.evaluation.report.page import short_names
from tests.browser import chromium
from tests.helpers import example
from tests.parsing.evaluation.judged import judged

MARKUP = """</td></script><img src=x onerror="document.title='ran'"> {{ 1 }} $x$ 東京"""
ROWS = [
    *lk.data.read("demo", "test")[:60],
    example(MARKUP, "[IN:<i>\"odd [SL:<b>'&amp; 東京 ] ]", "test"),
    example("the " * 300, "[IN:WATER ]", "test"),
]


@pytest.fixture(scope="module")
def page(parser, model_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    card = shutil.copytree(model_folder, folder / "<u>$東京$") / "parser.json"
    card.write_text(card.read_text().replace('"threshold": null', '"threshold": 0.5'))
    return lk.report([parser, card.parent], folder / "out", ROWS)


@pytest.fixture(scope="module")
def browser(page):
    with chromium() as driver:
        driver.get(page.as_uri())
        yield driver


def select(browser, selector, value="textContent"):
    """Returns a property of each element that is shown."""
    found = f"[...document.querySelectorAll({selector!r})].filter(e => e.checkVisibility())"
    return browser.execute_script(f"return {found}.map(e => e.{value})")


def test_the_page_stands_alone_and_shows_what_evaluate_gives(browser, page, parser):
    scores = lk.evaluate(parser, ROWS)
    assert list(page.parent.iterdir()) == [page]
    assert browser.get_log("browser") == []  # the page's policy makes any request an error
    assert [width > 0 for width in select(browser, "img", "naturalWidth")] == [True] * 3
    rows = {
        cells[0]: cells[1:3]
        for cells in (t.split("\t") for t in select(browser, "#overall tr", "innerText"))
    }
    assert rows["Frame accuracy"] == [f"{scores['frame_accuracy']:.1%}"] * 2
    assert select(browser, "h2")[:4] == ["Answers", "What changed", "Worst mistakes", "Calibration"]
    shares = [scores[key] for key in ("answered_rightly", "answered_wrongly", "fell_back")]
    assert select(browser, ".verdicts dd")[:3] == [f"{share:.1%}" for share in shares]
    changes = lk.diff(parser, page.parent.with_name("<u>$東京$"), ROWS)
    broken = [row["utterance"] for row in changes["broken"]]
    assert select(browser, "#broken .reading:first-child .utterance") == broken != []
    assert f"fixed 0 and broke {len(broken)} of {changes['rows']}" in select(browser, "#outcome")[0]
    assert set(select(browser, "#slots tbody th")) == set(scores["slots"])
    assert sum(int(count or 0) for count in select(browser, ".confusion td")) == 2 * len(ROWS)
    assert len(select(browser, ".noise")) == 2
    wrong = round(len(ROWS) * (1 - scores["answered_rightly"]))
    assert select(browser, "#count") == [f"{wrong} of {wrong} mistakes"]


def test_search_finds_users_text_which_stays_text(browser):
    Select(browser.find_element(By.ID, "model")).select_by_visible_text(
        select(browser, "#overall th")[2]
    )
    browser.find_element(By.ID, "search").send_keys("ONERROR odd")
    assert select(browser, "#wrong .utterance") == [MARKUP] * 2
    assert select(browser, "#wrong .reading:first-child mark") == ["東京"]
    assert select(browser, "#wrong .reading:first-child mark", "dataset.name") == ["<b>'&amp;"]
    assert select(browser, "#count")[0].startswith("1 of")
    assert browser.title.endswith("<u>$東京$")
    assert not browser.find_elements(By.CSS_SELECTOR, "i, u, [onerror]")


def test_only_an_earlier_report_is_replaced(page, parser, model_folder, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    for out, message in {
        tmp_path: "is not a report",
        tmp_path / "a.html": "name a folder",
        model_folder: "is in a model",
    }.items():
        with pytest.raises(InputError, match=message):
            lk.report(parser, out)
    shutil.copy(page, tmp_path)
    assert "What changed" not in lk.report(parser, tmp_path, ROWS[-1:]).read_text()


def test_marks_nest_and_keep_all_of_the_utterance():
    tree = example("a b c d", "[IN:A [SL:Y d ] [SL:X [IN:B a [SL:Z b ] ] ] ]").tree
    other = example("a b c d", "[IN:A [SL:Y d ] ]").tree
    intent = Mark("B", True, ["a ", Mark("Z", True, ["b"]), ""], is_intent=True)
    inner = Mark("X", True, ["", intent, ""])
    assert marked("a b c d", tree, other) == ["", inner, " c ", Mark("Y", False, ["d"]), ""]

    implicit = example("a b", "[IN:A [SL:X [IN:X a [SL:Z b ] ] ] ]").tree
    whole = Mark("X", False, ["a ", Mark("Z", False, ["b"]), ""])
    assert marked("a b", implicit, implicit) == ["", whole, ""]

    def text(pieces):
        return "".join(p if isinstance(p, str) else text(p.pieces) for p in pieces)

    crossed = example("a b c d", "[IN:A [SL:X [IN:B a [SL:Z c ] ] ] [SL:Y [IN:B b [SL:Z d ] ] ] ]")
    assert text(marked("a b c d", crossed.tree, None)) == "a b c d"


def test_many_intents_leave_the_most_confused():
    rows = [judged("x", f"[IN:{i} ]", f"[IN:{i} ]") for i in range(99)]
    matrix = confusion(intent_pairs([*rows, judged("x", "[IN:98 ]", "[IN:97 ]")]))
    assert (len(matrix.names), matrix.labels) == (40, 99)
    assert matrix.values[-2:, -2:].tolist() == [[1, 0], [1, 1]]


@pytest.mark.parametrize(("dropout", "tolerance"), [(0, 1e-5), (0.5, 0.05)])
def test_the_noise_is_that_of_the_loss_among_the_other_labels(dropout, tolerance):
    rows = [example("a b", "[IN:A [SL:X a ] [SL:Y b ] ]"), example("a", "[IN:B ]")]
    table = np.random.default_rng(0).normal(size=(12, 3))  # 7 tokens, "]" and 4 labels
    loss = lk.losses.LoRAS(12, rank=3, dropout=dropout, initial_embeddings=table)
    expected = np.array(loss.noise(range(8, 12)))[:, 8:] * (1 - np.eye(4))
    matrix = noise(table, ["IN:A", "IN:B", "SL:X", "SL:Y"], rows, dropout)
    assert matrix.names == ["IN:A", "IN:B", "SL:X", "SL:Y"]
    assert matrix.values == pytest.approx(expected / expected.sum(1, keepdims=True), abs=tolerance)


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("/runs/a/model /runs/b/model", ["a", "b"]),
        ("/x/old /x/new/model", ["old", "new/model"]),
        ("/x/model", ["model"]),
        ("/x/m /x/m", ["m (1)", "m (2)"]),
    ],
)
def test_models_get_short_names(paths, names):
    assert short_names([Path(path) for path in paths.split()]) == names
