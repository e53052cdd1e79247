import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from loras_keras.parsing.training import devices, update
from tests.parsing.training.steps import by_fit, by_keras, untrained, weights_of

reference = functools.cache(by_keras)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("smoothing", "replicas", "settings"),
    [
        ("none", 2, {}),
        slow("loras", 2, {"accumulate": 2}),
        slow("loras", 1, {"accumulate": 3}),
        slow("loras", 1, {"xla": True}),
        slow("loras", 2, {"xla": True, "accumulate": 2}),
        *(slow(name, 2, {}) for name in ("loras", "uniform", "confusion", "structural")),
    ],
)
@pytest.mark.ci
def test_the_update_is_the_same_however_the_batch_is_split(strategy, smoothing, replicas, settings):
    expected, norms = reference(smoothing=smoothing)
    assert np.mean(norms > 1) > 0.5  # clipping bites
    chosen = strategy if replicas == 2 else tf.distribute.get_strategy()
    found = by_fit(chosen, smoothing=smoothing, **settings)
    print("largest difference", abs(found - expected).max())
    assert_allclose(found, expected, rtol=0, atol=1e-5)


@pytest.mark.slow
def test_float16_follows_float32(strategy):
    first, exact = weights_of(untrained()[0]), reference(smoothing="loras")[0]
    half = by_fit(strategy, precision="mixed_float16")
    assert np.corrcoef(half - first, exact - first)[0, 1] > 0.9


def on_one_weight(factors, scaled):
    """Steps on the losses `factor` × weight, with a gradient that passes through float16."""
    weight = keras.Variable(0.0)

    def losses(batch, part):
        return tf.cast(tf.cast(weight, tf.float16) * batch["factor"], tf.float32)

    step = update.Update(losses, [weight], keras.optimizers.SGD(1.0), scaled=scaled)
    found = []
    for factor in factors:
        loss = step({"factor": tf.constant(factor, tf.float16)})
        found.append((float(loss), float(weight), float(step.scale)))
    return zip(*found, strict=True)


def test_loss_scaling_skips_an_overflow_and_grows_again(monkeypatch):
    monkeypatch.setattr(update, "_STEPS_TO_DOUBLE", 2)
    losses, weights, scales = on_one_weight([4, 0.5, 2, 0.25], scaled=True)
    assert weights == (0, -0.5, -1.5, -1.75)  # skipped, unscaled, clipped, unscaled
    assert scales == (2**14, 2**14, 2**15, 2**15)
    assert np.isfinite(losses).all()


def test_a_loss_that_is_not_finite_changes_no_weight():
    losses, weights, _ = on_one_weight([0.5, np.inf, np.nan], scaled=False)
    assert weights == (-0.5,) * 3
    assert np.isnan(losses[1:]).all()


@pytest.mark.parametrize(("gpus", "mirrors"), [(0, False), (1, False), (2, True)])
def test_auto_mirrors_several_gpus(monkeypatch, strategy, gpus, mirrors):
    monkeypatch.setattr(devices, "_names", lambda kind: ["GPU"] * gpus)
    monkeypatch.setattr(devices, "_mirrored", lambda: strategy)
    assert devices.Devices("auto").replicas == 1 + mirrors
    assert devices.Devices("single").replicas == 1


@pytest.mark.parametrize(("visible", "warns"), [("0", True), ("", False)])
def test_a_gpu_that_tensorflow_cannot_see_gets_a_warning(
    monkeypatch, tmp_path, caplog, visible, warns
):
    (tmp_path / "0000:01:00.0").mkdir()
    monkeypatch.setattr(devices, "_NVIDIA_GPUS", tmp_path)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    devices.Devices("single").announce()
    assert ("cannot see" in caplog.text) == warns
