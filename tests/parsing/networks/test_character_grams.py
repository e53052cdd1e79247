import tensorflow as tf
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

from loras_keras.parsing.networks.character_grams import CharacterGrams

KNOWN = ["Pay my bill", "pay pay BOB", "Grüße aus Zürich", "東京の天気"]
NEW = ["bills to pay", "ZÜRICH", "qqq", "天気", *KNOWN]


def test_the_similarities_are_those_of_scikit_learn():
    grams = CharacterGrams()
    grams.learn(KNOWN)
    ours = grams.features(grams.counts(grams.find(tf.constant(NEW)))).numpy()
    plain = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True)
    expected = plain.fit(KNOWN).transform(NEW).toarray()
    assert_allclose(ours @ ours.T, expected @ expected.T, atol=1e-6)
