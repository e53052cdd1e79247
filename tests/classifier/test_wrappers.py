"""The models that we build around a user's model behave as that model does."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import loras_keras as lk
from loras_keras.calibration import calibrate, conformal, report
from tests.helpers import BACKEND, classifier, numpy, predictions, table, tensorflow_only, untraced

LABELS, PROBABILITIES = predictions(600)
LOGITS = np.log(PROBABILITIES).astype("float32")


def with_attached_loss(model, data):
    return lk.attach(model, lk.losses.ConfusionSmoothing(5))


@tensorflow_only
@pytest.mark.parametrize("wrap", [calibrate, conformal, with_attached_loss])
def test_an_export_leaves_augmentation_off(wrap, tmp_path):
    layers = [keras.layers.RandomFlip(), keras.layers.Flatten(), keras.layers.Softmax()]
    x = LOGITS.reshape(-1, 1, 5, 1)
    model = wrap(keras.Sequential([keras.Input((1, 5, 1)), *layers]), (x, LABELS))
    model.export(tmp_path / "export", verbose=False)
    loaded = tf.saved_model.load(tmp_path / "export")
    assert_allclose(loaded.serve(x), model.predict(x, 600, verbose=0), atol=1e-6)


@untraced()
@pytest.mark.parametrize("axis", [-1, 1])
@pytest.mark.parametrize(
    "make", [lk.losses.UniformSmoothing, keras.losses.SparseCategoricalCrossentropy]
)
def test_a_wrapper_keeps_ignore_class_and_axis_through_saving(make, axis, tmp_path):
    x, y = np.moveaxis(LOGITS.reshape(60, 10, 5), -1, axis), LABELS.reshape(60, 10).copy()
    y[:, 6:] = 0  # padding, which the model does not predict
    tagger = keras.Sequential([keras.Input(x.shape[1:]), keras.layers.Identity()])
    tagger.compile("sgd", make(from_logits=True, ignore_class=0, axis=axis))
    calibrate(tagger, (x, y), method="temperature").save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    expected = conformal(model, (x, y), ignore_class=0, axis=axis)(x)
    assert_array_equal(numpy(conformal(model, (x, y))(x)), numpy(expected))
    page = report(model, (x, y), tmp_path).read_text("utf-8")
    assert f"with {np.count_nonzero(y)} predictions" in page


@untraced()
def test_a_mask_of_steps_is_not_taken_for_one_of_classes():
    weights = keras.initializers.Constant(np.r_[np.zeros((1, 5)), LOGITS])
    tagger = keras.Sequential([keras.layers.Embedding(601, 5, weights, mask_zero=True)])
    tokens, y = np.arange(1, 601).reshape(-1, 5) * [1, 1, 1, 0, 0], LABELS.reshape(-1, 5)
    assert numpy(calibrate(tagger, (tokens, y))(tokens))[:, :3].min() > 0


def test_get_layer_reaches_the_inner_model():
    inner, (x, y) = classifier(), table(60)
    (dense,) = inner.layers
    attached = with_attached_loss(inner, None)
    assert attached.get_layer(dense.name) is attached.get_layer(index=0) is dense
    assert conformal(calibrate(attached, (x, y)), (x, y)).get_layer(dense.name) is dense


@pytest.mark.parametrize("method", ["train_step", "test_step", "compute_loss", "fit"])
def test_attach_refuses_a_model_whose_own_method_it_would_drop(method):
    custom = type("Custom", (keras.Model,), {method: lambda *_: None})
    with pytest.raises(ValueError, match=f"Custom has its own `{method}`"):
        with_attached_loss(custom(), None)


@untraced()
def test_compare_refuses_such_a_model_before_it_trains_any_method():
    custom = type("Custom", (Passing,), {"fit": lambda *_, **__: pytest.fail("it trained")})
    if BACKEND == "jax":
        with pytest.raises(ValueError, match="which the method 'robust' cannot use"):
            lk.compare(custom, (LOGITS, LABELS), (LOGITS, LABELS), None, ["none", "robust"])


class Passing(keras.Model):
    def call(self, x):
        return x


@untraced()
def test_a_models_own_way_to_predict_is_used_or_refused():
    class OwnStep(Passing):
        def predict_step(self, data):
            return keras.ops.flip(self(data), -1)

    class OwnPredict(Passing):
        def predict(self, x, **options):
            return super().predict(x, verbose=0)[:, ::-1]

    data = LOGITS[:, ::-1], LABELS
    with pytest.raises(ValueError, match="OwnPredict has its own `predict`"):
        calibrate(OwnPredict(), data)
    if BACKEND == "jax":
        with pytest.raises(ValueError, match="its own `predict_step`"):
            calibrate(OwnStep(), data)
    else:
        found = calibrate(OwnStep(), data).predict(data[0].copy(), 600, verbose=0)
        assert_array_equal(found.argmax(1), LOGITS.argmax(1))


@tensorflow_only
def test_a_subclassed_model_keeps_the_vocabulary_that_it_learned():
    class Reader(keras.Model):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.words = keras.layers.TextVectorization(output_mode="multi_hot")
            self.score = keras.layers.Dense(1, "sigmoid")

        def call(self, texts):
            return self.score(self.words(texts))

    model, texts = Reader(), tf.constant(["yes"] * 8 + ["no"] * 8)
    model.words.adapt(texts)
    model.compile("sgd", "binary_crossentropy")
    model(texts)
    calibrated = calibrate(model, (texts, np.isin(range(16), [0, 1, *range(10, 16)])))
    assert len(np.unique(calibrated(texts))) == 2


@untraced()
def test_a_subclassed_model_keeps_what_neither_its_config_nor_its_weights_hold():
    class Shifting(keras.Model):
        shift = 0.0

        def call(self, x):
            return x + self.shift

    model = Shifting()
    model.shift = np.float32([-9, 0, 0, 0, 0])
    model.compile("sgd", "sparse_categorical_crossentropy")
    x = LOGITS - model.shift
    assert_array_equal(numpy(calibrate(model, (x, LABELS))(x)).argmax(1), LOGITS.argmax(1))


@keras.saving.register_keras_serializable(package="tests")
class BuildsItself(Passing):
    def build(self, shape):
        self.scale = self.add_weight(shape[1:], "ones")


@tensorflow_only
def test_a_loaded_wrapper_of_a_subclassed_model_exports(tmp_path):
    model = calibrate(BuildsItself(), (LOGITS, LABELS), batch_size=600)
    model.save(tmp_path / "model.keras")
    twin = keras.saving.load_model(tmp_path / "model.keras")
    assert twin.count_params() == 5
    twin.export(tmp_path / "export", verbose=False)
    loaded = tf.saved_model.load(tmp_path / "export")
    assert_allclose(loaded.serve(LOGITS), model(LOGITS), atol=1e-6)


def test_a_file_from_a_later_release_is_refused():
    config = calibrate(classifier(), table(60)).get_config()
    with pytest.raises(ValueError, match="format version 9"):
        keras.saving.get_registered_object("loras_keras>Calibrated").from_config(
            config | {"format_version": 9}
        )
