import json

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import Birch, KMeans
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from loras_keras.losses import StructuralSmoothing
from loras_keras.structural import StructuralSmoother, bayes_error_bounds, smoothing_strengths
from tests.helpers import numpy

# Three groups far apart. In the first the classes are mixed, in the second apart, and the third
# has one class.
GENERATOR = np.random.default_rng(0)
GROUP = np.arange(300) // 100
X = GENERATOR.normal(size=(300, 2)).astype("float32") + 30 * np.eye(3, 2, dtype="float32")[GROUP]
Y = np.select([GROUP == 0, GROUP == 1], [GENERATOR.integers(2, size=300), X[:, 0] > 0], 2)
NAMES = np.array(["cat", "dog", "émeu"])


def fitted(x=X, y=Y, **options):
    options = {"clusters": 3, "embedder": None, "seed": 0, "verbose": False, **options}
    return StructuralSmoother(**options).fit(x, y)


class ByRule:
    def __init__(self, rule):
        self.rule = rule

    def fit(self, points):
        pass

    def predict(self, points):
        return self.rule(points)


@pytest.mark.parametrize("clusterer", ["K-means", "gaussian_mixture", Birch(n_clusters=3)])
def test_the_cluster_with_mixed_classes_is_smoothed_most(clusterer):
    s = fitted(clusterer=clusterer)
    ids = s.predict(X)
    order = ids[::100]
    assert_array_equal(ids, order[GROUP])
    shares = np.array(
        [bayes_error_bounds(X[group == GROUP], Y[group == GROUP])[1] for group in range(3)]
    )
    assert_allclose(s.bayes_errors_[order], 2 / 3 * (1 - np.sqrt(1 - 1.5 * shares)))
    assert_allclose(s.weights_, 1 / 3)
    assert_allclose(s.alphas_, smoothing_strengths(s.bayes_errors_, s.weights_, 0.2, 0.4, 3))
    assert list(np.argsort(s.sample_alphas(X)[::100])) == [2, 1, 0]
    assert_array_equal(s.targets(X, Y), np.column_stack([np.eye(3)[Y], -1 - ids]))


def test_every_form_of_the_rows_gives_the_same(tmp_path):
    np.save(tmp_path / "x.npy", X)
    expected = fitted(embedder="auto")
    for x, y in [
        (X.tolist(), Y.tolist()),
        (np.load(tmp_path / "x.npy", mmap_mode="r"), Y[:, None].astype("float32")),
        (pd.DataFrame(X, index=np.arange(300)[::-1]), pd.Series(NAMES[Y])),
        (keras.ops.convert_to_tensor(X), np.eye(3)[Y]),
        (tf.data.Dataset.from_tensor_slices((X, NAMES[Y])).batch(64), None),
    ]:
        s = fitted(x, y, embedder="auto")
        assert_allclose(s.alphas_, expected.alphas_)
        assert_array_equal(s.targets(x, y), expected.targets(X, Y))
    assert list(s.classes_) == list(NAMES)


def test_a_shuffled_data_set_fits_but_has_no_order_to_predict_in():
    rows = tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(300).batch(64)
    s = fitted(rows, None)
    assert_allclose(s.sample_alphas(X), fitted().sample_alphas(X))
    with pytest.raises(ValueError, match="shuffles or augments"):
        s.predict(rows)


def test_empty_and_one_point_clusters():
    s = fitted(clusters=4, clusterer=ByRule(lambda points: 2 * (points == X[0]).all(1)))
    assert_allclose(s.weights_ * 300, [299, 0, 1, 0])
    assert s.bayes_errors_[2] == 0
    assert_allclose(s.bayes_errors_[[1, 3]], s.weights_ @ s.bayes_errors_)
    assert s.weights_ @ s.alphas_ == pytest.approx(0.2)
    assert len(s.plot()[0].texts) == 2


def test_duplicates_and_small_clusters_get_a_warning():
    with pytest.warns(UserWarning, match="300 of 600 points are duplicates"):
        fitted(np.tile(X, (2, 1)), np.tile(Y, 2))
    with pytest.warns(UserWarning, match="Lower `clusters`"):
        fitted(clusters=100)
    with pytest.warns(UserWarning, match="1 of 4 classes have no rows, from class 0"):
        fitted(y=Y + 1)


