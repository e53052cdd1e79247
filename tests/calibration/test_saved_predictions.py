"""Predictions from any framework, in place of a model; and labels that are wrong."""

import re
import warnings

import keras
import numpy as np
import pandas as pd
import pytest
from keras import ops
from numpy.testing import assert_allclose
from PIL import Image
from scipy.sparse import csr_matrix
from scipy.special import expit, softmax
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score
from sklearn.tree import DecisionTreeClassifier

import loras_keras as lk
from loras_keras.losses.label_noise import Verdicts
from loras_keras.ops.blocks import best_classes
from tests.helpers import numpy, untraced

GENERATOR = np.random.default_rng(0)
LOGITS = GENERATOR.normal(0, 2.5, (3000, 4))  # calibrated
Y = (LOGITS + GENERATOR.gumbel(size=LOGITS.shape)).argmax(1)
OVERCONFIDENT = softmax(2 * LOGITS, axis=1)
ODDS = GENERATOR.normal(-4, 1.5, 3000)
RARE = (GENERATOR.random(3000) < expit(ODDS)).astype(int)


@pytest.fixture(autouse=True)
def eager():
    with untraced():
        yield


def temperature(*arguments, **options):
    calibrated = lk.calibration.calibrate(*arguments, **options)
    return calibrated.get_layer("temperature_scaling").temperature


def test_every_form_of_the_predictions_gives_the_same():
    expected, names = lk.calibration.fit_temperature(2 * LOGITS, Y), np.array([*"dbca"])
    for scores, y in [
        (OVERCONFIDENT, Y),
        (2 * LOGITS, np.eye(4)[Y]),
        (2 * LOGITS, csr_matrix(np.eye(4)[Y])),
        (OVERCONFIDENT.tolist(), Y.tolist()),
        (ops.convert_to_tensor(OVERCONFIDENT), pd.Series(Y)),
        (pd.DataFrame(OVERCONFIDENT, columns=names), names[Y]),
        (pd.Series(list(OVERCONFIDENT)), Y),
        (pd.DataFrame(OVERCONFIDENT).convert_dtypes(), Y),
        (OVERCONFIDENT.reshape(-1, 10, 4), Y.reshape(-1, 10)),
    ]:
        assert temperature(scores, y) == pytest.approx(expected, rel=1e-3)


def test_the_result_takes_such_predictions_and_is_saved(tmp_path):
    lk.calibration.calibrate(expit(2 * ODDS), RARE).save(tmp_path / "one.keras")
    loaded = keras.saving.load_model(tmp_path / "one.keras")
    assert_allclose(numpy(loaded(expit(2 * ODDS))), expit(ODDS), atol=0.05)
    sets = numpy(lk.calibration.conformal(OVERCONFIDENT[:1500], Y[:1500])(OVERCONFIDENT[1500:]))
    assert sets[np.arange(1500), Y[1500:]].mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("ignored", [0, 1])
def test_one_hot_labels_ignore_the_same_rows_as_integers(ignored):
    forms = Y, np.eye(4)[Y]
    options = {"ignore_class": ignored, "method": "temperature"}
    first, second = (temperature(OVERCONFIDENT, y, **options) for y in forms)
    assert second == pytest.approx(first)
    first, second = (lk.find_label_errors(OVERCONFIDENT, y, ignore_class=ignored) for y in forms)
    assert_allclose(second.scores, first.scores)


@pytest.mark.parametrize("fit", [lk.calibration.calibrate, lk.calibration.conformal])
def test_later_predictions_of_another_order_or_kind_are_refused(fit):
    table = pd.DataFrame(OVERCONFIDENT, columns=[*"dbca"])
    model = fit(table, table.columns[Y])
    assert model.predict(table[:2], verbose=0).shape == (2, 4)
    with pytest.raises(ValueError, match="order of the classes that were calibrated"):
        model.predict(table.sort_index(axis=1))
    with pytest.raises(ValueError, match="Expected probabilities"):
        model.predict(LOGITS)
    with pytest.raises(ValueError, match="Expected logits"):
        fit(LOGITS, Y).predict(OVERCONFIDENT)


