"""Every study passes through all the stages of its `dvc.yaml` at a tiny size."""

import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import keras
import pytest

from pipelines.common.params import read_params
from pipelines.structural_paper.image_networks import NETWORKS
from tests.helpers import ROOT
from tests.pipelines.stages import call, edit_params
from tests.pipelines.tiny_data import IMAGES, LABELS

pytestmark = pytest.mark.usefixtures("tiny_data")

STUDIES = {
    "loras_paper": ["topv2", "atis_snips", "overnight"],
    "structural_paper": ["synthetic", "speech", "images"],
    "methods": ["digits", "slots", "fashion", "next_word"],
    "wrong_labels": [],
    "assistants": list(read_params(ROOT / "pipelines/assistants/params.yaml")["tasks"]),
}


@pytest.fixture
def run_study(stages, enter):
    def run_study(pipeline, study, params):
        chosen = [s for s in stages if s.pipeline == pipeline and s.item in (study, "")]
        enter(chosen[0].folder)
        shutil.rmtree("scores")
        edit_params(params)
        for stage in chosen:
            call(stage.cmd)

    return run_study


@pytest.mark.ci
def test_every_study_has_a_tiny_run(stages):
    studies = {(stage.pipeline, stage.item) for stage in stages if stage.pipeline != "demo"}
    tested = {(pipeline, study) for pipeline, names in STUDIES.items() for study in names}
    alike = {study for study in studies if study[0] == "wrong_labels"}  # one task stands for all
    assert studies - alike - {("methods", ""), ("assistants", "")} == tested
    folders = {path.parent.name for path in ROOT.glob("pipelines/*/*.py")}
    assert folders == {"common", "demo", *STUDIES}


@pytest.mark.ci
def test_every_dependency_of_a_stage_exists_or_is_made_by_one(stages):
    made = {path for stage in stages for path in stage.outs}
    assert [path for s in stages for path in s.deps if not path.exists() and path not in made] == []


@pytest.mark.ci
@pytest.mark.parametrize(
    "study",
    ["atis_snips", *(pytest.param(s, marks=pytest.mark.slow) for s in ("topv2", "overnight"))],
)
def test_a_study_of_the_loras_paper(study, run_study, monkeypatch, request):
    """The tagger and the decoder of logical forms train. TOPv2 scores the session's model."""

    def in_this_process(command):
        call(" ".join(["python", *command[1:]]))
        return subprocess.CompletedProcess(command, 0)

    params = {"size": "smoke"}
    if study == "topv2":
        trainings = request.getfixturevalue("trainings")
    else:
        request.getfixturevalue("eager")
        params["sizes.smoke.rows"] = {"train": 8, "valid": 2, "test": 1}
    if study == "atis_snips":
        grid = {"data": ["snips"], "systems": ["tagger"], "methods": ["loras"], "alphas": [0.1]}
        params["sizes.smoke.runs"] = [grid | {"seeds": 1}]
    if study == "overnight":
        params["data.overnight"] = {"target": {"housing": "overnight/housing"}}
    monkeypatch.setattr(
        "pipelines.loras_paper.train.subprocess", SimpleNamespace(run=in_this_process)
    )
    run_study("loras_paper", study, params)

    table = Path("reports/smoke/table.md").read_text("utf-8")
    assert "| loras |" in table
    assert "not measured" not in table
    figures = {path.stem.rpartition("-")[2] for path in Path("reports/smoke/figures").iterdir()}
    assert figures == {"noise", "reliability"}
    assert not list(Path("models/smoke").glob("*-target-*"))
    if study == "topv2":
        assert "| loras − none |" in table
        call("python -m pipelines loras_paper.train")
        assert [(settings.smoothing, bool(settings.init_from)) for settings in trainings] == [
            ("none", False),
            ("none", True),
            ("loras", True),
        ]


