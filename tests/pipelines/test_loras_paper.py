"""The studies of the LoRAS paper."""

from pathlib import Path

import numpy as np
import pytest

import loras_keras as lk
from loras_keras.parsing.evaluation.judging import judge
from loras_keras.parsing.settings import make_settings
from pipelines.common.stores import name_of
from pipelines.loras_paper import summary, tables, temperature, train
from pipelines.loras_paper.study import Study, best_seed
from tests.helpers import run
from tests.pipelines.stages import assert_in_readme, edit_params

each_study = pytest.mark.parametrize("name", ["atis_snips", "topv2", "overnight"])


@each_study
@pytest.mark.parametrize("size", ["smoke", "quick", "paper"])
def test_every_run_has_valid_settings(name, size, enter):
    enter(f"loras_paper/{name}")
    edit_params({"size": size})
    study = Study()
    for planned in study.runs():
        recipe = study.recipe(planned)
        assert make_settings(recipe["settings"]).alpha == planned["alpha"]
        if name != "atis_snips":
            assert make_settings(recipe["source"]).backbone == recipe["settings"]["backbone"]
    tables.main()
    assert ("not measured" in (study.reports / "table.md").read_text("utf-8")) == (size != "quick")


def test_an_unknown_size_or_run_is_refused(enter):
    enter("loras_paper/overnight")
    with pytest.raises(lk.InputError, match=r"the runs are overnight-bart-loras-0\.1-0"):
        train.main("other")
    edit_params({"size": "huge"})
    with pytest.raises(lk.InputError, match="one of paper, quick, small, smoke"):
        Study()


def test_alpha_is_chosen_on_validation_rows_and_stale_scores_do_not_count(enter):
    enter("loras_paper/topv2")
    edit_params({"size": "paper"})
    study = Study()
    for planned in study.runs():
        alpha, seed = planned["alpha"], planned["seed"]
        accuracy = 0.5 - abs(alpha - 0.2) + (seed == 1) / 100
        study.store.add(planned, {"validation": {"frame_accuracy": accuracy}, "test": alpha + seed})
    seeds = study.chosen()["topv2", "bart", "loras"]
    assert [(scores["alpha"], scores["seed"]) for scores in seeds] == [(0.2, 0), (0.2, 1), (0.2, 2)]
    assert best_seed(seeds)["test"] == 1.2
    study.plan["source"]["epochs"] += 1
    assert not any(study.chosen().values())


def test_a_relative_difference_is_of_the_means_over_the_shared_seeds():
    def seeds(errors):
        return [
            {"seed": seed, "domains": {"a": {"ece": x / 1e4, "resampled": {"ece": [2 * x]}}}}
            for seed, x in errors.items()
        ]

    column = tables.Column("ece", "a", relative=True)
    first, second = seeds({0: 9000, 1: 200, 2: 700}), seeds({1: 500, 2: 1500})
    assert column.difference(first, second) == "-55% (-55, -55)"
    assert column.difference(seeds({0: 200}), second) == ""


def test_the_published_means_are_the_papers(enter):
    enter("loras_paper/topv2")
    study = Study()
    lines = tables.accuracy_table(study.params, study.chosen()).splitlines()
    rows = [line[2:-2].split(" | ") for line in lines if line.startswith("| mean")]
    means = {row[2]: (row[5], row[7]) for row in rows}
    assert [means[method] for method in ("none", "uniform", "loras")] == [
        ("72.5", "77.3"),
        ("72.1", "76.3"),
        ("74.1", "78.6"),
    ]


@pytest.mark.usefixtures("eager")
def test_a_temperature_of_one_gives_the_decoders_own_chances(parser):
    rows = lk.data.read("demo", "valid")[:70]
    judged = judge(parser, [*rows, lk.data.Example(" ", rows[0].tree)])
    *chances, none = temperature.chances(parser.network, judged, 1.0)
    expected = [row.parse.log_probability for row in judged[:-1]]
    assert [np.log(steps).sum() for steps in chances] == pytest.approx(expected, abs=1e-3)
    assert none.size == 0


@each_study
def test_the_committed_scores_are_finished_runs_and_give_the_committed_tables(name, enter):
    enter(f"loras_paper/{name}")
    study = Study()
    finished = {name_of(planned) for planned in study.runs() if study.store.find(planned)}
    assert finished == {path.stem for path in study.store.path.iterdir()}
    path = study.reports / "table.md"
    committed = path.read_text("utf-8")
    path.unlink()
    tables.main()
    assert path.read_text("utf-8") == committed
    assert_in_readme(committed, "loras_paper")
    committed = Path("reports/summary.md").read_text("utf-8")
    summary.main()
    assert Path("reports/summary.md").read_text("utf-8") == committed
    assert_in_readme(committed, "loras_paper")


@pytest.mark.slow
@each_study
@pytest.mark.usefixtures("data_dir")
def test_dvc_runs_the_smoke_size_and_the_paper_size_is_a_valid_pipeline(name, clone, monkeypatch):
    def repro(*flags):
        targets = f"evaluate@{name}", f"plot@{name}"
        return run("dvc", "repro", *flags, *targets, cwd=Path.cwd().parent).stdout

    monkeypatch.chdir(clone / "pipelines" / "loras_paper" / name)
    edit_params({"size": "smoke"})
    repro()
    assert "not measured" not in Path("reports/smoke/table.md").read_text("utf-8")
    figures = {path.stem.rpartition("-")[2] for path in Path("reports/smoke/figures").iterdir()}
    assert figures == {"noise", "reliability"}
    assert "Running stage" not in repro()
    edit_params({"size": "paper"})
    assert repro("--dry").count("Running stage") == 4