def test_padding_and_rounding_do_not_change_how_predictions_are_read():
    padded = (
        np.pad(x.reshape(-1, 10), [(0, 0), (0, 2)], constant_values=-100)
        for x in (expit(ODDS), RARE)
    )
    found = temperature(next(padded)[..., None], next(padded), ignore_class=-100)
    assert found == pytest.approx(temperature(expit(ODDS), RARE), rel=1e-3)
    rounded = softmax(np.random.default_rng(0).normal(0, 3, (50, 100)), axis=1).round(2)
    assert lk.find_label_errors(rounded, np.eye(100)[rounded.argmax(1)]).scores.shape == (50,)
    assert not lk.find_label_errors(np.full((50, 2), 0.5), Y[:50] % 2).rows.size


@pytest.mark.filterwarnings("ignore:The model's surest")
def test_the_exact_zeros_of_a_forest_do_not_flatten_everything():
    votes = GENERATOR.multinomial(20, OVERCONFIDENT) / 20
    chances = numpy(lk.calibration.calibrate(votes, Y)(votes))
    assert lk.calibration.expected_calibration_error(chances.max(1), chances.argmax(1) == Y) < 0.05


@pytest.mark.parametrize(
    ("scores", "y", "message"),
    [
        (Y, Y, "look like predicted classes"),
        (OVERCONFIDENT, Y[1:], "each of the 3,000 predictions"),
        (100 * OVERCONFIDENT, Y, "percentages"),
        ([[[0.5, 0.5]], [[0.5, 0.5]] * 2], [0, 0], "unequal length"),
        (pd.DataFrame(OVERCONFIDENT, columns=[2, 0, 1, 3]), Y, "order of the class ids"),
        (
            pd.DataFrame(OVERCONFIDENT, columns=[*"dbca"]),
            pd.get_dummies(np.array([*"dbca"])[Y]),
            "order of the labels",
        ),
        (pd.DataFrame(OVERCONFIDENT).sort_values(0), pd.Series(Y), "one index"),
        (object(), Y, "a `keras.Model`, or an array"),
        (pd.Series(ODDS, range(1, 3001)), pd.Series(RARE, range(3000, 0, -1)), "one index"),
        (np.roll(OVERCONFIDENT, 1, axis=1), Y, "worse than a guess"),
        (-ODDS, RARE, "worse than a guess"),
    ],
)
def test_mistakes_are_named(scores, y, message):
    with pytest.raises(ValueError, match=message):
        lk.calibration.calibrate(scores, y)


@pytest.mark.filterwarnings("ignore:Calibrating as if")
def test_wrong_labels_are_seen_through_and_clean_ones_are_left_alone():
    given = np.where(GENERATOR.random(3000) < 0.3, (Y + 1) % 4, Y)
    loss = having_seen(LOGITS, given)
    model = keras.Sequential(
        [keras.Input((4,)), keras.layers.Rescaling(2.0), keras.layers.Softmax()]
    )
    model.compile(loss=loss)
    with pytest.warns(UserWarning, match="as if [34].% of the validation labels were wrong"):
        found = temperature(model, (LOGITS, given), batch_size=3000)
    assert temperature(OVERCONFIDENT, given, noise=loss) == pytest.approx(found, rel=1e-2)
    as_right = temperature(model, (LOGITS, given), batch_size=3000, noise=False)
    confidences = (softmax(2 * LOGITS / t, axis=1).max(1) for t in (found, as_right))
    errors = [
        lk.calibration.expected_calibration_error(c, LOGITS.argmax(1) == Y) for c in confidences
    ]
    assert errors[0] < 0.08 < 0.15 < errors[1]
    with pytest.warns(UserWarning, match="taken as right, since these rows do not clearly show"):
        assert temperature(OVERCONFIDENT, Y, noise=loss) == temperature(OVERCONFIDENT, Y)
    few = [temperature(OVERCONFIDENT[i::15], given[i::15], noise=loss) for i in range(5)]
    assert max(few) < 0.8 * as_right
    untrained = lk.losses.RobustSmoothing(4)  # whose noise is even
    assert temperature(OVERCONFIDENT, given, noise=untrained) < as_right