@pytest.mark.ci
@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("study", STUDIES["structural_paper"])
def test_a_study_of_structural_smoothing(study, run_study, monkeypatch):
    monkeypatch.setitem(NETWORKS, "one_layer", lambda x, *_: keras.layers.Conv2D(4, 8, 8)(x))
    params = {"size": "smoke", f"{study}.smoke.seeds": 1, f"{study}.smoke.clusters": [4]}
    if study == "images":
        params |= {f"images.smoke.{key}": ["one_layer"] for key in ("networks", "correlated")}
    run_study("structural_paper", study, params)

    reports = Path("reports/smoke", study)
    table = (reports / "table.md").read_text("utf-8")
    assert "| structural | 0.1 | 4 |" in table
    assert (
        ("| reversed | 0.1 | 4 |" in table)
        == (reports / "data.png").exists()
        == (study == "synthetic")
    )
    assert ("one_layer gap" in table) == (reports / "curves.png").exists() == (study == "images")


@pytest.mark.ci
@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("task", STUDIES["methods"])
def test_a_task_of_the_study_of_methods(task, run_study, monkeypatch):
    images = IMAGES[:, :28, :28, 0]
    fashion = (images[:48], LABELS[:48]), (images[80:], LABELS[80:])
    monkeypatch.setattr("pipelines.methods.tasks.DEBIAN_FASHION", Path("missing"))
    monkeypatch.setattr(keras.datasets.fashion_mnist, "load_data", lambda: fashion)
    methods = {"uniform": None}
    if task == "fashion":
        methods["late"] = {"loss": "uniform", "schedule": {"start": 0.8, "end": 0.95}}
    budget = {"epochs": 1, "batch_size": 256, "learning_rate": 0.01}
    run_study(
        "methods", task, {"seeds": 1, "alphas": [0.2], "methods": methods, "tasks": {task: budget}}
    )

    table = Path("table.md").read_text("utf-8")
    assert table.startswith(f"### `{task}`")
    assert all(f"| {method} | 0.2 |" in table for method in methods)


@pytest.mark.ci
@pytest.mark.parametrize("task", ["banking77", "clinc150", "snips_300"])
def test_a_task_of_the_study_of_assistants(task, run_study, trainings, parser, monkeypatch):
    """The other tasks differ from the last only in their parameters. SetFit has a slow test."""
    monkeypatch.setattr(parser, "set_threshold", lambda *_: None)  # other tests share it
    values = read_params(ROOT / "pipelines/assistants/params.yaml")["tasks"][task]
    values |= {"samples": 1, "systems": ["default", "tfidf"], "rows_an_intent": 2}
    compared = [task] * (task == "snips_300")
    methods = {"none": {"smoothing": "none"}, "default": {}}
    smoothing = {"tasks": compared, "seeds": 1, "settings": {}, "methods": methods}
    run_study(
        "assistants",
        task,
        {"tasks": {task: values}, "thresholds.tasks": [], "smoothing": smoothing},
    )

    table = Path("table.md").read_text("utf-8")
    assert all(f"| {system} |" in table for system in values["systems"])
    assert ("AUROC" in table) == (task == "clinc150")
    assert [settings.backbone for settings in trainings] == ["auto"] * (1 + 2 * len(compared))
    assert ("Raw ECE" in table) == bool(compared)


@pytest.mark.ci
@pytest.mark.usefixtures("eager")
def test_the_study_of_wrong_labels(enter):
    enter("wrong_labels")
    shutil.rmtree("scores")
    task = {"data": "digits", "network": "dense_on_pixels", "noise": 0.2, "epochs": 1}
    sizes = {"seeds": 1, "alphas": [0.2], "generalised_q": [0.5], "tasks": {"noisy": task}}
    finding = {"tasks": ["noisy"], "systems": {"ours": None}}
    edit_params(sizes | {"structural.tasks": [], "finding": finding})
    call("python -m pipelines wrong_labels.features digits")
    for stage in "train noisy", "finding", "table":
        call(f"python -m pipelines wrong_labels.{stage}")
    table = Path("table.md").read_text("utf-8")
    assert "| robust − even noise |" in table
    assert "| `noisy` | ours |" in table
