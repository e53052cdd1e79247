"""Two worker processes, in a network namespace of their own: their ports are open to any peer."""

import json
import os
import shlex
import shutil
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose

import loras_keras as lk
from tests.helpers import ROOT, run, start
from tests.parsing.training.steps import by_keras

pytestmark = pytest.mark.slow

ISOLATED = "unshare", "--map-root-user", "--net"
TRAIN = "loras train demo --backbone tiny --epochs 3 --set strategy=multi_worker"


@pytest.fixture(autouse=True)
def _needs_a_namespace():
    if not shutil.which("unshare") or run(*ISOLATED, "ip", "link", check=False).returncode:
        pytest.skip("needs unshare and ip, for a network namespace")


def workers(folder, *commands):
    """Each worker's lines start with its index. The first is its process id."""
    lines = ["ip link set lo up"]
    for index, command in enumerate(commands):
        cluster = {"worker": ["127.0.0.1:23451", "127.0.0.1:23452"]}
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        job = f"TF_CONFIG={shlex.quote(config)} timeout 600 {command} & echo $!; wait $!"
        lines.append(f"({job}; echo status $?) 2>&1 | sed -u 's/^/{index}: /' &")
    script = "\n".join([*lines, "wait"])
    return start(*ISOLATED, "bash", "-c", script, cwd=folder, env={"PYTHONPATH": str(ROOT)})


def test_two_workers_take_the_steps_of_one_device(tmp_path):
    output = workers(tmp_path, *["python -m tests.parsing.training.steps w"] * 2).communicate()[0]
    assert output.count("status 0") == 2, output
    expected = by_keras()[0]
    for index in range(2):
        found = np.load(tmp_path / f"w{index}.npy")
        print("largest difference", abs(found - expected).max())
        assert_allclose(found, expected, rtol=0, atol=1e-5)


def test_a_signal_to_one_worker_stops_both_and_only_the_chief_writes(tmp_path):
    with workers(tmp_path, TRAIN, TRAIN) as process:
        pid = next(int(line[3:]) for line in process.stdout if line.startswith("1: "))
        next(line for line in process.stdout if "epoch 1/" in line)
        os.kill(pid, signal.SIGTERM)
        output = process.stdout.read()
    assert output.count("Stopped, and saved") == output.count("status 143") == 2, output

    resume = f"{TRAIN} --resume"
    output = workers(tmp_path, resume, f"{resume} --out other").communicate()[0]
    assert output.count("do not all see the same") == output.count("status 2") == 2, output

    shutil.copytree(tmp_path / "model.checkpoint", tmp_path / "other.checkpoint")
    output = workers(tmp_path, resume, f"{resume} --out other").communicate()[0]
    assert output.count("Resuming at step") == output.count("status 0") == 2, output
    assert "Using CPU:0, as worker 1 of 2" in output
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert lk.evaluate(lk.Parser.load(tmp_path / "model"))["intent_accuracy"] > 0.5


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("--seed 1", "differ in their settings"),
        ("--set checkpoint_steps=7", "differ in their settings"),
        ("", "another worker has"),
    ],
)
def test_a_mistake_stops_every_worker(tmp_path, second, message):
    (tmp_path / "model").touch()
    output = workers(tmp_path, TRAIN, f"{TRAIN} {second}").communicate()[0]
    assert message in output
    assert output.count("status 2") == 2, output
