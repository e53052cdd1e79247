import keras
import numpy as np
import pytest
from keras import ops
from numpy.testing import assert_allclose

import loras_keras as lk
from tests import reference
from tests.helpers import (
    classifier,
    each_policy,
    numpy,
    predictions,
    table,
    tensorflow_only,
    untraced,
)

ECE, NLL = lk.metrics.ExpectedCalibrationError, lk.metrics.NegativeLogLikelihood
each_metric = pytest.mark.parametrize("cls", [ECE, NLL])
LABELS, LOGITS, _ = reference.problem(0, rows=60)


def plain(cls, labels, logits, weights=None):
    weights = np.ones(len(labels)) if weights is None else weights
    if cls is NLL:
        return np.average(reference.uniform(labels, logits, 0), weights=weights)
    correct = reference.dense(labels, logits.shape[1])[np.arange(len(labels)), logits.argmax(1)]
    return reference.ece(np.array([max(reference.softmax(z)) for z in logits]), correct, weights)


@each_metric
@pytest.mark.parametrize("kind", ["integer", "one_hot", "soft", "absent"])
def test_batches_add_up_to_the_formula(cls, kind):
    labels, logits, _ = reference.problem(0, kind, rows=60)
    metric, weights = cls(from_logits=True), np.linspace(0, 2, 60)
    metric.update_state(LABELS, LOGITS)
    metric.reset_state()
    for part in (slice(0, 7), slice(7, 60)):
        metric.update_state(labels[part], logits[part], weights[part])
    assert_allclose(float(metric.result()), plain(cls, labels, logits, weights), rtol=1e-5)


@each_metric
def test_images_with_an_ignored_class_a_moved_axis_and_a_weight_each(cls):
    labels, logits = LABELS.copy(), LOGITS.copy()
    labels[::7], logits[::7] = 255, np.nan
    probabilities = np.array([reference.softmax(z) for z in logits]).reshape(3, 4, 5, 5)
    metric = keras.metrics.deserialize(keras.metrics.serialize(cls(ignore_class=255, axis=1)))
    metric.update_state(labels.reshape(3, 4, 5), np.moveaxis(probabilities, -1, 1), [1, 2, 3])
    kept = labels != 255
    expected = plain(cls, labels[kept], logits[kept], np.repeat([1, 2, 3], 20)[kept])
    assert_allclose(float(metric.result()), expected, rtol=1e-5)


@each_policy
def test_in_evaluate_with_keras_masks(policy):
    keras.config.set_dtype_policy(policy)
    tokens, labels = np.array([[1, 2, 0, 0], [3, 1, 2, 0]]), np.array([[1, 4, 0, 0], [0, 2, 3, 0]])
    model = keras.Sequential([keras.layers.Embedding(4, 5, "normal", mask_zero=True)])
    logits = numpy(model(tokens)).astype(float)[tokens > 0]
    metrics = [ECE(from_logits=True), NLL(from_logits=True)]
    model.compile("sgd", lk.losses.UniformSmoothing(from_logits=True), metrics=metrics)
    with untraced(unless=policy == "mixed_float16"):
        found = model.evaluate(tokens, labels, batch_size=1, return_dict=True, verbose=0)
    for cls, name in ((ECE, "ece"), (NLL, "nll")):
        assert_allclose(found[name], plain(cls, labels[tokens > 0], logits), rtol=1e-3)


@each_metric
def test_a_billion_pixels_and_then_one_at_a_time(cls):
    """One row of weight 2³⁰ stands for the billion. In float32, adding 1 to that does nothing."""
    metric, p = cls(), np.array([[0.75, 0.25]])
    metric.update_state([0], p, [2.0**30])
    for _ in range(5):
        metric.update_state([1], p)
    metric.update_state([0], p, [-(2.0**30)])
    assert_allclose(float(metric.result()), plain(cls, np.array([1]), np.log(p)), rtol=1e-4)


@each_metric
def test_one_batch_of_millions_of_pixels(cls):
    metric = cls()
    p = ops.broadcast_to(ops.array([0.7, 0.3]), (1, 2048, 2048, 2))
    metric.update_state(ops.zeros((1, 2048, 2048), "int32"), p)
    assert_allclose(float(metric.result()), 0.3 if cls is ECE else -np.log(0.7), rtol=5e-5)


