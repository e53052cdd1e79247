import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import loras_keras as lk
from tests import reference
from tests.helpers import BACKEND, classifier, numpy, table, tensorflow_only, untraced

X, Y = table()
# α in each of 8 steps, from 0.4 to 0 between 25% and 75% of the run.
ALPHAS = [0.4, 0.4, 0.3, 0.2, 0.1, 0, 0, 0]


def frozen(**options):
    loss = lk.losses.UniformSmoothing(0.4, from_logits=True)
    model = lk.attach(classifier(), loss) if BACKEND == "jax" else classifier()
    model.compile(keras.optimizers.SGD(0.0), loss, **options)
    return model


def fit(model, *more, data=None, **options):
    """Returns the mean α that the steps of each epoch really used, read off the loss."""
    logits = numpy(model(X[:1])).astype(float)
    hard, soft = (reference.uniform(Y[:1], logits, alpha)[0] for alpha in (0, 1))
    rows = {"x": X[[0] * 4], "y": Y[[0] * 4], "batch_size": 2} if data is None else {"x": data}
    callbacks = [lk.callbacks.AlphaSchedule(0, 0.25, 0.75), *more]
    history = model.fit(**rows, **{"epochs": 4, **options}, callbacks=callbacks, verbose=0).history
    return (np.array(history["loss"]) - hard) / (soft - hard)


def test_alpha_moves_in_every_step_and_a_second_run_starts_again():
    model = frozen()
    for _ in range(2):
        assert_allclose(fit(model), np.reshape(ALPHAS, (4, 2)).mean(1), atol=1e-4)
        assert model.loss.alpha == 0.4


def test_several_steps_per_execution_share_one_value():
    if BACKEND == "torch":
        pytest.skip("Keras runs one step at a time on PyTorch")
    assert_allclose(fit(frozen(steps_per_execution=2)), ALPHAS[1::2], atol=1e-4)


@untraced()
def test_a_saved_run_resumes_on_the_same_line(tmp_path):
    fit(frozen(), keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras"))
    model = keras.models.load_model(tmp_path / "2.keras")
    assert model.loss.alpha == pytest.approx(0.2)
    assert_allclose(fit(model, initial_epoch=2), [0.05, 0], atol=1e-4)


@tensorflow_only
@pytest.mark.filterwarnings("ignore:Your input ran out of data", "ignore:`shuffle=True`")
def test_data_of_unknown_length():
    data = tf.data.Dataset.from_tensors((X[:1], Y[:1])).repeat(2).filter(lambda *_: True)
    model, seen = frozen(), []
    note = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: seen.append(model.loss.alpha)
    )
    fit(model, note, data=data)
    assert_allclose(seen, ALPHAS, atol=1e-9)
    with pytest.raises(ValueError, match="steps_per_epoch"):
        fit(frozen(), data=data, epochs=1)


@untraced()
def test_stopping_before_the_end_warns():
    with pytest.warns(UserWarning, match="stopped after 50%"):
        fit(frozen(), keras.callbacks.EarlyStopping("loss", min_delta=9, patience=1))


@untraced()
def test_every_loss_of_a_model_keeps_its_own_start():
    inputs = keras.Input((4,))
    losses = [lk.losses.MaxSuppression(0.2), lk.losses.ConfusionSmoothing(5, 0.4), "mse"]
    outputs = [keras.layers.Dense(5, "softmax")(inputs) for _ in losses]
    model = lk.attach(keras.Model(inputs, outputs), losses)
    model.compile("sgd", losses)
    seen = []
    note = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: seen.append([loss.alpha for loss in losses[:2]])
    )
    callbacks = [lk.callbacks.AlphaSchedule(0, 0, 1), note]
    model.fit(X, [Y, Y, np.eye(5)[Y]], epochs=2, callbacks=callbacks, verbose=0)
    assert seen == [[0.1, 0.2], [0, 0]]


def test_mistakes_are_named():
    for options in ({"final": 1}, {"start": 0.9}, {"end": 85}, {"start": 1, "end": 1}):
        with pytest.raises(ValueError, match=f"argument `{next(iter(options))}`"):
            lk.callbacks.AlphaSchedule(**options)
    model = classifier()
    model.compile("sgd", "sparse_categorical_crossentropy")
    with pytest.raises(ValueError, match="compiled with a loss from `lk"):
        fit(model)


def test_a_loss_that_is_not_attached_anneals_and_then_has_its_own_alpha():
    model = classifier()
    model.compile(keras.optimizers.SGD(0.0), lk.losses.UniformSmoothing(0.4, from_logits=True))
    before = model.evaluate(X, Y, verbose=0)
    assert_allclose(fit(model), np.reshape(ALPHAS, (4, 2)).mean(1), atol=1e-4)
    assert model.evaluate(X, Y, verbose=0) == pytest.approx(before)


def on_a_plateau(scores, monitor="val_nll", epochs=20, **options):
    """Returns α and the starting bias of each epoch, and the last bias. Epoch i leaves it at i."""
    model, starts = frozen(), []
    bias = model.trainable_weights[1]

    class Scripted(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            starts.append(int(self.model.get_weights()[1][0]))

        def on_epoch_end(self, epoch, logs=None):
            self.model.trainable_weights[1].assign(np.full(5, epoch))
            logs[monitor] = scores[epoch]

    schedule = lk.callbacks.AlphaSchedule(0, monitor=monitor, **{"patience": 2, **options})
    history = model.fit(X, Y, epochs=epochs, callbacks=[Scripted(), schedule], verbose=0).history
    assert model.loss.alpha == 0.4
    return history["alpha"], starts, bias.numpy()[0]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("monitor", "sign"), [("val_nll", 1), ("val_accuracy", -1)])
