import io
import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from matplotlib.figure import Figure
from scipy import stats

import loras_keras as lk
from loras_keras.classifier.predictions import Predictions
from loras_keras.comparison.result import SCORES, Comparison
from loras_keras.comparison.scores import halves, score
from tests import reference
from tests.helpers import predictions, untraced

LABELS, PROBABILITIES = predictions(300)
X = np.log(PROBABILITIES).astype("float32") + 4
TRAIN, VALIDATION, TEST = ((X[i : i + 100], LABELS[i : i + 100]) for i in (0, 100, 200))


def build(activation=None):
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(5, activation)])
    model.compile(keras.optimizers.SGD(0.2))
    return model


def compare(methods, build_model=build, train=TRAIN, validation=VALIDATION, test=TEST, **options):
    options = {"seeds": 1, "epochs": 2, "batch_size": 25, "verbose": False, **options}
    return lk.compare(build_model, train, validation, test, methods, **options)


def scores_of(run):
    return [run[key] for key in SCORES]


def test_a_run_is_what_a_user_would_get_by_hand(capsys):
    (run,) = compare(["uniform_annealed"], seeds=[7], verbose=True).runs
    assert "[1/1] uniform_annealed, α 0.1, seed 7" in capsys.readouterr().err

    keras.utils.set_random_seed(7)
    inner, loss = build(), lk.losses.UniformSmoothing(from_logits=True)
    model = lk.attach(inner, loss)
    model.compile(keras.optimizers.SGD(0.2), loss)
    keras.utils.set_random_seed(7)
    model.fit(*TRAIN, 25, 2, verbose=0, callbacks=[lk.callbacks.AlphaSchedule()])
    temperature = lk.calibration.fit_temperature(inner.predict(VALIDATION[0]), VALIDATION[1])
    logits, labels = inner.predict(TEST[0]).astype(float), TEST[1]
    expected = [np.mean(correct := logits.argmax(1) == labels)]
    for z in (logits, logits / temperature):
        confidences = np.array([max(reference.softmax(row)) for row in z])
        expected += [reference.uniform(labels, z, 0).mean()]
        expected += [reference.ece(confidences, correct, np.ones(100))]
    assert scores_of(run) == pytest.approx(expected, abs=1e-5)


@untraced()
def test_methods_share_their_start_and_their_batches():
    """With α = 0 they are all the same loss."""
    methods = {
        "keras": keras.losses.SparseCategoricalCrossentropy(),
        "own": (lk.losses.LoRAS(5, rank=2), lk.callbacks.AlphaSchedule(0)),
        **{name: name for name in ("none", "confusion", "prior", "max_suppression")},
    }
    first, *others = compare(methods, lambda: build("softmax"), alphas=[0]).runs
    for run in others:
        assert scores_of(run) == pytest.approx(scores_of(first), abs=1e-4), run["method"]
    assert methods["own"][0].alpha == 0.1


@untraced()
def test_alpha_is_chosen_on_validation_rows_and_the_log_resumes(tmp_path):
    options = {"alphas": [0.0, 0.9], "log": tmp_path / "log.jsonl"}
    result = compare(["uniform"], **options)
    (run,), (trial,) = result.runs, result.trials
    assert (run["val_accuracy"], -run["val_nll"]) > (trial["val_accuracy"], -trial["val_nll"])

    built = []
    more = compare(["uniform"], lambda: built.append(1) or build(), seeds=2, **options)
    assert more.runs[0] == run
    assert (more.runs[1]["alpha"], len(built)) == (run["alpha"], 2)  # one to check, one to train
    with pytest.raises(ValueError, match="other epochs and data"):
        compare(["uniform"], train=TEST, epochs=3, **options)
    text = options["log"].read_text()
    last = json.loads(text.splitlines()[-1])
    for line in "{", *(json.dumps(last | {"accuracy": value}) for value in ("n/a", None, True)):
        options["log"].write_text(text + line)
        with pytest.raises(ValueError, match=r"log.jsonl:5: not a line"):
            compare(["uniform"], **options)


@untraced()
def test_the_log_knows_a_start_for_l_and_the_batches_of_a_data_set(tmp_path):
    rows, log = tf.data.Dataset.from_tensor_slices(TRAIN), tmp_path / "log"
    for scale in (1, 5):
        loss = lk.losses.LoRAS(5, initial_embeddings=scale * np.eye(5), from_logits=True)
        compare([loss], train=rows.batch(50), log=log)
    assert len(log.read_text().splitlines()) == 3
    with pytest.raises(ValueError, match="other data"):
        compare([loss], train=rows.batch(25), log=log)


def test_data_sets_and_no_test_rows():
    train, validation = (tf.data.Dataset.from_tensor_slices(d).batch(25) for d in (TRAIN, TEST))
    result = compare(["none"], train=train, validation=validation, test=None)
    assert result.runs[0]["accuracy"] == result.runs[0]["val_accuracy"]
    assert "the other half" in str(result)


