import keras
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import loras_keras as lk
from tests import reference
from tests.helpers import each_policy, numpy, value_and_gradients


def test_matches_its_formula():
    generator = np.random.default_rng(0)
    decoder, encoder = generator.normal(size=(2, 3, 6)), generator.normal(size=(2, 4, 8))
    mask = np.array([[1, 1, 1, 0], [0, 1, 1, 1]], bool)
    head = lk.layers.CopyHead(5)
    logits = numpy(head(decoder, encoder, mask))
    head.symbol_bias.assign(generator.normal(size=5))
    symbols, bias, kernel = head.get_weights()

    def plain(s):
        positions = np.einsum("btd,de,bse->bts", s, kernel, encoder) / np.sqrt(8)
        return np.concatenate([s @ symbols.T + bias, positions], -1)

    value, gradient = value_and_gradients(lambda s: head(s, encoder), decoder.astype("float32"))
    assert_allclose(value, plain(decoder), atol=1e-5)
    assert_allclose(gradient, reference.gradient(plain, decoder), atol=1e-5)
    assert_array_equal(np.isneginf(logits[:, 0, 5:]), ~mask)


@each_policy
def test_takes_keras_masks_and_reloads(policy, tmp_path):
    keras.config.set_dtype_policy(policy)
    inputs = [keras.Input((None,), dtype="int32") for _ in range(2)]
    embed = keras.layers.Embedding(9, 4, mask_zero=True)
    model = keras.Model(inputs, lk.layers.CopyHead(2)(*map(embed, inputs)))
    x = [np.array([[1, 2, 0, 0]]), np.array([[3, 4, 0]])]
    output = model(x)
    logits = numpy(output)
    assert keras.ops.dtype(output) == "float32"
    assert np.isneginf(logits[0, 0]).tolist() == [False] * 4 + [True]
    loss = lk.losses.UniformSmoothing(from_logits=True)
    assert_allclose(numpy(loss([[0, 3, 9, 9]], output)), loss([[0, 3]], logits[:, :2]), rtol=1e-6)
    model.save(tmp_path / "model.keras")
    assert_array_equal(numpy(keras.models.load_model(tmp_path / "model.keras")(x)), logits)
