"""Binary models, the arguments for `fit`, the score, the baseline and the best model."""

import pickle

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.metrics import f1_score

import loras_keras as lk
from tests.helpers import numpy, untraced

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(400, 2)).astype("float32")
Y = (X[:, 0] + GENERATOR.normal(size=400) > 1.2).astype(int)
TRAIN, VALIDATION = (X[:200], Y[:200]), (X[200:], Y[200:])


def build(activation="sigmoid", rate=1.0):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, activation)])
    model.compile(keras.optimizers.SGD(rate))
    return model


@untraced()
def compare(methods, build_model=build, train=TRAIN, validation=VALIDATION, **options):
    options = {"seeds": 1, "epochs": 3, "batch_size": 200, "verbose": False, **options}
    return lk.compare(build_model, train, validation, None, methods, **options)


def predicted(model):
    return numpy(model(VALIDATION[0]))[:, 0] > 0.5


def test_the_score_chooses_the_best_model_which_a_log_can_train_again(tmp_path):
    options = {"score": "macro_f1", "fit": {"class_weight": "balanced"}, "seeds": 2}
    result = compare(["none", "uniform"], log=tmp_path / "log", **options)
    f1 = f1_score(VALIDATION[1], predicted(result.best_model), average="macro")
    assert result.best_run["macro_f1"] == pytest.approx(f1)
    assert result.baseline["accuracy"] == 1 - VALIDATION[1].mean()
    assert "Macro F1 against none" in str(result)
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
    again = compare(["none", "uniform"], log=tmp_path / "log", **options)
    assert (predicted(again.best_model) == predicted(result.best_model)).all()
    with pytest.raises(ValueError, match="other fit"):
        compare(["none"], log=tmp_path / "log")


@pytest.mark.slow
def test_class_weights_are_read_by_label():
    weights = pd.Series({1: 4.0, 0: 1.0})
    found = compare(["none"], fit={"class_weight": weights}).best_model
    keras.utils.set_random_seed(0)
    expected = build()
    expected.compile(keras.optimizers.SGD(1.0), "binary_crossentropy")
    with untraced():
        expected.fit(*TRAIN, 200, 3, 0, class_weight={0: 1.0, 1: 4.0})
    assert found.get_weights()[0] == pytest.approx(expected.get_weights()[0], abs=1e-5)


@pytest.mark.filterwarnings("ignore:The temperature stopped")
def test_no_star_below_the_baseline():
    text = str(compare(["none"], lambda: build(rate=0.0), epochs=1))
    assert "No method beats" in text
    assert "*" not in text.splitlines()[1]


@pytest.mark.parametrize(
    ("method", "activation"), [("uniform", None), ("robust", "sigmoid"), ("structural", "sigmoid")]
)
def test_callbacks_watch_the_scores_of_the_table(method, activation):
    seen = []
    note = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: seen.append(dict(logs)))
    (run,) = compare([method], lambda: build(activation), fit={"callbacks": [note]}).runs
    for key in "val_accuracy", "val_nll":
        assert seen[-1][key] == pytest.approx(run[key], abs=1e-5)


@pytest.mark.slow
def test_a_plateau_and_class_weights_on_data_sets():
    train, validation = (
        tf.data.Dataset.from_tensor_slices(rows).batch(100) for rows in (TRAIN, VALIDATION)
    )
    schedule = lk.callbacks.AlphaSchedule(patience=1)
    methods = {name: (name, schedule) for name in ("uniform", "structural")}
    options = {"fit": {"class_weight": "balanced"}, "epochs": 4}
    for run in compare(methods, build, train, validation, **options).runs:
        assert run["balanced_accuracy"] > 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "f1"}, "macro_f1"),
        ({"fit": {"epochs": 3}}, "arguments of `compare`"),
        ({"fit": {"callbacks": [lk.callbacks.AlphaSchedule()]}}, "in `methods`"),
        ({"fit": {"class_weight": {2: 1.0}}}, r"classes in \[0, 2\)"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        compare(["none"], **options)