@untraced()
def test_a_plateau_goes_back_to_the_best_epoch_anneals_and_stops(monitor, sign):
    alphas, starts, last = on_a_plateau(sign * np.array([5, 3, 4, 4, 1, 2]), monitor, end=1)
    assert_allclose(alphas, [0.4, 0.4, 0.4, 0.4, 0.2, 0], atol=1e-9)
    assert starts == [0, 0, 1, 2, 1, 4]
    assert last == 5  # epoch 4 scored better, but was not annealed yet


@untraced()
def test_without_a_plateau_it_anneals_in_the_last_epochs():
    alphas, _, last = on_a_plateau([5, 4, 3, 2, 1, 2], epochs=6, start=0.5, end=0.6)
    assert_allclose(alphas, [0.4, 0.4, 0.4, 0.4, 0, 0], atol=1e-9)
    assert last == 4


@untraced()
def test_a_plateau_needs_something_to_watch():
    with pytest.raises(ValueError, match="needs `validation_data`"):
        frozen().fit(X, Y, epochs=9, callbacks=[lk.callbacks.AlphaSchedule(patience=2)], verbose=0)
    schedule = lk.callbacks.AlphaSchedule(patience=1)
    history = frozen().fit(X, Y, 16, 9, 0, [schedule], validation_data=(X, Y)).history
    assert_allclose(history["alpha"], [0.4, 0.4, 0.005])


def beside(callback, scores, monitor):
    """Trains for 8 epochs on those scores, and anneals α in the 5th and the 6th."""
    model = frozen()
    model.optimizer.learning_rate = 1e-4
    scripted = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: logs.update({monitor: scores[epoch]})
    )
    callbacks = [scripted, callback, lk.callbacks.AlphaSchedule(0, 0.5, 0.75)]
    options = {"validation_data": table(400), "validation_batch_size": 400}
    return model.fit(X, Y, 16, 8, 0, callbacks, **options).history


def checkpoint(folder, monitor):
    path = folder / "{epoch}.weights.h5"
    mode = "max" if monitor == "val_accuracy" else "min"
    return keras.callbacks.ModelCheckpoint(path, monitor, 0, True, True, mode)


@untraced()
@pytest.mark.filterwarnings("error:.*kept epoch")
def test_an_annealed_epoch_replaces_one_that_was_only_lucky(tmp_path):
    scores = [0.8, 0.92, 0.9, 0.9, 0.9, 0.905, 0.91, 0.9]
    beside(keeper := checkpoint(tmp_path, "val_accuracy"), scores, "val_accuracy")
    assert (max(path.name for path in tmp_path.iterdir()), keeper.best) == ("7.weights.h5", 0.91)
    stop = keras.callbacks.EarlyStopping("val_accuracy", 0, 9, 0, "max", restore_best_weights=True)
    beside(stop, scores, "val_accuracy")
    assert stop.best_epoch == 6


@untraced()
@pytest.mark.parametrize(("monitor", "best"), [("val_accuracy", 0.95), ("val_nll", 0.89)])
def test_an_epoch_that_is_clearly_the_best_is_kept_and_named(monitor, best, tmp_path):
    with pytest.warns(UserWarning, match=f"kept epoch 2, the best by `{monitor}`, when α was 0.4"):
        beside(keeper := checkpoint(tmp_path, monitor), [0.9, best, *[0.9] * 6], monitor)
    assert (max(path.name for path in tmp_path.iterdir()), keeper.best) == ("2.weights.h5", best)


@untraced()
def test_a_rate_that_a_plateau_lowered_goes_back_up_while_alpha_moves():
    reducer = keras.callbacks.ReduceLROnPlateau("val_nll", patience=1, mode="min")
    rates = beside(reducer, [1] * 8, "val_nll")["learning_rate"]
    assert_allclose(rates, [1e-4, 1e-4, 1e-5, 1e-6, 1e-4, 1e-4, 1e-4, 1e-5], rtol=1e-5)


@untraced()
@pytest.mark.parametrize("in_optimizer", [False, True])
def test_another_schedule_of_the_rate_is_left_alone(in_optimizer):
    halving, model = keras.optimizers.schedules.ExponentialDecay(0.1, 1, 0.5), frozen()
    model.compile(keras.optimizers.SGD(halving if in_optimizer else 0.2), model.loss)
    callbacks = [
        lk.callbacks.AlphaSchedule(),
        keras.callbacks.ReduceLROnPlateau("loss", patience=9),
    ]
    if not in_optimizer:
        callbacks.insert(0, keras.callbacks.LearningRateScheduler(lambda _, rate: rate / 2))
    with pytest.warns(UserWarning, match="the learning rate was 2.9% of its highest"):
        rates = model.fit(X, Y, 16, 8, 0, callbacks).history["learning_rate"]
    assert_allclose(np.divide(rates[1:], rates[:-1]), 0.5, rtol=1e-5)