def test_no_row_is_scored_with_a_temperature_that_it_helped_to_fit():
    rows = Predictions(np.log(PROBABILITIES), LABELS, np.arange(300) // 10)
    first, second = halves(rows)
    assert not set(first.examples) & set(second.examples)
    losses = [
        reference.uniform(a.labels, a.logits / lk.calibration.fit_temperature(*b[:2]), 0)
        for a, b in ((first, second), (second, first))
    ]
    assert score(rows, None)["nll_scaled"] == pytest.approx(np.mean(losses))
    assert score(rows, None)["nll_scaled"] > score(rows, rows)["nll_scaled"]


def made_up(rows=10**9, **accuracies):
    runs = [
        {"method": name, "alpha": 0.1, "rows": rows, **dict.fromkeys(SCORES, value)}
        for name, values in accuracies.items()
        for value in values
    ]
    return Comparison(runs, [], has_test=True)


def test_differences_are_judged_by_a_paired_t_interval():
    base, sure, unsure = [0.5, 0.6, 0.7], [0.52, 0.621, 0.722], [0.55, 0.58, 0.73]
    result = made_up(base=base, sure=sure, unsure=unsure)
    gap, noise = result.difference("unsure", "base")
    interval = stats.ttest_rel(unsure, base).confidence_interval()
    assert (gap - noise, gap + noise) == pytest.approx(tuple(interval))
    text = str(result)
    assert "sure: +2.10 ± 0.25 points, better" in text
    assert "unsure: +2.00 ± 8.96 points, within the noise" in text
    assert "62.10 ± 10.10 *" in text
    assert "62.00 ± 9.64 ~" in text
    assert "within the noise\n" in str(made_up(100, a=[0.9] * 3, b=[0.91] * 3)) + "\n"
    assert "no difference can be told" in str(made_up(a=[0.5], b=[0.9]))


def test_the_plot():
    axes = made_up(**{"$a^$": [0.5, 0.7], "b": [0.8, 0.9]}).plot(Figure().subplots(1, 3))
    assert axes[0].lines[-1].get_xdata() == pytest.approx([60, 85])
    axes[0].figure.savefig(io.BytesIO())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["lorass"]}, "one of none, uniform"),
        ({"methods": ["none_annealed"]}, "one of none, uniform"),
        ({"methods": ["none", "none"]}, "distinct names"),
        ({"methods": ["none", keras.losses.SparseCategoricalCrossentropy()]}, "from_logits=True"),
        ({"methods": [lk.losses.MaxSuppression(from_logits=True)], "ignore_class": 0}, "ignore_"),
        ({"build_model": lambda: build("sigmoid")}, "multi-label model"),
        ({"test": ["none", "uniform"]}, "Expected `test` to be"),
        ({"seeds": 0}, "`seeds`"),
        ({"alphas": [2]}, "`alphas`"),
        ({"validation": (X, LABELS + 1)}, r"in \[0, 5\)"),
        ({"train": iter([TRAIN])}, "readable many times"),
        ({"build_model": lambda: None}, "return a Keras model"),
    ],
)
@untraced()
def test_mistakes_are_named_before_any_training(options, message, monkeypatch):
    monkeypatch.setattr(keras.Model, "fit", None)
    with pytest.raises(ValueError, match=message):
        compare(**{"methods": ["none"], **options})


@untraced()
def test_one_model_for_all_runs_is_refused():
    model = build()
    with pytest.raises(ValueError, match="a function that returns a new model"):
        compare(["none"], model)
    with pytest.raises(ValueError, match="make new layers"):
        compare(["none"], lambda: model)


@untraced()
def test_structural_runs_on_arrays_and_data_sets():
    """With β = 0 it is uniform smoothing over the wrong classes."""
    methods = {
        "others": lk.losses.UniformSmoothing(spread="others", from_logits=True),
        "flat": lk.structural.StructuralSmoother(2, beta=0),
        "named": "structural",
    }
    for train in (TRAIN, tf.data.Dataset.from_tensor_slices(TRAIN).batch(25)):
        others, flat, named = compare(methods, train=train, alphas=[0.3]).runs
        assert scores_of(flat) == pytest.approx(scores_of(others), abs=1e-5)
        assert named["nll"] != pytest.approx(others["nll"], abs=1e-5)


@untraced()
def test_structural_mistakes_show_first_and_the_log_knows_the_embedder(tmp_path):
    log = tmp_path / "log"
    with pytest.raises(ValueError, match=r"below 0\.8, for 5 classes"):
        compare(["none", "structural"], alphas=[0.9], log=log)
    assert len(log.read_text().splitlines()) == 1
    for width in (1, 2):
        embedder = keras.Sequential([keras.Input((5,)), keras.layers.Dense(width)], name="same")
        compare([lk.structural.StructuralSmoother(2, embedder=embedder)], log=log)
    assert len(log.read_text().splitlines()) == 3
