import json
import random
import resource
import shutil
import signal
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import loras_keras as lk
from loras_keras.errors import InputError
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training.checkpoint import Checkpoint, RunState
from loras_keras.parsing.training.destination import claimed
from loras_keras.parsing.training.devices import Devices
from loras_keras.parsing.training.loop import Loop
from tests.helpers import run, start

ROWS = lk.data.read("demo", "train")[:40] + lk.data.read("demo", "valid")[:8]
UNNAMED = {"backbone": "tiny", "batch_size": 8, "epochs": 4, "final_alpha": 0.01}  # 20 steps
SETTINGS = UNNAMED | {"smoothing": "loras"}


def train_until(step, action, folder, **options):
    after_step = Loop._after_step

    def acting(loop, index, logs):
        if loop.state.step + 1 == step:
            action(logs)
        after_step(loop, index, logs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Loop, "_after_step", acting)
        return lk.train(ROWS, folder, **SETTINGS | options)


def terminate(logs):
    signal.raise_signal(signal.SIGTERM)


def result(folder):
    card = json.loads((folder / "parser.json").read_text())
    history = [epoch | {"seconds": 0} for epoch in card["history"]]
    return (folder / "weights.safetensors").read_bytes(), history, card["confidence_weights"]


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopped")
    with pytest.raises(SystemExit, match="143"):
        train_until(12, terminate, folder / "model")
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    return folder


@pytest.fixture
def model(stopped, tmp_path):
    """Where the run that SIGTERM stopped in its third epoch would write."""
    return shutil.copytree(stopped, tmp_path / "run") / "model"


@pytest.mark.ci
def test_a_resumed_run_ends_as_a_whole_one_with_whole_curves(model, tmp_path):
    lk.train(ROWS, tmp_path / "whole", **SETTINGS, dvclive_dir=tmp_path / "a")
    curves = {"dvclive_dir": tmp_path / "b", "tensorboard_dir": tmp_path / "board"}
    train_until(12, pytest.fail, model, resume=True, **curves)
    assert result(model) == result(tmp_path / "whole")
    assert sorted(path.name for path in model.parent.iterdir()) == ["model", "model.rows"]
    for name in ("loss", "learning_rate", "val_frame_accuracy"):
        whole, resumed = (tmp_path / each / f"plots/metrics/{name}.tsv" for each in "ab")
        assert whole.read_text() == resumed.read_text()
    events = LegacyEventFileLoader(str(*(tmp_path / "board").iterdir())).Load()
    steps = [e.step for e in events for v in e.summary.value if v.tag == "val_frame_accuracy"]
    assert steps == [5, 10, 15, 20]
    assert train_until(1, pytest.fail, model, resume=True).parse(["hi"])[0].tree  # it is done
    with pytest.raises(InputError, match="already holds a model"):
        lk.train(ROWS, model, resume=True, **SETTINGS, seed=1)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS, {}, "holds an interrupted run; pass --resume"),
        (ROWS[1:], {"resume": True}, "the data has changed"),
        (ROWS, {"resume": True, "overwrite": True, "alpha": 0.2}, "alpha was 0.1 and is 0.2"),
    ],
)
def test_another_run_leaves_the_checkpoint_alone(model, rows, options, message):
    with pytest.raises(InputError, match=message):
        lk.train(rows, model, **SETTINGS | options)
    assert Checkpoint(model).exists()


def test_changed_synonyms_make_another_run(model, model_folder):
    synonyms = Lexicon(synonyms={"PLACE": {"the glasshouse": "greenhouse"}})
    rows = [replace(row, lexicon=synonyms) for row in ROWS]
    with pytest.raises(InputError, match="the synonyms, lookup tables or patterns have changed"):
        lk.train(rows, model, resume=True, **SETTINGS)
    rows = [replace(row, lexicon=synonyms) for row in lk.data.read("demo")]
    with pytest.raises(InputError, match="already holds a model"):
        lk.train(
            rows,
            shutil.copytree(model_folder, model.with_name("done")),
            backbone="tiny",
            epochs=4,
            resume=True,
        )


def test_a_second_run_is_refused_and_harms_nothing(model):
    with claimed(model, Devices()):
        (draft := model.with_name(".model.unfinished.live")).mkdir()
        for _ in range(2):
            with pytest.raises(InputError, match="another run is training into"):
                lk.train(ROWS, model, overwrite=True, **SETTINGS)
        assert draft.exists()
    assert Checkpoint(model).exists()


def test_the_next_run_removes_drafts_and_puts_back_a_model_that_a_kill_left_among_them(tmp_path):
    for name in ".model.unfinished.a/model~", ".model.rows.unfinished.b", ".other.unfinished.c":
        (tmp_path / name).mkdir(parents=True)
    with pytest.raises(InputError, match="no such file"):
        lk.train("nothing.csv", tmp_path / "model")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".other.unfinished.c", "model"]


