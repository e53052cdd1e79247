"""The root pipeline, which `make run` runs."""

import json
import os
import re
import shutil
import signal

import pytest

from pipelines.common.params import read_params
from tests.helpers import ROOT, run, start
from tests.pipelines.stages import call

# Lines of TensorFlow, absl and oneDNN, such as "I0000 00:00:17.5 16601 port.cc:153] ...".
NOISE = re.compile(
    r"(?m)^[IWE]\d{4} |\.cc:\d+\]|absl::|oneDNN|rebuild TensorFlow|WARNING:tensorflow"
)
AS_IN_A_NEW_SHELL = "env", "-u", "TF_CPP_MIN_LOG_LEVEL", "-u", "TF_ENABLE_ONEDNN_OPTS"
MAKE_RUN = "make", "--assume-old=install", "run"


def stages_run(output):
    return set(re.findall(r"Running stage '(\S+)'", output))


def use_a_users_file(clone, rows):
    (clone / "data" / "my rows.tsv").write_text(
        "utterance\ttree\n" + "".join(f"wait {i}\t[IN:WAIT [SL:TIME {i} ] ]\n" for i in range(rows))
    )
    text = (ROOT / "params.yaml").read_text().replace("epochs: null", "epochs: 2")
    (clone / "params.yaml").write_text(re.sub(r"(?m)^data: .*", "data: data/my rows.tsv", text))


def test_make_run_follows_a_teams_file_and_changes_only_the_parameters(clone, tmp_path_factory):
    """The stages after the first have tests of their own."""
    data, stages = tmp_path_factory.mktemp("team") / "Ana's rows.csv", clone / "dvc.yaml"
    stages.write_text(stages.read_text().split("\n  train:")[0])
    run("git", "commit", "-am", "prepare only", cwd=clone)
    for rows in (3, 4):
        data.write_text("text,intent\n" + "".join(f"wait {i},wait\n" for i in range(rows)))
        run(*MAKE_RUN, f"DATA={data}", cwd=clone)
        assert len((clone / "runs" / "data.jsonl").read_text().splitlines()) == rows
    assert read_params(clone / "params.yaml")["backbone"] == "auto"
    assert run("git", "status", "--porcelain", cwd=clone).stdout == " M params.yaml\n"


def test_each_method_trains_the_default_parser_on_a_teams_file(trainings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "params.yaml", tmp_path)
    shutil.copy(ROOT / "examples/reminders.csv", tmp_path)
    call("python -m pipelines demo.use reminders.csv")
    call("python -m pipelines demo.prepare data.jsonl")
    methods = list(read_params()["methods"])
    for method in methods:
        call(f"python -m pipelines demo.train data.jsonl {method} {method}")
    assert [(s.backbone, s.smoothing) for s in trainings] == [("auto", m) for m in methods]


def test_the_summary_shows_each_method(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "params.yaml", tmp_path)
    (tmp_path / "runs/loras").mkdir(parents=True)
    scores = {"intent_accuracy": 0.9, "frame_accuracy": 0.642, "tree_ece_calibrated": None}
    (tmp_path / "runs/loras/metrics.json").write_text(json.dumps(scores | {"rows": 20}))
    call("python -m pipelines demo.summary")
    assert re.search(r"\nloras +90.0% +64.2% +\n+.* 20 rows", capsys.readouterr().out)


def test_every_stage_starts_as_the_loras_command_does(stages):
    commands = [stage.cmd for stage in stages if stage.pipeline == "demo"]
    assert len(commands) == 12
    assert all(command.startswith(("python -m pipelines ", "loras ")) for command in commands)


