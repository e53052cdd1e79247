"""The studies of the LoRAS paper."""

import importlib
import shutil

import numpy as np
import pytest

import loras_keras as lk
from loras_keras.parsing.evaluation.judging import Outcomes, judge
from loras_keras.parsing.settings import make_settings
from tests.helpers import ROOT, run

each_study = pytest.mark.parametrize("name", ["atis_snips", "topv2", "overnight"])


@pytest.fixture
def paper(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "pipelines")
    return lambda module: importlib.import_module(f"paper.{module}")


def of_seed(paper, seed):
    return paper("study").Run("data", "system", "method", 0.1, seed)


def resize(folder, size):
    params = folder / "params.yaml"
    params.write_text(params.read_text().replace("size: quick", f"size: {size}"))
    return folder


@each_study
@pytest.mark.parametrize("size", ["smoke", "quick", "paper"])
def test_every_run_has_valid_settings(paper, name, size, tmp_path, monkeypatch):
    shutil.copy(ROOT / "pipelines" / name / "params.yaml", tmp_path)
    monkeypatch.chdir(resize(tmp_path, size))
    study = paper("study").Study()
    for one in study.runs():
        recipe = study.recipe(one)
        assert make_settings(recipe["settings"]).alpha == one.alpha
        if name != "atis_snips":
            assert make_settings(recipe["source"]).backbone == recipe["settings"]["backbone"]
    assert "not measured" in paper("evaluate").tables(study)


def test_alpha_is_chosen_on_validation_rows_and_stale_scores_do_not_count(
    paper, tmp_path, monkeypatch
):
    shutil.copy(ROOT / "pipelines/topv2/params.yaml", tmp_path)
    monkeypatch.chdir(resize(tmp_path, "paper"))
    study = paper("study").Study()
    study.scores.mkdir(parents=True), study.models.mkdir(parents=True)
    for one in study.runs():
        valid = 0.5 - abs(one.alpha - 0.2) + (one.seed == 1) / 100
        study.write(one, {"validation": {"frame_accuracy": valid}, "test": one.alpha + one.seed})
    seeds = study.chosen()["topv2", "bart", "loras"]
    assert [(one.alpha, one.seed) for one in seeds] == [(0.2, 0), (0.2, 1), (0.2, 2)]
    assert paper("study").best_seed(seeds)["test"] == 1.2
    study.plan["source"]["epochs"] += 1
    assert not any(study.chosen().values())


def test_resamples_are_paired_and_their_measures_are_the_librarys(paper):
    generator = np.random.default_rng(0)
    steps = [
        generator.choice([0, 0.2, 0.31, 0.6, 0.95, 1], n) for n in generator.integers(4, size=900)
    ]
    rows = [Outcomes(own.tolist(), (generator.random(len(own)) < 0.7).tolist()) for own in steps]
    right = generator.random(900) < 0.5
    better = right | (np.arange(900) % 10 == 0)
    runs = [
        paper("resampling").summarise({"frame_accuracy": x}, {"step_ece": rows})
        for x in (better, right)
    ]
    pooled = (np.concatenate(column) for column in zip(*rows, strict=True))
    assert runs[0]["test"]["step_ece"] == pytest.approx(
        lk.calibration.expected_calibration_error(*pooled)
    )
    gain = np.mean(better & ~right)
    margin = 1.96 * np.sqrt(gain * (1 - gain) / 900)
    sides = ({of_seed(paper, 0): scores} for scores in runs)
    text = paper("evaluate").difference(*sides, paper("evaluate").Column("frame_accuracy"))
    found = [float(part.strip("(),")) / 100 for part in text.split()]
    assert found == pytest.approx([gain, gain - margin, gain + margin], abs=0.003)


def test_a_relative_difference_is_of_the_means_over_the_shared_seeds(paper):
    def seeds(errors):
        return {
            of_seed(paper, seed): {
                "domains": {"a": {"ece": x / 1e4, "resampled": {"ece": [2 * x]}}}
            }
            for seed, x in errors.items()
        }

    difference, column = paper("evaluate").difference, paper("evaluate").Column("ece", "a", True)
    first, second = seeds({0: 9000, 1: 200, 2: 700}), seeds({1: 500, 2: 1500})
    assert difference(first, second, column) == "-55% (-55, -55)"
    assert difference(seeds({0: 200}), second, column) == ""


def test_the_published_means_are_the_papers(paper, monkeypatch):
    monkeypatch.chdir(ROOT / "pipelines/topv2")
    rows = paper("evaluate").accuracies(paper("study").Study())
    means = {row[2]: (row[5], row[7]) for row in rows if row[0] == "mean"}
    assert [means[method] for method in ("none", "uniform", "loras")] == [
        ("72.5", "77.3"),
        ("72.1", "76.3"),
        ("74.1", "78.6"),
    ]


def test_a_temperature_of_one_gives_the_decoders_own_chances(paper, parser):
    rows = lk.data.read("demo", "valid")[:70]
    judged = judge(parser, [*rows, lk.data.Example("the " * 300, rows[0].tree)])
    *chances, none = paper("temperature").chances(parser, judged, 1.0)
    expected = [row.parse.log_probability for row in judged[:-1]]
    assert [np.log(own).sum() for own in chances] == pytest.approx(expected, abs=1e-3)
    assert none.size == 0


@each_study
def test_the_docs_hold_the_tables_of_the_committed_scores(paper, name, monkeypatch):
    monkeypatch.chdir(ROOT / "pipelines" / name)
    study = paper("study").Study()
    tables = paper("evaluate").tables(study)
    if any(study.chosen().values()):
        assert tables == (study.reports / "table.md").read_text("utf-8")
        assert tables in (ROOT / "docs/paper.md").read_text("utf-8")
    else:
        assert tables.count("not measured") == len(tables.splitlines()) - 2


@pytest.mark.slow
@each_study
def test_the_smoke_size_runs_and_the_paper_size_is_a_valid_pipeline(name, clone, data_dir):
    folder = resize(clone / "pipelines" / name, "smoke")
    run("dvc", "repro", cwd=folder)
    assert "not measured" not in (folder / "reports/smoke/table.md").read_text("utf-8")
    figures = {path.stem.rpartition("-")[2] for path in folder.glob("reports/smoke/figures/*.png")}
    assert figures == {"noise", "reliability"}
    assert "Running stage" not in run("dvc", "repro", cwd=folder).stdout

    params = folder / "params.yaml"
    params.write_text(params.read_text().replace("size: smoke", "size: paper"))
    assert run("dvc", "repro", "--dry", cwd=folder).stdout.count("Running stage") == 4
