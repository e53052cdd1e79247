import io

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import loras_keras as lk
from loras_keras.comparison.user_model import Restartable
from tests.helpers import tensorflow_only, untraced

RIGHT = np.arange(60) % 3
X = (np.eye(3)[RIGHT] + np.random.default_rng(0).normal(0, 0.1, (60, 3))).astype("float32")
WRONG = [7, 20, 33]
Y = np.where(np.isin(range(60), WRONG), (RIGHT + 1) % 3, RIGHT)
NAMES = np.array(["cat", "dog", "émeu"])


def build(outputs=3, activation="softmax"):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(outputs, activation)])
    model.compile(keras.optimizers.Adam(0.3))
    return model


def find(data, build_model=build, **options):
    options = {"epochs": 8, "batch_size": 20, "verbose": False, **options}
    return lk.find_label_errors(build_model, data, **options)


def test_finds_the_wrong_labels_of_a_table():
    found = find((pd.DataFrame(X), pd.Series(NAMES[Y])))
    assert sorted(found.rows) == WRONG
    assert_array_equal(found.suggested, NAMES[RIGHT])
    assert_array_equal(found.rows, np.argsort(-found.scores)[:3])


@pytest.mark.slow
@pytest.mark.parametrize("activation", ["sigmoid", None])
def test_one_output(activation):
    found = find((X, Y == 2), lambda: build(1, activation))
    assert sorted(found.rows) == [7, 20]


@pytest.mark.slow
def test_every_form_of_the_rows_gives_the_same():
    expected = find((X, Y), epochs=2).scores
    for data in (X, np.eye(3)[Y]), tf.data.Dataset.from_tensor_slices((X, NAMES[Y])).batch(16):
        assert_allclose(find(data, epochs=2).scores, expected, atol=1e-6)


@pytest.mark.slow
@untraced()
def test_a_restart_forgets_the_run_before():
    trainings, weights = Restartable(build, lk.losses.RobustSmoothing(3)), []
    for seed in 0, 1, 0:
        (model := trainings.start(seed)).fit(X, Y, 30, shuffle=False, verbose=0)
        weights.append(np.concatenate([w.ravel() for w in model.get_weights()]))
    assert_array_equal(weights[0], weights[2])
    assert not np.allclose(weights[0], weights[1])


def test_the_result_prints_plots_and_becomes_a_frame():
    chances = np.linspace(0.02, 0.98, 25)
    probabilities, ids = np.c_[chances, 1 - chances], np.zeros(25, int)
    found = lk.LabelErrors(probabilities[::-1], ids, np.arange(2), ["$a^$", "b"])
    text = str(found)
    assert "of 25 labels" in text.splitlines()[0]
    assert text.splitlines()[3].split() == ["24", "0.980", "$a^$", "b", "98%"]
    frame = found.to_frame()
    assert_array_equal(frame.index[frame.flagged], found.rows)
    assert frame.score.is_monotonic_decreasing
    axes = found.plot(Figure().subplots(1, 2))
    assert axes[1].get_yticklabels()[0].get_text() == "$a^$ → b"
    axes[0].figure.savefig(io.BytesIO())
    clean = lk.LabelErrors(np.eye(2), np.arange(2), np.arange(2))
    assert str(clean) == "0 of 2 labels (0.0%) look wrong."
    clean.plot(Figure().subplots(1, 2))


@untraced()
@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (X, {}, r"a tuple `\(x, y\)`"),
        ((X, Y[1:]), {}, "equally many rows"),
        ((X, Y + 1), {}, "Received: 3 in row 2"),
        ((X, NAMES[Y % 2]), {}, "model's 3 classes"),
        ((X, Y), {"names": ["a"]}, "3 names"),
        ((X, Y), {"folds": 0}, "`folds`"),
        ((X * np.nan, Y), {"epochs": 1}, "NaN"),
        ((X, Y), {"build_model": lambda: build(3, "sigmoid")}, "multi-label"),
    ],
)
def test_mistakes_are_named(data, options, message):
    with pytest.raises(ValueError, match=message):
        find(data, **options)


def test_a_shuffled_data_set_is_refused():
    with pytest.raises(ValueError, match="same order"):
        find(tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(60).batch(20))


def flagged_positives(x, y, **options):
    def build_model():
        layers = [keras.layers.Dense(64, "relu") for _ in range(2)]
        model = keras.Sequential([keras.Input((5,)), *layers, keras.layers.Dense(1, "sigmoid")])
        model.compile("adam", steps_per_execution=16)
        return model

    return y[lk.find_label_errors(build_model, (x, y), verbose=False, **options).rows].sum()


@tensorflow_only
def test_a_rare_class_is_not_erased():
    """The best rule for equally common classes misses 23% of it, and for these shares 77%."""
    y = (np.arange(1000) < 60).astype(int)
    x = np.random.default_rng(0).normal(size=(1000, 5)) + np.outer(y, [1.5, 0, 0, 0, 0])
    assert flagged_positives(x, y, folds=1, epochs=10) <= 0.3 * 60


@tensorflow_only
def test_no_more_of_the_rare_phonemes_are_flagged_than_by_cleanlab(data_dir):
    generator = np.random.default_rng(0)
    rows = generator.permutation(np.loadtxt(data_dir / "phoneme_elena/phoneme.csv", delimiter=","))
    rows = generator.permutation(np.r_[rows[rows[:, 5] == 0][:2444], rows[rows[:, 5] == 1][:156]])
    assert flagged_positives(rows[:, :5], rows[:, 5].astype(int)) <= 45


@pytest.mark.parametrize("kind", ["tokens", "sigmoids"])
def test_a_model_with_several_labels_a_row(kind):
    def build_model():
        if kind == "sigmoids":
            return build(3, "sigmoid")
        layers = keras.layers.Embedding(4, 8, mask_zero=True), keras.layers.Dense(3, "softmax")
        model = keras.Sequential([keras.Input((5,), dtype="int32"), *layers])
        model.compile(keras.optimizers.Adam(0.1))
        return model

    x = np.random.default_rng(0).integers(1, 4, (60, 5)) * (np.arange(5) < 4)
    x, right = (
        (x, np.maximum(x - 1, 0)) if kind == "tokens" else (X, 1 - np.eye(3, dtype=int)[RIGHT])
    )
    y = right.copy()
    y[7, 1] = not y[7, 1]
    found = find((x, y), build_model, folds=2)
    assert_array_equal(found.suggested, right)
    assert np.isnan(found.scores).sum() == (60 if kind == "tokens" else 0)