def test_beside_an_older_model_the_advice_keeps_the_checkpoint(model, model_folder):
    shutil.copytree(model_folder, model)
    for resume in False, True:
        with pytest.raises(InputError, match="both --resume and --overwrite"):
            lk.train(ROWS, model, resume=resume, **SETTINGS)


def test_starting_again_gives_up_the_old_checkpoint_at_once(model, monkeypatch):
    monkeypatch.setattr(Loop, "run", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        lk.train(ROWS, model, overwrite=True, **SETTINGS)
    assert not Checkpoint(model).exists()


def test_a_run_of_a_release_whose_default_was_loras_goes_on(model, model_folder, monkeypatch):
    monkeypatch.setattr(Loop, "run", lambda loop, *_: sys.exit(loop.settings.smoothing))
    with pytest.raises(SystemExit, match="loras"):
        lk.train(ROWS, model, resume=True, **UNNAMED)
    with pytest.raises(SystemExit, match="uniform"):
        lk.train(ROWS, model, overwrite=True, **UNNAMED)
    done = shutil.copytree(model_folder, model.with_name("done"))
    finished = lk.train("demo", done, backbone="tiny", epochs=4, resume=True)
    assert finished.card.settings.smoothing == "loras"


def test_a_run_keeps_its_precision_on_a_cpu_with_another_default(model, monkeypatch):
    monkeypatch.setattr(
        "loras_keras.parsing.training.defaults._gains_from_bfloat16", lambda _: True
    )
    monkeypatch.setattr(Loop, "run", lambda loop, *_: sys.exit(loop.settings.precision))
    with pytest.raises(SystemExit, match="float32"):
        lk.train(ROWS, model, resume=True, **SETTINGS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-9], "is damaged"),
        (lambda data: data.replace(b'_version":"4"', b'_version":"5"'), "version 5"),
        (lambda data: data.replace(b'print\\":\\"e3b0', b'print\\":\\"0000'), "backbone's weights"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(model, change, message):
    (file,) = Checkpoint(model).folder.iterdir()
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(InputError, match=message):
        lk.train(ROWS, model, resume=True, **SETTINGS)


def test_a_full_disk_or_a_bad_weight_leaves_the_last_checkpoint(tmp_path):
    checkpoint = Checkpoint(tmp_path / "model")
    state = RunState(settings=make_settings({}), data_fingerprint="", step=1)
    checkpoint.save(state, {"w": (weight := tf.Variable(np.ones(10_000)))}, {"w": np.zeros(2)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(InputError, match=r"cannot write .* go on with --resume"):
            checkpoint.save(state.model_copy(update={"step": 2}), {"w": weight * 2}, {})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with pytest.raises(InputError, match="diverged"):
        checkpoint.save(state, {"w": weight.assign(weight / 0)}, {})
    assert checkpoint.state(state).step == 1
    assert np.array_equal(checkpoint.restore({"w": weight}, ["w"])["w"], [0, 0])
    assert np.all(weight == 1)
    assert len(list(checkpoint.folder.iterdir())) == 1


@pytest.mark.slow
def test_failures_leave_the_older_model_and_the_run_still_ends_as_a_whole_one(
    model_folder, tmp_path
):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    options = {"overwrite": True, "resume": True, "checkpoint_steps": 3}
    model = shutil.copytree(model_folder, tmp_path / "model")
    with pytest.raises(InputError, match="diverged"):
        train_until(8, lambda logs: logs.update(loss=np.nan), model, **options)
    with pytest.raises(KeyboardInterrupt):  # between an epoch's last step and its validation
        train_until(10, lambda _: signal.raise_signal(signal.SIGINT), model, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("loras_keras.parsing.storage.shutil.copymode", lambda *_: open("/no/such"))  # noqa: SIM115
        with pytest.raises(InputError, match="finish with --resume"):
            train_until(10, pytest.fail, model, **options)
    assert result(model) == result(model_folder)
    train_until(20, pytest.fail, model, **options)
    lk.train(ROWS, tmp_path / "whole", **SETTINGS)
    assert result(model) == result(tmp_path / "whole")


@pytest.mark.slow
def test_ten_kills_change_nothing(tmp_path):
    command = "loras", "train", "demo", "--backbone", "tiny", "--set", "checkpoint_steps=4"
    run(*command, "--out", tmp_path / "whole")
    file, generator = tmp_path / "model.checkpoint" / "state.safetensors", random.Random(0)

    def saved():
        return file.exists() and file.stat().st_mtime_ns

    for _ in range(10):
        with start(*command, "--resume", cwd=tmp_path) as process:
            for _ in range(generator.randint(1, 8)):
                last = saved()
                while saved() == last and process.poll() is None:
                    time.sleep(0.005)
            time.sleep(generator.uniform(0, 0.2))
            process.kill()
            assert process.wait() == -signal.SIGKILL, process.stdout.read()
    assert "Resuming at step" in run(*command, "--resume", cwd=tmp_path).stderr
    assert result(tmp_path / "model") == result(tmp_path / "whole")
