"""What keeps the tiny runs of the studies and the benchmarks cheap."""

import warnings

import pytest
import tensorflow as tf

import loras_keras as lk
from loras_keras.parsing.data.reading import gather
from loras_keras.parsing.settings import make_settings
from tests.helpers import copy_model
from tests.pipelines.tiny_data import write_all

__all__ = ["eager", "tiny_data", "trainings"]


@pytest.fixture
def tiny_data(tmp_path_factory, monkeypatch):
    """Stands in for the public data sets."""
    folder = tmp_path_factory.getbasetemp() / "tiny_data"
    if not folder.exists():
        write_all(folder)
    monkeypatch.setenv("LORAS_DATA_DIR", str(folder))


@pytest.fixture
def eager():
    """For a step or two, tracing takes several times as long as running eagerly."""
    tf.config.run_functions_eagerly(True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Even though the `tf.config")
        yield
    tf.config.run_functions_eagerly(False)


@pytest.fixture
def trainings(model_folder, parser, monkeypatch):
    """Makes `lk.train` check its arguments and copy the session's model. Lists their settings."""
    calls = []

    def train(data, out, *, overwrite=False, resume=False, **settings):
        assert gather(data)
        calls.append(make_settings(settings))
        copy_model(model_folder, out)
        return parser

    monkeypatch.setitem(vars(lk), "train", train)
    monkeypatch.setattr(lk.Parser, "load", lambda folder: parser)
    return calls
