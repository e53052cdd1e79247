"""`lk.losses.get`, and the losses that read their number of classes from the model."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import loras_keras as lk
from tests.helpers import BACKEND, classifier, numpy, table, tensorflow_only, untraced

X, Y = table()
OPTIONS = {"rank": 2, "seed": 0, "from_logits": True}
each_learning_method = pytest.mark.parametrize("name", ["loras", "confusion"])


def test_a_name_gives_a_new_loss_with_the_arguments():
    loss = lk.losses.get(" LoRAS", 7, alpha=0.3, rank=2)
    assert (type(loss), loss.alpha, loss.label_embeddings.shape) == (lk.losses.LoRAS, 0.3, (7, 2))
    assert lk.losses.get("uniform", 7) is not lk.losses.get("uniform", 7)
    assert lk.losses.get("none").alpha == 0


def test_a_loss_is_returned_and_a_config_is_loaded():
    for loss in (lk.losses.MaxSuppression(0.3), keras.losses.Huber(2.0)):
        assert lk.losses.get(loss) is loss
        twin = lk.losses.get(keras.losses.serialize(loss))
        assert (type(twin), twin.get_config()) == (type(loss), loss.get_config())


def test_mistakes_are_named():
    for identifier, arguments, message in [
        ("lorass", {}, "one of none, uniform, loras.*'lorass'"),
        ("prior", {}, r"needs `prior`.*np\.bincount"),
        ("structural", {}, "needs `alphas`.*StructuralSmoother"),
        (lk.losses.MaxSuppression(), {"alpha": 0.2}, r"a name, since \['alpha'\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            lk.losses.get(identifier, **arguments)
    with pytest.raises(TypeError, match="unexpected keyword argument 'alpha'"):
        lk.losses.get("none", alpha=0.1)


def trained(loss, attach, **options):
    model = lk.attach(classifier(), loss) if attach else classifier()
    model.compile("sgd", loss, **options)
    model.fit(X, Y, epochs=2, shuffle=False, verbose=0)
    return model


@pytest.mark.parametrize(("name", "attach"), [("loras", False), ("confusion", True)])
def test_a_loss_without_num_classes_trains_like_one_with_it(name, attach, tmp_path):
    """Only TensorFlow lets L learn without `attach`."""
    options = {**OPTIONS, "trainable": attach or BACKEND == "tensorflow"}
    with untraced(unless=not attach):
        lazy, told = (trained(lk.losses.get(name, k, **options), attach) for k in (None, 5))
    assert lazy.loss.get_config()["num_classes"] == 5
    assert_array_equal(lazy.loss.label_embeddings.numpy(), told.loss.label_embeddings.numpy())
    assert_array_equal(lazy.get_weights()[0], told.get_weights()[0])
    lazy.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras").loss
    assert_array_equal(loaded.label_embeddings.numpy(), told.loss.label_embeddings.numpy())


@tensorflow_only
@pytest.mark.parametrize("way", ["xla", "mirrored"])
def test_l_is_made_in_a_compiled_or_distributed_step(strategy, way):
    expected = trained(lk.losses.get("confusion", 5, **OPTIONS), False, run_eagerly=True).loss
    loss = lk.losses.get("confusion", **OPTIONS)
    with strategy.scope() if way == "mirrored" else keras.name_scope("alone"):
        trained(loss, False, jit_compile=way == "xla")
    assert_allclose(loss.label_embeddings, expected.label_embeddings, atol=1e-5)


@each_learning_method
def test_the_first_call_or_a_fused_head_gives_the_number(name):
    no_entropy = {"eta": 0} if name == "loras" else {}
    loss = lk.losses.get(name, axis=1, trainable=False, **OPTIONS, **no_entropy)
    assert not hasattr(loss, "label_embeddings")
    loss = lk.losses.get(keras.losses.serialize(loss))
    loss.alpha = 0
    assert_allclose(numpy(loss([[0] * 4], np.zeros((1, 3, 4)))), np.log(3), rtol=1e-6)
    assert (loss.label_embeddings.shape, loss.trainable) == ((3, 2), False)
    with pytest.raises(ValueError, match="Expected 3 classes"):
        loss([0], np.zeros((1, 4)))
    head = lk.layers.FusedHead(6, lk.losses.get(name, **OPTIONS))
    assert [tuple(weight.shape) for weight in head.trainable_weights] == [(6, 2)]


def test_a_start_for_l_or_a_weights_file_gives_the_number(tmp_path):
    saved, model = classifier(), classifier()
    saved.compile("sgd", lk.losses.get("loras", initial_embeddings=np.eye(5, 2), **OPTIONS))
    saved.save_weights(tmp_path / "a.weights.h5")
    model.compile("sgd", lk.losses.get("loras", **OPTIONS))
    model.load_weights(tmp_path / "a.weights.h5")
    assert_array_equal(model.loss.label_embeddings.numpy(), np.eye(5, 2))


def test_a_model_that_does_not_show_the_number_is_named():
    for model, axis in [(keras.Sequential([keras.layers.Dense(5)]), -1), (classifier(), 2)]:
        lk.attach(model, lk.losses.get("uniform", axis=axis))
        with pytest.raises(ValueError, match="Pass `num_classes`"):
            lk.attach(model, lk.losses.get("confusion", axis=axis))
    if BACKEND == "tensorflow":
        with pytest.raises(ValueError, match="create it once"):
            tf.function(lambda: lk.losses.get("confusion"), autograph=False)()
