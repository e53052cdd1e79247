"""What a released version's own code stored opens in this one, and gives the same answers."""

import functools
import json
import pickle
import sys
from pathlib import Path

import keras
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file

import loras_keras as lk
from loras_keras.parsing.migrations import current_weight_name
from tests.helpers import run
from tests.released import old_program
from tests.released.old_program import PARSERS, SCHEDULE, X, Y, answers, rows_for

COMMITS = {1: "af60d42", 2: "8ec3c6e", 3: "b74568c"}  # by the format of their model folders
IN_CI = {1: ["loras"], 2: ["loras", "library"], 3: ["sentences", "library", "wrappers"]}


def stored_by(folder, *names):
    program = Path(old_program.__file__).read_text("utf-8")
    run(sys.executable, "-", *names, input=program, cwd=folder)
    return json.loads((folder / "answers.json").read_text())


def check_parser(folder, name, version, expected):
    card = folder / name / "parser.json"
    assert json.loads(before := card.read_text())["format_version"] == version
    parser, rows = lk.Parser.load(card.parent), rows_for(name, folder)
    assert answers(parser) == [pytest.approx(answer, abs=1e-5) for answer in expected]
    assert card.read_text() == before

    lk.train(rows, folder / f"{name}-resumed", resume=True, **PARSERS[name], **SCHEDULE)
    whole, resumed = (
        load_file(folder / n / "weights.safetensors") for n in (name, f"{name}-resumed")
    )
    assert len(whole) == len([key for key in resumed if version > 2 or key[:6] != "scope/"])
    for key, weight in whole.items():
        assert_allclose(resumed[current_weight_name(key, version)], weight, atol=1e-5, err_msg=key)
    assert not (folder / f"{name}-resumed.checkpoint").exists()


@pytest.fixture(scope="module")
def stored(release):
    """Returns a function that gives a release's folder, and what it answered as it stored."""

    @functools.cache
    def store(version):
        folder = release(COMMITS[version])
        return folder, stored_by(folder, *IN_CI[version])

    return store


@pytest.mark.ci
@pytest.mark.parametrize("version", COMMITS)
def test_a_model_opens_and_its_checkpoint_ends_as_the_whole_run_did(stored, version, caplog):
    caplog.set_level("INFO")
    (folder, expected), name = stored(version), IN_CI[version][0]
    check_parser(folder, name, version, expected[name])
    assert "Resuming at step 6" in caplog.text
    parses = pickle.loads((folder / "parses.pickle").read_bytes())
    assert [parse.tree for parse in parses] == [answer[0] for answer in expected[name]]


@pytest.mark.ci
@pytest.mark.parametrize("version", [2, 3])
def test_keras_files_smoothers_rows_and_logs(stored, version, monkeypatch):
    folder, expected = stored(version)[0], stored(version)[1]["library"]
    for name in "loras", "confusion", "uniform":
        model = keras.saving.load_model(folder / f"{name}.keras")
        assert_allclose(model.evaluate(X, Y, verbose=0), expected[name], rtol=1e-5)
    calibrated = keras.saving.load_model(folder / "calibrated.keras")
    assert_allclose(calibrated(X), expected["calibrated"], atol=1e-6)
    smoother = lk.structural.StructuralSmoother.load(folder / "smoother.npz")
    assert smoother.sample_alphas(X).tolist() == expected["smoother"]
    assert pickle.loads((folder / "rows.pickle").read_bytes()) == rows_for("demo", folder)

    loras = sys.executable, "-c", "import _loras_launcher; _loras_launcher.main()"
    (folder / "rows.jsonl").write_text(run(*loras, "convert", "demo", cwd=folder).stdout, "utf-8")
    assert [(row.utterance, str(row.tree)) for row in lk.data.read(folder / "rows.jsonl")] == [
        (row.utterance, str(row.tree)) for row in lk.data.read("demo")
    ]
    monkeypatch.chdir(folder)
    assert old_program.compare().runs == expected["comparison"]  # their `seconds` too


@pytest.mark.ci
def test_teachers_calibrators_and_sets(stored):
    folder, expected = stored(3)[0], stored(3)[1]["wrappers"]
    classes = {"Subclassed": old_program.Subclassed}
    for name, outputs in expected["outputs"].items():
        model = keras.saving.load_model(folder / f"{name}.keras", classes)
        assert_allclose(model(X), outputs, atol=1e-6)
    robust = keras.saving.load_model(folder / "robust.keras")
    assert (robust.loss.alpha, robust.optimizer.iterations.numpy() > 0) == (0.2, True)
    # It goes on with its optimizer's state, under a loss that no longer has a teacher.
    assert_allclose(old_program.one_more_epoch(robust), expected["resumed"], atol=0.01)
    assert robust.loss._state.totals.numpy()[0] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "name"),
    [(1, "loras"), *((v, n) for v in (2, 3) for n in PARSERS if (v, n) != (2, "sentences"))],
)
def test_every_kind_of_parser_opens_resumes_and_grows(release, version, name):
    folder = release(COMMITS[version])
    check_parser(folder, name, version, stored_by(folder, name)[name])
    grown = lk.train(rows_for(name, folder), folder / "grown", init_from=folder / name, epochs=1)
    assert answers(grown)[0][0]
