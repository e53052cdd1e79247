"""What a CPU can prove about a GPU: the tools run as Keras runs them there, and have kernels."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.src.trainers.trainer import Trainer, model_supports_jit
from numpy.testing import assert_allclose, assert_array_equal
from tensorflow.python.framework import kernels

import loras_keras as lk
from loras_keras.methods import METHODS
from tests.helpers import tensorflow_only

pytestmark = [tensorflow_only, pytest.mark.filterwarnings("ignore::UserWarning")]
X, Y = np.random.default_rng(0).random((24, 8, 8, 1), "float32"), np.arange(24) % 3


@pytest.fixture(params=[True, False], ids=["xla", "no-xla"])
def build(request, monkeypatch):
    """Keras picks XLA wherever there is a GPU. Antialiasing makes a user switch it off."""
    monkeypatch.setattr(Trainer, "_resolve_auto_jit_compile", model_supports_jit)

    def build_model():
        layers = [keras.layers.Resizing(4, 4, antialias=not request.param), keras.layers.Flatten()]
        model = keras.Sequential(
            [keras.Input((8, 8, 1)), *layers, keras.layers.Dense(3, "softmax")]
        )
        model.compile("adam", jit_compile="auto" if request.param else False)
        assert model.jit_compile == request.param
        return model

    return build_model


def test_calibration(build, tmp_path):
    calibrated = lk.calibration.calibrate(build(), (X, Y), method="isotonic")
    lk.calibration.conformal(calibrated, (X, Y)).save(tmp_path / "sets.keras")
    sets = keras.saving.load_model(tmp_path / "sets.keras")
    assert sets.jit_compile == build().jit_compile
    assert sets.predict(X, verbose=0)[range(24), Y].mean() >= 0.9
    assert lk.calibration.report(calibrated, (X, Y), tmp_path).exists()


def test_the_tools_that_train(build):
    options = {"epochs": 1, "verbose": False}
    result = lk.compare(build, (X, Y), (X, Y), None, ["loras_annealed", "robust"], 1, **options)
    assert np.isfinite([run["nll"] for run in result.runs]).all()
    assert np.isfinite(lk.find_label_errors(build, (X, Y), folds=1, **options).scores).all()
    model = lk.attach(build(), loss := lk.losses.ConfusionSmoothing(3))
    model.compile("adam", loss, metrics=[lk.metrics.ExpectedCalibrationError()])
    assert np.isfinite(model.train_on_batch(X, Y)).all()


def test_structural_smoothing(build, tmp_path):
    embedder = "auto" if build().jit_compile else build()
    smoother = lk.structural.StructuralSmoother(2, embedder=embedder, verbose=False).fit(X, Y)
    smoother.save(tmp_path / "smoother.npz")
    assert_array_equal(smoother.load(tmp_path / "smoother.npz").predict(X), smoother.predict(X))
    assert_allclose(lk.structural.critical_sample_ratio(build(), X, 0, steps=1), 0)


def operations(graph):
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    return {node.op for node in nodes} - {f.signature.name for f in graph.library.function}


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this TensorFlow lists no GPU kernels")
@pytest.mark.parametrize(
    ("method", "classes"),  # with 5,000 classes, the losses work in blocks
    [*((name, 5000) for name in METHODS if name != "none"), ("loras", 3), ("confusion", 3)],
)
def test_each_operation_of_a_training_step_has_a_gpu_kernel(method, classes):
    more = {"prior": {"prior": np.ones(classes)}, "structural": {"alphas": [0.1]}}.get(method, {})
    loss = lk.losses.get(method, classes, ignore_class=-1, **more)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(classes, "softmax")])
    metrics = [lk.metrics.ExpectedCalibrationError(), lk.metrics.NegativeLogLikelihood()]
    model.compile("adam", loss, metrics=metrics)
    shapes = (None, 4), (None, classes + 1) if method == "structural" else (None,)
    step = tf.function(model.train_step, autograph=False)
    graph = step.get_concrete_function(tuple(map(tf.TensorSpec, shapes))).graph.as_graph_def()
    used = operations(graph)
    assert "MatMul" in used
    devices = {
        op: {k.device_type for k in kernels.get_registered_kernels_for_op(op).kernel} for op in used
    }
    assert not [op for op, kinds in devices.items() if not kinds & {"GPU", "DEFAULT"}]
