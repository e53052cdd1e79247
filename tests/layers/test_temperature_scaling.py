import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import loras_keras as lk
from tests import reference
from tests.helpers import each_policy, numpy


@each_policy
def test_logits_and_probabilities(policy):
    logits = np.array([[0.0, 2.0, -40.0], [1.0, 1.0, -np.inf]])
    scale = lk.layers.TemperatureScaling(8, dtype=policy)
    assert_allclose(numpy(scale(logits)), logits / 8)
    soften = lk.layers.TemperatureScaling(8, from_logits=False, dtype=policy)
    twin = keras.layers.deserialize(keras.layers.serialize(soften))
    found = twin(np.array([reference.softmax(row) for row in logits], "float32"))
    assert keras.ops.dtype(found) == "float32"
    assert_allclose(numpy(found), [reference.softmax(row / 8) for row in logits], atol=2e-5)


@pytest.mark.parametrize("temperature", [0, -1, np.inf, np.nan, [1, 2]])
def test_a_temperature_is_positive(temperature):
    with pytest.raises(ValueError, match="a positive number"):
        lk.layers.TemperatureScaling(temperature)
