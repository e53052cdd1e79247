"""What a released version's own code stored opens in this one, and gives the same answers."""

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

COMMITS = {1: "af60d42", 2: "8ec3c6e"}  # by the format of their model folders and checkpoints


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
    assert len(whole) == len([key for key in resumed if not key.startswith("scope/")])
    for key, weight in whole.items():
        assert_allclose(resumed[current_weight_name(key, version)], weight, atol=1e-5, err_msg=key)
    assert not (folder / f"{name}-resumed.checkpoint").exists()


@pytest.fixture(scope="module")
def format_2(release):
    folder = release(COMMITS[2])
    return folder, stored_by(folder, "loras", "library")


@pytest.mark.slow
def test_a_model_opens_and_its_checkpoint_ends_as_the_whole_run_did(format_2, caplog):
    caplog.set_level("INFO")
    check_parser(format_2[0], "loras", 2, format_2[1]["loras"])
    assert "Resuming at step 6" in caplog.text


@pytest.mark.slow
def test_keras_files_smoothers_and_pickled_rows(format_2):
    folder, expected = format_2[0], format_2[1]["library"]
    for name in "loras", "confusion", "uniform":
        model = keras.saving.load_model(folder / f"{name}.keras")
        assert_allclose(model.evaluate(X, Y, verbose=0), expected[name], rtol=1e-5)
    calibrated = keras.saving.load_model(folder / "calibrated.keras")
    assert_allclose(calibrated(X), expected["calibrated"], atol=1e-6)
    smoother = lk.structural.StructuralSmoother.load(folder / "smoother.npz")
    assert smoother.sample_alphas(X).tolist() == expected["smoother"]
    assert pickle.loads((folder / "rows.pickle").read_bytes()) == rows_for("demo", folder)


@pytest.mark.slow
@pytest.mark.parametrize(("version", "name"), [(1, "loras"), *((2, name) for name in PARSERS)])
def test_every_kind_of_parser_opens_resumes_and_grows(release, version, name):
    folder = release(COMMITS[version])
    check_parser(folder, name, version, stored_by(folder, name)[name])
    grown = lk.train(rows_for(name, folder), folder / "grown", init_from=folder / name, epochs=1)
    assert answers(grown)[0][0]