@pytest.mark.filterwarnings("ignore:Calibrating as if")
def test_wrong_labels_are_seen_after_loading_weights(tmp_path):
    given = np.where(np.arange(3000) % 3, Y, np.roll(Y, 1))
    rows, models = (LOGITS, given), []
    for size in 4, None:
        models.append(keras.Sequential([keras.Input((4,)), keras.layers.Softmax()]))
        models[-1].compile(loss=lk.losses.RobustSmoothing(size))
    models[0].save_weights(tmp_path / "m.weights.h5")
    models[1].load_weights(tmp_path / "m.weights.h5")
    again = lk.calibration.calibrate(models[0], rows, batch_size=3000)
    for model in models[1], again:
        assert temperature(model, rows, batch_size=3000) == pytest.approx(1, abs=0.15)


def test_labels_that_look_wrong_are_asked_about_whatever_the_compiled_loss():
    given = np.where(np.arange(3000) % 3, Y, np.roll(Y, 1))
    model = keras.Sequential([keras.Input((4,)), keras.layers.Softmax()])
    for source, data in (LOGITS, given), (0.1 * LOGITS, given), (model, (LOGITS, given)):
        with pytest.raises(ValueError, match=r"If about 2.% of those are wrong"):
            temperature(source, data, batch_size=3000)
    as_right = temperature(LOGITS, given, noise=False)
    assert as_right > 1.5
    model.compile(loss="sparse_categorical_crossentropy")
    with pytest.raises(ValueError, match=r"If about 2.% of those are wrong"):
        temperature(model, (LOGITS, given), batch_size=3000)
    found = temperature(model, (LOGITS, given), batch_size=3000, noise=False)
    assert found == pytest.approx(as_right, 1e-3)
    with pytest.warns(UserWarning, match=r"If about .% of those are wrong"):
        temperature(LOGITS, np.where(np.arange(3000) % 11, Y, np.roll(Y, 1)))
    with warnings.catch_warnings(action="error"):
        temperature(OVERCONFIDENT, Y)
        temperature(0.1 * LOGITS, Y)


@pytest.mark.filterwarnings("ignore:The model's surest")
@pytest.mark.parametrize("depth", [5, 6, None])
def test_the_mistakes_of_a_tree_are_not_taken_for_wrong_labels(depth):
    x, y = load_digits(return_X_y=True)
    tree = DecisionTreeClassifier(max_depth=depth, random_state=0).fit(x[:300], y[:300])
    chances, y = tree.predict_proba(x[300:]), y[300:]
    fixed = lk.calibration.calibrate(chances, y).predict(chances, batch_size=3000, verbose=0)
    assert fixed.max(1).mean() == pytest.approx(np.mean(fixed.argmax(1) == y), abs=0.05)


def test_wrong_labels_are_asked_about_behind_a_forest_whose_sure_answers_repeat():
    x, y = load_digits(return_X_y=True)
    chances = RandomForestClassifier(10, random_state=0).fit(x[::2], y[::2]).predict_proba(x[1::2])
    given = np.where(np.arange(len(chances)) % 4, y[1::2], np.roll(y[1::2], 100))
    with pytest.raises(ValueError, match="surest answers often differ"):
        lk.calibration.calibrate(chances, given)


@pytest.mark.filterwarnings("ignore:Calibrating as if", "ignore:The validation labels are taken")
def test_one_new_loss_serves_outputs_of_any_size():
    inputs, loss = keras.Input((4,)), lk.losses.RobustSmoothing()
    model = keras.Model(inputs, [keras.layers.Softmax()(z) for z in (inputs[:, :3], inputs)])
    of_three = (LOGITS[:, :3] + np.random.default_rng(1).gumbel(size=(3000, 3))).argmax(1)
    rows = LOGITS, [of_three, np.where(np.arange(3000) % 3, Y, np.roll(Y, 1))]
    with pytest.raises(ValueError, match="This is about output 1"):
        lk.calibration.calibrate(model, rows, batch_size=3000)
    calibrated = lk.calibration.calibrate(model, rows, noise=loss, batch_size=3000)
    for name in "temperature_scaling_0", "temperature_scaling_1":
        assert calibrated.get_layer(name).temperature == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("goal", ["recall", "precision"])
