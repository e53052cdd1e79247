"""The CRF against a plain enumeration of all valid sequences."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from loras_keras.parsing.networks.crf import best_valid_tags, negative_log_likelihood
from tests.helpers import value_and_gradients

NAMES = ["O", "B-x", "I-x", "B-y", "I-y"]


def valid_sequences(length):
    for tags in itertools.product(range(len(NAMES)), repeat=length):
        pairs = itertools.pairwise(["O", *(NAMES[tag] for tag in tags)])
        if all(now[0] != "I" or before[2:] == now[2:] for before, now in pairs):
            yield tags


@pytest.mark.parametrize("seed", range(4))
def test_the_best_sequence_the_loss_and_its_gradient(seed):
    generator = np.random.default_rng(seed)
    scores = generator.normal(0, 3, (6, 5, len(NAMES))).astype("float32")
    is_word = generator.random((6, 5)) < 0.7
    is_word[0] = False
    best = best_valid_tags(tf.constant(scores), is_word).numpy()
    losses, gradients = value_and_gradients(
        lambda x: negative_log_likelihood(x, best, is_word), scores
    )
    for row, words in enumerate(is_word):
        sequences = np.array(list(valid_sequences(words.sum())), int)
        chosen = np.eye(len(NAMES))[sequences]
        sums = (chosen * scores[row, words]).sum((1, 2))
        assert best[row, words].tolist() == sequences[sums.argmax()].tolist()
        assert_allclose(losses[row], logsumexp(sums) - sums.max(), atol=1e-3)
        expected = np.zeros_like(scores[row])
        expected[words] = np.tensordot(softmax(sums), chosen, 1) - chosen[sums.argmax()]
        assert_allclose(gradients[row], expected, atol=1e-3)