@pytest.mark.slow
def test_the_stages_show_results_and_no_start_up_noise(trainings, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "params.yaml", tmp_path)
    call("python -m pipelines --backend none demo.prepare data.jsonl")
    call("python -m pipelines demo.train data.jsonl uniform runs/uniform")
    assert [(settings.smoothing, settings.final_alpha) for settings in trainings] == [
        ("uniform", 0.005)
    ]
    call("python -m pipelines demo.evaluate runs/uniform")
    accuracy = json.loads((tmp_path / "runs/uniform/metrics.json").read_text())["frame_accuracy"]
    assert f"uniform: frame accuracy {accuracy:.1%}, step ECE" in capsys.readouterr().out

    plot = tmp_path / "plot.png"
    command = "python", "-m", "pipelines", "demo.plot", plot, tmp_path / "runs/uniform"
    result = run(*AS_IN_A_NEW_SHELL, *command, cwd=ROOT)
    assert result.stdout == f"Drew {plot}\n"
    assert not NOISE.search(result.stderr)
    assert plot.stat().st_size > 10_000


@pytest.mark.slow
def test_the_pipeline_reruns_only_what_changed(clone):
    use_a_users_file(clone, 40)
    result = run(*AS_IN_A_NEW_SHELL, *MAKE_RUN, cwd=clone)
    assert len(stages_run(result.stdout)) == 12
    assert not NOISE.search(result.stdout + result.stderr)
    assert result.stderr.count("epoch 2/2") == result.stdout.count(": frame accuracy") == 4
    assert run("git", "status", "--porcelain", cwd=clone).stdout.count("\n") == 2  # the user's
    assert stages_run(run(*MAKE_RUN, cwd=clone).stdout) == {"prepare"}
    assert (clone / "runs" / "reliability.png").stat().st_size > 10_000
    assert (clone / "runs" / "export" / "1" / "saved_model.pb").exists()
    assert ">structural</option>" in (clone / "runs" / "report" / "index.html").read_text()
    assert "step_ece" in run("dvc", "metrics", "show", cwd=clone).stdout
    run("dvc", "plots", "show", cwd=clone)
    assert "val_frame_accuracy" in (clone / "dvc_plots" / "index.html").read_text()

    output = run("dvc", "exp", "run", "-S", "methods.uniform.alpha=0.2", cwd=clone).stdout
    assert stages_run(output) == {
        "prepare",
        "train@uniform",
        "evaluate@uniform",
        "plot",
        "report",
        "export",
    }
    assert (clone / "runs" / "export" / "2" / "saved_model.pb").exists()
    card = json.loads((clone / "runs" / "uniform" / "model" / "parser.json").read_text())
    assert (card["settings"]["smoothing"], card["settings"]["alpha"]) == ("uniform", 0.2)


@pytest.mark.slow
def test_an_interrupted_stage_goes_on_unless_its_settings_changed(clone):
    use_a_users_file(clone, 40)
    params = clone / "params.yaml"
    long = params.read_text().replace("epochs: 2", "epochs: 9999\n  patience: 9999")

    def interrupted():
        with start("dvc", "repro", "train@loras", cwd=clone) as process:
            lines = []
            for line in process.stdout:
                lines.append(line)
                if line.startswith("epoch"):
                    os.killpg(process.pid, signal.SIGTERM)
                    break
            return "".join(lines) + process.stdout.read()

    params.write_text(long)
    assert "Stopped, and saved step" in interrupted()
    assert "Resuming at step" in interrupted()
    params.write_text(long.replace("rank: 25", "rank: 5"))
    assert re.search(r"(?s)rank was 25 and is 5.*epoch 1/", interrupted())
    assert "checkpoint" not in run("git", "status", "--untracked-files=all", cwd=clone).stdout


@pytest.mark.slow
def test_make_run_trains_the_default_parser_on_a_teams_file(clone):
    """It downloads the default encoder."""
    output = run(*MAKE_RUN, f"DATA={ROOT / 'examples/reminders.csv'}", cwd=clone).stdout
    assert len(re.findall(r"(?m)^(none|uniform|loras|structural) +[\d.]+%", output)) == 4
    assert (clone / "runs" / "export" / "1" / "saved_model.pb").exists()
