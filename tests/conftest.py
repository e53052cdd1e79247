import gc
import os
import shutil
from itertools import groupby
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("MPLBACKEND", "agg")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
# The tests spend their time compiling small programs, two processes at once.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
os.environ.setdefault("OMP_NUM_THREADS", "1")

import keras
import pytest
import tensorflow as tf
from filelock import FileLock
from hypothesis import settings

import loras_keras as lk

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

# Filtering hides the frames that a failing test needs, and slows every eager call.
keras.config.disable_traceback_filtering()
tf.debugging.disable_traceback_filtering()

# Devices are fixed when TensorFlow first runs an op.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


# Collecting garbage among TensorFlow's many objects would take a large share of the run.
gc.freeze()
gc.set_threshold(100_000, 20, 100)


def pytest_sessionfinish():
    gc.freeze()  # pytest collects garbage several times before it exits


def pytest_collection_modifyitems(items):
    """Long files start first, so that both processes end together."""
    long = "test_install.py", "test_backends.py", "test_keras_hub.py", "test_tutorial.py"
    items.sort(key=lambda item: item.path.name not in long)
    if os.environ.get("EVERY_THIRD_CASE"):
        cases = groupby(items, lambda item: item.nodeid.partition("[")[0])
        items[:] = [item for _, group in cases for item in list(group)[::3]]


@pytest.fixture(autouse=True)
def _seeded_float32():
    keras.utils.set_random_seed(0)
    yield
    keras.config.set_dtype_policy("float32")


@pytest.fixture(scope="session")
def strategy():
    """A second MirroredStrategy in one process can fail, so all tests share this one."""
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


@pytest.fixture
def data_dir():
    if not os.environ.get("LORAS_DATA_DIR"):
        pytest.skip("needs the public data sets in LORAS_DATA_DIR")
    return Path(os.environ["LORAS_DATA_DIR"])


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session")
def span_folder(shared_folder):
    """A nested span parser. Beside it lies a checkpoint of its second stage, named `resumed`."""
    from loras_keras.parsing.training.checkpoint import Checkpoint
    from loras_keras.parsing.training.train import train
    from tests.helpers import ROOT, SPAN_OPTIONS

    folder, save = shared_folder / "spans/model", Checkpoint.save

    def save_and_copy(checkpoint, state, *arrays):
        save(checkpoint, state, *arrays)
        if state.step == 163:
            shutil.copytree(checkpoint.folder, folder.with_name("resumed.checkpoint"))

    with FileLock(shared_folder / "spans.lock"), pytest.MonkeyPatch.context() as patch:
        if not folder.exists():
            patch.setattr(Checkpoint, "save", save_and_copy)
            rows = lk.data.read(ROOT / "examples/reminders.csv")
            train(rows, folder, checkpoint_steps=163, **SPAN_OPTIONS)
    return folder


@pytest.fixture(scope="session")
def model_folder(shared_folder):
    """A briefly trained parser, once for all workers."""
    folder = shared_folder / "demo_model"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            from loras_keras.parsing.training.train import train  # tests replace `lk.train`

            train("demo", folder, backbone="tiny", smoothing="loras", epochs=4)
    return folder


@pytest.fixture(scope="session")
def parser(model_folder):
    return lk.Parser.load(model_folder)
