"""The harness that the studies share."""

import ast
import json

import numpy as np
import pytest
from scipy import stats

import loras_keras as lk
from pipelines.common import intervals, provenance
from pipelines.common.datasets import fingerprint
from pipelines.common.grid import combinations, each_seed, tuned
from pipelines.common.stores import RunFolder, RunLog
from tests.helpers import run

STORES = {
    "log": lambda folder, epochs, *code: RunLog(folder / "runs.jsonl", {"epochs": epochs}, *code),
    "folder": lambda folder, epochs, *code: RunFolder(folder, lambda _: {"epochs": epochs}, *code),
}


def measures(run):
    names = "accuracy", "nll", "ece", "nll_scaled", "ece_scaled", "val_nll", "rows"
    return dict.fromkeys(names, 1) | {"val_accuracy": 1 - abs(run["alpha"] - 0.2)}


@pytest.mark.parametrize("kind", STORES)
def test_a_study_tunes_on_the_first_seed_and_trains_no_run_twice(kind, tmp_path):
    trained = []

    def train(run):
        trained.append((run["alpha"], run["seed"]))
        return measures(run)

    for seeds in (2, 3):
        scores_of = STORES[kind](tmp_path, 1).finishing(train)
        best = tuned(scores_of, {"method": "uniform"}, "alpha", [0.1, 0.2, 0.4])
        assert [run["seed"] for run in each_seed(scores_of, best, seeds)] == list(range(seeds))
    assert trained == [(0.1, 0), (0.2, 0), (0.4, 0), (0.2, 1), (0.2, 2)]


@pytest.mark.parametrize(
    ("kind", "message"), [("log", "other epochs"), ("folder", "lacks the run")]
)
def test_scores_of_other_settings_are_not_used(kind, message, tmp_path):
    (run,) = combinations(method=["uniform"], alpha=[0.1], seed=[0])
    STORES[kind](tmp_path, 1).add(run, measures(run))
    with pytest.raises(lk.InputError, match=message):
        STORES[kind](tmp_path, 2).require(run)


@pytest.mark.parametrize("kind", STORES)
@pytest.mark.parametrize("change", ["epochs", "digest", "libraries", "data", "commit"])
def test_a_run_is_trained_again_after_any_change_but_of_its_commit(kind, change, tmp_path):
    (run,) = combinations(method=["uniform"], alpha=[0.1], seed=[0])
    code = dict.fromkeys(["digest", "libraries", "data", "commit"], "old")
    STORES[kind](tmp_path, 1, code).add(run, measures(run))
    epochs, code = (2, code) if change == "epochs" else (1, code | {change: "new"})
    assert bool(STORES[kind](tmp_path, epochs, code).find(run)) == (change == "commit")


def test_a_fingerprint_sees_other_data_but_not_the_last_bits():
    x, y = np.random.default_rng(0).normal(size=(500, 20)).astype("f4"), np.arange(500)
    assert fingerprint(x * (1 + 1e-6), y) == fingerprint(x, y)
    others = (x, y), (x, y[::-1]), (x[::-1], y), (1.05 * x, y)
    assert len({fingerprint(*arrays) for arrays in others}) == 4


def test_the_digest_tells_values_apart_that_python_takes_for_equal():
    sources = "a = 0", "a = False", "a = None", "a = ''", "a = []", "a = f'{b}'", "a = f'{b} '"
    assert len({ascii(provenance._without_prose(ast.parse(s))) for s in sources}) == len(sources)


TRAINING_STAGES = [
    ("assistants", "train"),
    ("assistants", "smoothing"),
    ("loras_paper", "train"),
    ("methods", "compare"),
    ("structural_paper", "train"),
    ("wrong_labels", "train"),
    ("wrong_labels", "finding"),
]


