"""`StructuralSmoothing`, as a loss and as a layer."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import loras_keras as lk
from tests import reference
from tests.helpers import (
    MODES,
    classifier,
    each_policy,
    in_mode,
    numpy,
    table,
    untraced,
    value_and_gradients,
)

ALPHAS, CLUSTERS = np.array([0, 0.1, 0.5]), np.arange(16) % 3
X, LABELS = table()
LOGITS = np.random.default_rng(1).normal(size=(16, 5)).astype("float32")
ONE_HOT = np.eye(5, dtype="float32")[LABELS]
TARGETS = np.column_stack([ONE_HOT, -1 - CLUSTERS]).astype("float32")
P = np.array([reference.softmax(row) for row in LOGITS.astype(float)])


def soft(labels=ONE_HOT, alphas=ALPHAS):
    return (1 - alphas[CLUSTERS, None]) * labels + alphas[CLUSTERS, None] * (1 - labels) / 4


def rows_loss(**kwargs):
    return lk.losses.StructuralSmoothing(ALPHAS, from_logits=True, reduction=None, **kwargs)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("labels", [ONE_HOT, 0.7 * ONE_HOT + 0.3 * ONE_HOT[::-1]])
def test_the_loss_equals_the_formula(mode, labels):
    loss, targets = rows_loss(), np.column_stack([labels, TARGETS[:, -1]])
    value, gradient = value_and_gradients(in_mode(mode, lambda z: loss(targets, z)), LOGITS)
    assert_allclose(value, -(soft(labels) * np.log(P)).sum(1), rtol=1e-5)
    assert_allclose(gradient, P - soft(labels), atol=1e-6)


def test_padded_rows_do_not_count_on_any_axis():
    targets = np.where(np.arange(16)[:, None] < 10, TARGETS, 0)
    found = numpy(rows_loss(axis=1, ignore_class=-1)(targets.T[None], LOGITS.T[None]))[0]
    assert_allclose(found, np.append(numpy(rows_loss()(TARGETS, LOGITS))[:10], [0] * 6), rtol=1e-6)


def test_plain_labels_and_unknown_clusters_are_refused():
    for labels in (LABELS, ONE_HOT):
        with pytest.raises(ValueError, match=r"smoother.targets\(x, y\)"):
            rows_loss()(labels, LOGITS)
    with pytest.raises(ValueError, match=r"cluster ids in \[0, 2\).*id 2"):
        lk.losses.StructuralSmoothing(ALPHAS[:2], from_logits=True)(TARGETS, LOGITS)
    with pytest.raises(ValueError, match=r"from 0.1 to 1"):
        lk.losses.StructuralSmoothing([0.1, 1])
    with pytest.raises(ValueError, match="integer labels"):
        lk.layers.FusedHead(5, rows_loss())
    with pytest.raises(ValueError, match="one column more"):
        lk.metrics.NegativeLogLikelihood()(np.eye(6)[LABELS], P)
    if "xla" in MODES:
        loss = lk.losses.StructuralSmoothing(ALPHAS[:2], from_logits=True, reduction=None)
        assert_allclose(np.isnan(in_mode("xla", loss)(TARGETS, LOGITS)), CLUSTERS == 2)


@each_policy
def test_trains_anneals_scores_and_saves(policy, tmp_path):
    keras.config.set_dtype_policy(policy)
    inner, loss = classifier(activation="softmax"), lk.losses.StructuralSmoothing(ALPHAS)
    model = lk.attach(inner, loss)
    model.compile("adam", loss, metrics=["accuracy", lk.metrics.NegativeLogLikelihood()])
    with untraced(unless=policy == "mixed_float16"):
        checkpoint = keras.callbacks.ModelCheckpoint(tmp_path / "model.keras")
        callbacks = [lk.callbacks.AlphaSchedule(0.02), checkpoint]
        model.fit(X, TARGETS, epochs=2, callbacks=callbacks, verbose=0)
    assert loss.alpha == pytest.approx(ALPHAS.mean())
    model = keras.models.load_model(tmp_path / "model.keras")
    with untraced(unless=policy == "mixed_float16"):
        scores, p = model.evaluate(X, TARGETS, verbose=0, return_dict=True), numpy(inner(X))
    assert scores["accuracy"] == np.mean(p.argmax(1) == LABELS)
    assert scores["nll"] == pytest.approx(-(ONE_HOT * np.log(p)).sum(1).mean(), rel=0.01)
    expected = -(soft(alphas=ALPHAS / 10) * np.log(p)).sum(1).mean()
    assert scores["loss"] == pytest.approx(expected, rel=1e-5 if policy == "float32" else 0.01)
    assert lk.calibration.brier_score(p, TARGETS) == lk.calibration.brier_score(p, LABELS)


@each_policy
def test_the_layer_gives_the_same_targets(policy, tmp_path):
    keras.config.set_dtype_policy(policy)
    layer = lk.layers.StructuralSmoothing(5, ALPHAS)
    for labels, clusters in [(LABELS, CLUSTERS), (ONE_HOT, CLUSTERS[:, None])]:
        assert_allclose(numpy(layer(labels, clusters)), soft(), rtol=1e-6)
    layer.alpha /= 2
    inputs = [keras.Input((3,), dtype="int32"), keras.Input((), dtype="int32")]
    keras.Model(inputs, layer(*inputs)).save(tmp_path / "model.keras")
    model = keras.models.load_model(tmp_path / "model.keras")
    sequences = model.predict([np.tile(LABELS[:, None], 3), CLUSTERS], verbose=0)
    assert_allclose(sequences[:, 2], soft(alphas=ALPHAS / 2), rtol=1e-6)
    with pytest.raises(ValueError, match="a cluster id for each label"):
        layer(LABELS, CLUSTERS[1:])