def test_a_decision_keeps_its_promise_on_new_rows(goal):
    generator, kept, values = np.random.default_rng(1), [], []
    scores = generator.normal(-1, 2, 200_000)
    y = generator.random(len(scores)) < expit(scores)
    for rows in np.arange(60_000).reshape(100, -1):
        found = lk.calibration.decision_threshold(scores[rows], y[rows], **{goal: 0.7})
        said = scores >= found
        values.append(said[y].mean() if goal == "recall" else y[said].mean())
        low, high = getattr(found, f"{goal}_interval")
        kept.append(low <= values[-1] <= high)
    assert np.mean(np.array(values) >= 0.7) >= 0.85
    assert np.mean(values) < 0.82
    assert np.mean(kept) >= 0.8


def test_costs_give_bayes_threshold_however_the_model_is_calibrated():
    found = lk.calibration.decision_threshold(expit(3 * ODDS), RARE, costs=(1, 9))
    assert expit(np.log(found / (1 - found)) / 3) == pytest.approx(0.1, abs=0.04)
    said = expit(3 * ODDS) >= found
    assert found.cost == pytest.approx(np.mean(said * (1 - RARE) + 9 * ~said * RARE))
    assert found.cost_interval[0] < found.cost < found.cost_interval[1]
    assert re.search(r"recall +[\d.]+% \(90% interval", str(found))
    assert float(f"{found}") == found


@pytest.mark.parametrize(
    ("scores", "y", "goal", "message"),
    [
        (ODDS, RARE, {}, "one of `recall`"),
        (ODDS, RARE, {"precision": 0.95}, r"They can show \d+%, accepting"),
        (ODDS[:100], RARE[:100], {"recall": 0.95}, "takes 45. They can show"),
        (ODDS, RARE, {"costs": (1, 0)}, "two above 0"),
        (OVERCONFIDENT, Y, {"recall": 0.5}, "for class k of several"),
        (ODDS, np.array(["ok", "fraud"])[RARE], {"recall": 0.5}, "both 0 and 1"),
        (np.c_[expit(ODDS), expit(-ODDS)], RARE, {"recall": 0.5}, "worse than a guess"),
    ],
)
def test_a_decision_that_cannot_be_made_says_why(scores, y, goal, message):
    with pytest.raises(ValueError, match=message):
        lk.calibration.decision_threshold(scores, y, **goal)


def test_a_missing_precision_threshold_says_what_the_rows_show():
    with pytest.warns(UserWarning, match="They can show"):
        assert lk.calibration.precision_threshold(expit(ODDS), RARE) == np.inf


def test_an_unbalanced_report_leads_with_the_rare_class(tmp_path):
    texts, chances = [f"<i>text {n}" for n in range(3000)], np.c_[expit(-ODDS), expit(ODDS)]
    options = {"title": "<b>Fraud", "examples": texts, "names": ["ok", "fraud"]}
    page = lk.calibration.report(chances, RARE, tmp_path, **options).read_text("utf-8")
    titles, values = zip(*re.findall(r'"row">(.*?)</th><td>([\d.]+)%', page)[:3], strict=True)
    assert titles == ("Precision", "Recall", "Average precision")
    assert float(values[2]) == pytest.approx(100 * average_precision_score(RARE, ODDS), abs=0.06)
    assert "no more accurate" not in page
    assert all(part in page for part in ("<h1>&lt;b&gt;Fraud", "Wanted recall", "Conformal sets"))
    row = re.search(r'class="mistakes".*?<tr><td>(\d+)</td>.*?&gt;text (\d+)', page, re.S)
    assert row[1] == row[2]


