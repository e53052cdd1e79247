"""A new α takes effect wherever the loss is already at work, on every backend."""

import contextlib
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

import loras_keras as lk
from tests import reference
from tests.helpers import BACKEND, classifier, numpy, table, tensorflow_only

X, Y = table()


def frozen(attach):
    loss = lk.losses.UniformSmoothing(0.4, from_logits=True)
    model = lk.attach(classifier(), loss) if attach else classifier()
    model.compile(keras.optimizers.SGD(0.0), loss)
    return model, loss, lambda alpha: reference.uniform(Y, numpy(model(X)), alpha).mean()


@pytest.mark.parametrize("attach", [False, True])
def test_between_calls(attach):
    model, loss, expected = frozen(attach)
    for loss.alpha in 0.4, 0.1:
        found = model.fit(X, Y, verbose=0).history["loss"][0], model.evaluate(X, Y, verbose=0)
        assert found == pytest.approx([expected(loss.alpha)] * 2, rel=1e-5)


@pytest.mark.parametrize("attach", [False, True])
def test_within_an_epoch_it_is_honoured_or_refused(attach):
    model, loss, expected = frozen(attach)
    wanted = np.mean([expected(0.4), expected(0.1)])
    setter = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda *_, **__: setattr(loss, "alpha", 0.1)
    )
    is_refused = attach and BACKEND == "jax"
    with pytest.raises(ValueError, match="JAX holds") if is_refused else contextlib.nullcontext():
        run = model.fit(np.r_[X, X], np.r_[Y, Y], 16, callbacks=[setter], shuffle=False, verbose=0)
        assert run.history["loss"][0] == pytest.approx(wanted, rel=1e-5)


@tensorflow_only
@pytest.mark.parametrize("classes", [5, 5000])
def test_a_call_of_uniform_smoothing_can_be_read_in_a_few_files(classes):
    loss, files = lk.losses.UniformSmoothing(from_logits=True), set()
    sys.setprofile(lambda frame, *_: files.add(Path(frame.f_code.co_filename)))
    try:
        loss(np.zeros(300), np.ones((300, classes)))
    finally:
        sys.setprofile(None)
    ours = {file for file in files if file.is_relative_to(Path(lk.__file__).parent)}
    assert 0 < len(ours) <= 7, ours