@pytest.mark.parametrize(
    ("scales", "choice"),
    [([1000, 1], "standardised features"), ([3, 3] + [1] * 60, "2-component PCA of the features")],
)
def test_a_table_gets_the_embedding_that_keeps_classes_apart(scales, choice, capsys):
    x = np.random.default_rng(0).normal(size=(500, len(scales))) * scales
    fitted(x, x[:, 1] > 0, embedder="auto", verbose=True)
    assert choice in capsys.readouterr().err


def test_images_get_an_autoencoder_which_is_saved(tmp_path):
    group = np.arange(48) % 2
    images = np.random.default_rng(0).integers(60, size=(48, 12, 10), dtype="uint8")
    images[group == 1, :6] += 190
    s = fitted(images, np.arange(48) % 3, clusters=2, embedder="auto", dimensions=4)
    assert "autoencoder (4 dimensions)" in s.report()
    s.save(tmp_path / "s")
    ids = StructuralSmoother.load(tmp_path / "s").predict(images)
    assert_array_equal(ids, s.predict(images))
    assert_array_equal(ids == ids[1], group)


def test_own_embedders_read_text_tables_and_several_inputs(tmp_path):
    texts = [f"{NAMES[g]} {NAMES[g]} number{i}" for i, g in enumerate(GROUP)]
    frame = pd.DataFrame({"kind": NAMES[GROUP], "size": X[:, 0]})
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), (StandardScaler(), ["size"]))
    inputs = {"a": keras.Input((1,), name="a"), "b": keras.Input((1,), name="b")}
    model = keras.Model(inputs, keras.layers.Concatenate()(list(inputs.values())))
    for x, embedder in [
        (texts, TfidfVectorizer()),
        (frame, columns),
        ({"a": X[:, :1], "b": X[:, 1:]}, model),
    ]:
        s = fitted(x, embedder=embedder)
        assert len(set(zip(s.predict(x), GROUP, strict=True))) == len(set(s.predict(x))) == 3
    assert not hasattr(columns, "transformers_")
    s.save(tmp_path / "s")
    assert_array_equal(StructuralSmoother.load(tmp_path / "s").predict(x), s.predict(x))


@pytest.mark.parametrize(("embedder", "clusterer"), [(None, "kmeans"), ("pca", "gaussian_mixture")])
def test_saves_without_pickle(embedder, clusterer, tmp_path):
    s = fitted(X, NAMES[Y], embedder=embedder, clusterer=clusterer, seed=np.int64(1))
    s.save(path := tmp_path / "new" / "smoother")
    loaded = StructuralSmoother.load(path)
    assert loaded.get_params() == s.get_params()
    assert loaded.report() == s.report()
    assert_array_equal(loaded.targets(X, NAMES[Y]), s.targets(X, NAMES[Y]))

    with pytest.raises(ValueError, match="Birch, which only pickle"):
        fitted(clusterer=Birch()).save(path)
    arrays = dict(np.load(path, allow_pickle=False))
    np.savez(tmp_path / "later.npz", **arrays | {"header": json.dumps({"format_version": 2})})
    with pytest.raises(ValueError, match=r"later\.npz has format version 2"):
        StructuralSmoother.load(tmp_path / "later.npz")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="smoother is not a whole file"):
        StructuralSmoother.load(path)


def test_later_changes_do_not_move_the_clusters(tmp_path):
    model = keras.Sequential([keras.layers.Dense(2)])
    s = fitted(embedder=model)
    ids, zeros = s.predict(X), [0 * one for one in model.get_weights()]
    model.set_weights(zeros)
    s.save(tmp_path / "s")
    for one in (s, StructuralSmoother.load(tmp_path / "s")):
        assert_array_equal(one.predict(X), ids)
    assert not model.get_weights()[0].any()

    s = fitted(clusters=9, clusterer=make_pipeline(KMeans(3)))
    assert len(s.alphas_) == 3
    assert_array_equal(s.predict(X.astype(float)), s.predict(X))
    frame = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(ValueError, match=r"columns of `fit`, in its order: \['a', 'b'\]"):
        fitted(frame).predict(frame[["b", "a"]])
    with pytest.raises(ValueError, match="Replace any `Lambda`"):
        fitted(embedder=keras.Sequential([keras.layers.Lambda(lambda x: x)])).save(tmp_path / "s")