def test_bins_include_their_upper_edge():
    metric = ECE(bins=5)
    metric.update_state([0, 1, 0], [[0.8, 0.2], [0.7, 0.3], [1.0, 0.0]])
    assert_allclose(float(metric.result()), 0.5 / 3, rtol=1e-5)


@pytest.mark.parametrize("monitor", ["val_ece", "val_nll"])
@untraced()
def test_drives_early_stopping_without_a_mode(monitor):
    x, y = table()
    model = classifier(activation="softmax")
    model.compile(keras.optimizers.SGD(0.0), lk.losses.UniformSmoothing(), metrics=[ECE(), NLL()])
    stop = keras.callbacks.EarlyStopping(monitor, patience=2)
    history = model.fit(x, y, validation_data=(x, y), epochs=9, callbacks=[stop], verbose=0)
    assert len(history.epoch) == 3
    assert stop.monitor_op(0, 1)


@tensorflow_only
@pytest.mark.parametrize("way", ["xla", "mirrored"])
def test_under_xla_and_on_two_replicas(strategy, way):
    x, y = table()
    with strategy.scope() if way == "mirrored" else keras.name_scope("alone"):
        model = classifier()
        metrics = [ECE(from_logits=True), NLL(from_logits=True)]
        loss = lk.losses.UniformSmoothing(from_logits=True)
        model.compile("sgd", loss, metrics=metrics, jit_compile=way == "xla")
    found = model.evaluate(x, y, batch_size=4, verbose=0)[1:]
    assert_allclose(
        found, [plain(cls, y, numpy(model(x)).astype(float)) for cls in (ECE, NLL)], 1e-5
    )


@each_metric
def test_mistakes_are_named_or_shown(cls):
    for logits in ([[2.0, -1.0]], [[3.0, 1.0]]):
        with pytest.raises(ValueError, match="pass `from_logits=True`"):
            cls().update_state([0], logits)
    with pytest.raises(ValueError, match=r"in \[0, 2\).*Received: 2"):
        cls().update_state([2], [[0.5, 0.5]])
    assert np.isnan(float(cls(from_logits=True)([0], [[np.nan, 1.0]])))


@pytest.mark.parametrize(
    "make", [lk.losses.UniformSmoothing, keras.losses.SparseCategoricalCrossentropy]
)
@pytest.mark.parametrize("outputs", [1, 2])
def test_the_metrics_count_the_rows_that_their_loss_counts(make, outputs):
    labels, chances = predictions()
    inputs, kinds = (
        keras.Input((5,)),
        [lk.metrics.ExpectedCalibrationError, lk.metrics.NegativeLogLikelihood],
    )
    ignored = {"a": 0, "b": None} if outputs == 2 else {"a": 0}
    model = keras.Model(
        inputs, {name: keras.layers.Rescaling(1, name=name)(inputs) for name in ignored}
    )
    losses = {name: make(ignore_class=value) for name, value in ignored.items()}
    model.compile("sgd", losses, metrics={name: [kind() for kind in kinds] for name in ignored})
    found = model.evaluate(chances, dict.fromkeys(ignored, labels), 500, 0, return_dict=True)
    for name, value in ignored.items():
        for metric in (kind(ignore_class=value) for kind in kinds):
            key = f"{name}_{metric.name}" if outputs == 2 else metric.name
            assert found[key] == pytest.approx(float(metric(labels, chances)), rel=1e-4)


@untraced()
def test_a_metric_in_a_callback_counts_every_row():
    model, found = classifier(), []

    def measure(*_, **__):
        found.append(float(lk.metrics.NegativeLogLikelihood()(*predictions())))

    model.compile("sgd", lk.losses.UniformSmoothing(from_logits=True, ignore_class=0))
    model.fit(*table(), callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=measure)], verbose=0)
    measure()
    assert found[0] == found[1]


@untraced()
def test_a_metric_reads_the_classes_on_the_axis_of_its_loss():
    model = keras.Sequential([keras.Input((4, 4)), keras.layers.Softmax(axis=1)])
    loss = lk.losses.UniformSmoothing(0, axis=1)
    model.compile("sgd", loss, metrics=[lk.metrics.NegativeLogLikelihood()])
    x, y = table(16, 4)
    found, nll = model.evaluate(x.reshape(4, 4, 4), y.reshape(4, 4).T, verbose=0)
    assert nll == pytest.approx(found, rel=1e-5)