def test_the_suspects_page_shows_pictures_and_opens_no_file_that_a_text_names(tmp_path):
    found = lk.find_label_errors(OVERCONFIDENT[:60], np.r_[(Y[:20] + 1) % 4, Y[20:60]])
    Image.new("RGB", (300, 200)).save(picture := tmp_path / "one.png")
    for examples, has_pictures in [
        (GENERATOR.random((60, 8, 8)), True),
        (GENERATOR.normal(size=(60, 3, 8, 8)), True),
        ([str(picture)] * 60, True),
        ([str(picture)] * 59 + ["hello"], False),
        (pd.DataFrame({"age": range(60)}), False),
    ]:
        page = found.report(tmp_path / "page", examples=examples).read_text("utf-8")
        assert page.count("data:image/jpeg") == has_pictures * len(found.rows)
    assert f"age: {found.rows[0]}<" in page
    with pytest.raises(ValueError, match="60 `examples`"):
        found.report(tmp_path / "page", examples=["a"])


@pytest.mark.filterwarnings("ignore:Calibrating as if")
def test_a_random_outcome_of_two_classes_is_not_taken_for_wrong_labels():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(4000, 1))
    rows = x, generator.random(4000) < 0.15 + 0.7 * expit(8 * x[:, 0])
    model = keras.Sequential([keras.Input((1,)), keras.layers.Activation("sigmoid")])
    model.compile(loss=(loss := lk.losses.RobustSmoothing(2)))
    verdicts = np.int32(rows[1]), np.int32(x[:, 0] > 0), np.float32(abs(x[:, 0]))
    loss._state.observe(Verdicts(*map(ops.convert_to_tensor, verdicts)), ops.ones(4000, "bool"))
    with pytest.raises(ValueError, match="partly random"):
        temperature(model, rows, batch_size=4000)
    as_wrong, as_right = (temperature(model, rows, batch_size=4000, noise=n) for n in (loss, False))
    assert as_wrong < as_right / 2


def having_seen(logits, labels):
    """Returns a loss in the state that training on these rows leaves."""
    loss = lk.losses.RobustSmoothing(logits.shape[1])
    best = best_classes(ops.convert_to_tensor(logits, "float32"))
    verdicts = Verdicts(ops.convert_to_tensor(labels, "int32"), *best)
    loss._state.observe(verdicts, ops.ones(len(labels), "bool"))
    return loss


@pytest.mark.filterwarnings("ignore:Calibrating as if", "ignore:The validation labels are taken")
@pytest.mark.parametrize("seed", range(4))
def test_few_rows_of_two_classes_are_not_taken_as_right_after_wrong_training_labels(seed):
    generator = np.random.default_rng(seed)
    odds = generator.choice([-1, 1], 3000) * generator.normal(6, 3.5, 3000)
    logits, y = np.c_[np.zeros(3000), odds], (generator.random(3000) < expit(odds)).astype(int)
    given = np.where(generator.random(3000) < 0.28, 1 - y, y)
    model = keras.Sequential([keras.Input((2,)), keras.layers.Softmax()])
    model.compile(loss=(loss := having_seen(logits[300:], given[300:])))
    with pytest.raises(ValueError, match="partly random"):
        temperature(model, (logits[:300], given[:300]), batch_size=300)
    for labels, noise in (given, loss), (y, True):
        rows = logits[:300], labels[:300]
        calibrated = lk.calibration.calibrate(model, rows, noise=noise, batch_size=300)
        chances = numpy(calibrated(logits))
        assert chances.max(1).mean() == pytest.approx(np.mean(chances.argmax(1) == y), abs=0.1)


@pytest.mark.filterwarnings("ignore:Calibrating as if")
def test_the_confusions_of_a_model_with_clean_training_labels_are_not_taken_for_noise():
    given = np.where(np.arange(3000) % 10, Y, np.roll(Y, 1))
    best = LOGITS.argmax(1)
    trained = having_seen(LOGITS, np.where(np.arange(3000) % 15, best, (best + 1) % 4))
    given = np.where(np.arange(3000) % 9, given, (Y + 1) % 4)
    assert 0 < trained.wrong_share < 0.1
    found, even = (
        temperature(LOGITS, given, noise=loss) for loss in (trained, lk.losses.RobustSmoothing())
    )
    assert found == pytest.approx(even, rel=0.01)
