"""Columns that stand for some of the classes, as a pointer-generator's do."""

import numpy as np
import pytest
from keras import ops
from numpy.testing import assert_allclose

import loras_keras as lk
from loras_keras.losses.smoothing_loss import Candidates, LossInputs
from tests import reference
from tests.helpers import in_default_mode, numpy, value_and_gradients

K = 10
GENERATOR = np.random.default_rng(0)
CLASSES = np.array([[8, 9, 3, 5, 3, 1], [8, 9, 4, 4, 4, 2]])  # a token can come several times
LABELS, ALPHAS = np.array([[0, 2, 4], [3, 1, 5]]), GENERATOR.random((2, 3))
LOGITS, EMBEDDINGS = GENERATOR.normal(size=(2, 3, 6)), GENERATOR.normal(size=(K, 3))
LOGITS[0, :, 5] = LOGITS[1, 0, 0] = -np.inf
PRIOR = np.arange(float(K))
ARGUMENTS = {"prior": {"prior": PRIOR}, "loras": {"rank": 3, "eta": 0.3}, "confusion": {"rank": 3}}


def plain_row(method, support, label, logits, classes, embeddings, alpha):
    """Returns one row's loss, and the term that gives L its gradient."""
    target, columns = classes[label], np.flatnonzero(logits > -np.inf)
    log_p = np.log(reference.softmax(logits[columns]))
    label_log_p = log_p[list(columns).index(label)]
    by_class = {k: log_p[classes[columns] == k] for k in classes[columns]}
    noisy = list(range(K) if support == "vocabulary" else by_class)
    if method == "confusion":
        noisy.remove(target)
    class_log_p = np.array([by_class[k].mean() if k in by_class else np.log(1e-7) for k in noisy])
    if method == "max_suppression":
        return -label_log_p + alpha * (log_p.max() - class_log_p.mean()), 0
    alike = np.exp(embeddings[noisy] @ embeddings[target])
    noise = {"uniform": np.ones(len(noisy)), "prior": PRIOR[noisy]}.get(method, alike)
    noise = noise / noise.sum()
    loss = -(1 - alpha) * label_log_p - alpha * noise @ class_log_p
    if method == "confusion":
        mistakes = np.array([np.exp(by_class[k]).sum() for k in noisy])
        return loss, -mistakes @ np.log(noise) / mistakes.sum()
    if method == "loras":
        loss -= 0.3 * noise @ np.log(noise)
    return loss, loss


@pytest.mark.parametrize(
    ("method", "support"),
    [
        *(
            (name, support)
            for name in ("uniform", "loras")
            for support in ("candidates", "vocabulary")
        ),
        *((name, "candidates") for name in ("prior", "max_suppression", "confusion")),
    ],
)
def test_values_and_gradients(method, support):
    loss = lk.losses.get(method, K, **ARGUMENTS.get(method, {}))
    assert support in loss.supports
    labels, ids, alphas = (
        ops.cast(LABELS, "int32"),
        ops.cast(CLASSES, "int32"),
        ops.cast(ALPHAS, "float32"),
    )

    def ours(z, e):
        rows = LossInputs(labels, z, alphas, e, candidates=Candidates(ids, K, support))
        return loss.row_losses(rows) + 0 * ops.sum(e)

    def plain(part, z=LOGITS, e=EMBEDDINGS):
        rows = [
            plain_row(method, support, LABELS[row], z[row], CLASSES[row[0]], e, alpha)[part]
            for row, alpha in np.ndenumerate(ALPHAS)
        ]
        return np.reshape(rows, ALPHAS.shape)

    step = in_default_mode(lambda z, e: value_and_gradients(ours, z, e))
    value, by_logits, by_l = map(
        numpy, step(LOGITS.astype("float32"), EMBEDDINGS.astype("float32"))
    )
    assert_allclose(value, plain(0), atol=2e-5)
    assert_allclose(by_logits, reference.row_gradient(lambda z: plain(0, z=z), LOGITS), atol=1e-5)
    assert_allclose(by_l, reference.gradient(lambda e: plain(1, e=e), EMBEDDINGS), atol=5e-5)


def test_the_dropout_of_a_step_follows_from_its_number():
    loss = lk.losses.LoRAS(K, rank=3, seed=1)
    loss.label_embeddings.assign(EMBEDDINGS)
    labels, logits = ops.cast(LABELS, "int32"), ops.cast(LOGITS, "float32")
    candidates = Candidates(ops.cast(CLASSES, "int32"), K, "candidates")
    step = in_default_mode(lambda number: loss.step_losses(labels, logits, 0.2, candidates, number))
    first, again, second = (numpy(step(ops.convert_to_tensor(number))) for number in (0, 0, 1))
    assert (first == again).all()
    assert (first != second).any()
    assert (first != numpy(step(None))).any()
