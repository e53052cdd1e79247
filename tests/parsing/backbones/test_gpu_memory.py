"""Memory growth, with stand-ins for the GPUs."""

from unittest import mock

import pytest

import loras_keras as lk
from loras_keras.parsing.backbones import gpu_memory
from loras_keras.parsing.training.devices import Devices


@pytest.fixture
def config(monkeypatch):
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH", raising=False)
    monkeypatch.setattr(gpu_memory, "tf", tf := mock.Mock())
    tf.config.get_visible_devices.return_value = ["GPU:0", "GPU:1"]
    tf.config.get_logical_device_configuration.return_value = None
    tf.config.experimental.get_memory_growth.return_value = None
    return tf.config


def test_training_asks_for_growth_on_every_gpu(config):
    Devices()
    calls = [mock.call("GPU:0", True), mock.call("GPU:1", True)]
    assert config.experimental.set_memory_growth.mock_calls == calls


def test_loading_a_model_asks_for_growth_too(model_folder, config):
    lk.Parser.load(model_folder)
    config.experimental.set_memory_growth.assert_called_with("GPU:1", True)


def test_devices_that_have_started_are_no_error(config):
    config.experimental.set_memory_growth.side_effect = RuntimeError("initialized")
    gpu_memory.allow_memory_growth()


def test_the_users_own_configuration_stays(config, monkeypatch):
    config.get_logical_device_configuration.side_effect = [None, ["a memory limit"]]
    gpu_memory.allow_memory_growth()
    monkeypatch.setenv("TF_FORCE_GPU_ALLOW_GROWTH", "false")
    gpu_memory.allow_memory_growth()
    config.experimental.set_memory_growth.assert_not_called()