def test_a_change_to_a_loss_makes_scores_stale_and_one_to_its_prose_does_not(clone, monkeypatch):
    monkeypatch.setattr(provenance, "PIPELINES", clone / "pipelines")
    source, trial = (
        clone / "loras_keras/ops/crossentropy.py",
        {"method": "a", "alpha": 0, "seed": 0},
    )
    text, before = source.read_text("utf-8"), [provenance.code_of(*s) for s in TRAINING_STAGES]

    def trains(code):
        trained = []
        for kind, store in STORES.items():
            finish = store(clone / kind, 1, code).finishing
            finish(lambda run: trained.append(run) or measures(run))(trial)
        return len(trained)

    assert trains(before[3]) == 2
    assert provenance.commits_in(clone / "log") == provenance.commits_in(clone / "folder")
    assert run("git", "rev-parse", "HEAD", cwd=clone).stdout.startswith(before[3]["commit"])
    source.write_text(text.replace("Returns", "Gives") + "# a remark\n", "utf-8")
    assert trains(provenance.code_of("methods", "compare")) == 0
    source.write_text(text.replace("(1 - alpha) * label", "label"), "utf-8")
    after = [provenance.code_of(*stage) for stage in TRAINING_STAGES]
    assert all(old["digest"] != new["digest"] for old, new in zip(before, after, strict=True))
    assert trains(after[3]) == 2
    sentence = provenance.origin(provenance.commits_in(clone / "log"))
    assert sentence == f"These scores come from commit {before[3]['commit']} with changes."


@pytest.mark.parametrize("kind", STORES)
def test_scores_that_name_no_code_give_tables_but_are_trained_again(kind, tmp_path):
    trial = {"method": "uniform", "alpha": 0.1, "seed": 0}
    STORES[kind](tmp_path, 1).add(trial, measures(trial))
    assert STORES[kind](tmp_path, 1).require(trial)["accuracy"] == 1
    assert provenance.commits_in(tmp_path) == ["unknown"]
    assert not STORES[kind](tmp_path, 1, {"digest": "a", "commit": "b"}).find(trial)


def test_a_missing_log_and_a_later_format_are_refused(tmp_path):
    with pytest.raises(lk.InputError, match="is missing"):
        RunLog(tmp_path / "runs.jsonl")
    (tmp_path / "uniform.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(lk.InputError, match="format version 2"):
        STORES["folder"](tmp_path, 1).find({"method": "uniform"})


def test_the_interval_over_seeds_is_the_paired_t_interval():
    first, second = np.random.default_rng(0).random((2, 5))
    runs = [
        [{"seed": seed, "recall": value, "rows": 10**9} for seed, value in enumerate(values)]
        for values in ([*first, 9.0], second)
    ]
    low, high = 100 * np.array(stats.ttest_rel(first, second).confidence_interval())
    expected = f"{(low + high) / 2:+.2f} ± {(high - low) / 2:.2f}"
    assert intervals.over_seeds(runs[0][::-1], runs[1], "recall") == expected


def test_resamples_are_paired_and_their_measures_are_the_librarys():
    generator = np.random.default_rng(0)
    steps = [
        generator.choice([0, 0.2, 0.31, 0.6, 0.95, 1], n) for n in generator.integers(4, size=900)
    ]
    rows = [(row.tolist(), (generator.random(len(row)) < 0.7).tolist()) for row in steps]
    right = generator.random(900) < 0.5
    better = right | (np.arange(900) % 10 == 0)
    first, second = (intervals.resample({"accuracy": x}, {"ece": rows}) for x in (better, right))
    pooled = (np.concatenate(column) for column in zip(*rows, strict=True))
    assert first["ece"] == pytest.approx(lk.calibration.expected_calibration_error(*pooled))
    gain = np.mean(better & ~right)
    margin = 1.96 * np.sqrt(gain * (1 - gain) / 900)
    text = intervals.over_rows([first], [second], "accuracy")
    numbers = [float(part.strip("(),")) / 100 for part in text.split()]
    assert numbers == pytest.approx([gain, gain - margin, gain + margin], abs=0.003)
