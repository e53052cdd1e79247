import json
import os
import re
import signal

import pytest

from tests.helpers import ROOT, run, start


def stages_run(output):
    return set(re.findall(r"Running stage '(\S+)'", output))


def use_own_file(clone, rows):
    (clone / "data" / "my rows.tsv").write_text(
        "utterance\ttree\n" + "".join(f"wait {i}\t[IN:WAIT [SL:TIME {i} ] ]\n" for i in range(rows))
    )
    text = (ROOT / "params.yaml").read_text().replace("epochs: null", "epochs: 2")
    (clone / "params.yaml").write_text(re.sub(r"(?m)^data: .*", "data: data/my rows.tsv", text))


def test_prepare_follows_a_users_file(clone):
    for rows in (3, 4):
        use_own_file(clone, rows)
        run("dvc", "repro", "prepare", cwd=clone)
        assert len((clone / "runs" / "data.jsonl").read_text().splitlines()) == rows


@pytest.mark.slow
def test_the_pipeline_reruns_only_what_changed(clone):
    use_own_file(clone, 40)
    assert len(stages_run(run("dvc", "repro", cwd=clone).stdout)) == 12
    assert not stages_run(run("dvc", "repro", cwd=clone).stdout)
    assert (clone / "runs" / "reliability.png").stat().st_size > 10_000
    assert (clone / "runs" / "export" / "1" / "saved_model.pb").exists()
    assert ">structural</option>" in (clone / "runs" / "report" / "index.html").read_text()
    assert "step_ece" in run("dvc", "metrics", "show", cwd=clone).stdout
    run("dvc", "plots", "show", cwd=clone)
    assert "val_frame_accuracy" in (clone / "dvc_plots" / "index.html").read_text()

    output = run("dvc", "exp", "run", "-S", "methods.uniform.alpha=0.2", cwd=clone).stdout
    assert stages_run(output) == {"train@uniform", "evaluate@uniform", "plot", "report", "export"}
    assert (clone / "runs" / "export" / "2" / "saved_model.pb").exists()
    card = json.loads((clone / "runs" / "uniform" / "model" / "parser.json").read_text())
    assert (card["settings"]["smoothing"], card["settings"]["alpha"]) == ("uniform", 0.2)


@pytest.mark.slow
def test_an_interrupted_stage_goes_on_unless_its_settings_changed(clone):
    use_own_file(clone, 40)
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