def test_the_report_and_the_plot_show_the_overlap():
    s = fitted(X, NAMES[Y])
    _, clusters, pairs = (part.splitlines() for part in s.report(count=2).split("\n\n"))
    worst = str(s.predict(X)[0])
    assert len(clusters) == 3
    assert clusters[1].split()[:2] == [worst, "100"]
    edges = sum(round(100 * bayes_error_bounds(X[g == GROUP], Y[g == GROUP])[1]) for g in (0, 1))
    assert pairs[1].split() == ["cat", "/", "dog", str(edges), f"{edges / 200:.3f}", worst]
    axes = s.plot(Figure().subplots(1, 2))
    drawn = sorted(map(tuple, axes[1].collections[0].get_offsets()))
    assert_allclose(drawn, sorted(zip(s.bayes_errors_, s.alphas_, strict=True)))


def spoiled(array, row, value):
    array = np.array(array, object if value is None else float)
    array[row] = value
    return array


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": spoiled(X, 7, np.nan)}, "NaN or inf in row 7"),
        ({"x": spoiled(np.tile(X, (20, 1)), 5000, np.inf), "y": np.tile(Y, 20)}, "in row 5000"),
        ({"x": spoiled(X, 7, np.nan), "embedder": "auto"}, "NaN or inf in row 7"),
        ({"y": Y[1:]}, r"\(300, 2\) and \(299,\)"),
        ({"y": None}, "Expected labels"),
        ({"y": spoiled(Y, 3, -1)}, "-1 in row 3"),
        ({"y": spoiled(NAMES[Y], 4, None)}, "None in row 4"),
        ({"y": np.full((300, 2), 0.5)}, "not a soft one"),
        ({"y": 0 * Y}, "2 or more classes"),
        ({"num_classes": 2}, "2 in row 200"),
        ({"clusters": 301}, "301 clusters and 300 points"),
        ({"alpha": 0.7}, "below 0.667"),
        ({"clusterer": KMeans}, "an object with"),
        ({"embedder": "tsne"}, "embedder='tsne'"),
        ({"embedder": "autoencoder"}, "Expected images"),
        ({"embedder": "pca", "dimensions": 3}, "at most 2"),
        ({"x": NAMES[Y]}, "text needs an `embedder`"),
        ({"clusterer": ByRule(lambda points: np.full(len(points), -1))}, "from 0 up"),
        ({"x": iter([(X, Y)]), "y": None}, "read twice"),
        ({"x": tf.data.Dataset.from_tensor_slices((X, Y)), "y": None}, "must be batched"),
        ({"x": tf.data.Dataset.from_tensors((X, Y)).repeat(), "y": None}, "repeats forever"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        fitted(**options)


def test_bad_input_after_fit():
    with pytest.raises(NotFittedError):
        StructuralSmoother().sample_alphas(X)
    s = fitted(X, NAMES[Y])
    with pytest.raises(ValueError, match=r"shape \(2,\), as in `fit`"):
        s.predict(X[:, :1])
    with pytest.raises(ValueError, match="'fox' in row 1"):
        s.targets(X[:2], ["cat", "fox"])


def test_a_table_with_missing_values_and_categories():
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": pd.Categorical(NAMES[GROUP])})
    table.loc[::50, "b"] = table.loc[1::50, "kind"] = np.nan
    table.index = table.index[::-1]
    with pytest.raises(ValueError, match="ColumnTransformer"):
        fitted(table, embedder="auto")
    with pytest.raises(ValueError, match="SimpleImputer"):
        fitted(table[["a", "b"]], embedder="auto")
    categories = OneHotEncoder(handle_unknown="ignore"), ["kind"]
    embedder = make_column_transformer((SimpleImputer(), ["a", "b"]), categories)
    smoother = fitted(table, pd.Series(Y, table.index), embedder=embedder)
    alphas = smoother.sample_alphas(table.assign(kind="new"))
    assert np.median(alphas[GROUP == 0]) > np.median(alphas[GROUP > 0])


def test_a_pretrained_encoder_and_one_sigmoid():
    maps = keras.layers.Reshape((1, 1, 2))
    encoder = keras.Sequential([keras.Input((2,)), keras.layers.Dropout(0.9), maps])
    smoother, y = fitted(y=Y % 2, embedder=encoder), Y % 2
    assert_allclose(smoother.sample_alphas(X), fitted(y=y).sample_alphas(X))
    p, alphas = np.linspace(0.1, 0.9, 300), smoother.sample_alphas(X)
    target = np.where(y, 1 - alphas, alphas)
    loss = StructuralSmoothing(smoother.alphas_, reduction=None)
    expected = -target * np.log(p) - (1 - target) * np.log(1 - p)
    assert_allclose(numpy(loss(smoother.targets(X, y), p[:, None])), expected, rtol=1e-4)
