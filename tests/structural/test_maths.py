"""The tree, the bounds and the strengths, against plain references."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

from loras_keras.structural import bayes_error_bounds, smoothing_strengths
from loras_keras.structural.spanning_tree import minimum_spanning_tree


def kruskal(points, pairs=None):
    """Returns the lengths of the tree's edges, among `pairs` or else among all pairs."""
    pairs = itertools.combinations(range(len(points)), 2) if pairs is None else pairs
    group, lengths = np.arange(len(points)), []
    for length, i, j in sorted((math.dist(points[i], points[j]), i, j) for i, j in pairs):
        if group[i] != group[j]:
            group[group == group[j]] = group[i]
            lengths.append(length)
    return lengths


KINDS = {
    "normal": lambda x: x,
    "ties and duplicates": lambda x: np.round(x),
    "far from zero": lambda x: x + 1e9,
    "tight groups far apart": lambda x: 1e-6 * x + 1e4 * (x[:, :1] > 0),
    "tiny": lambda x: x * 1e-200,
    "huge": lambda x: x * 1e200,
    "float32": lambda x: x.astype("float32"),
}


@pytest.mark.parametrize("kind", KINDS)
@given(seed=st.integers(0, 999), count=st.integers(0, 40), width=st.sampled_from([1, 2, 3, 50]))
def test_the_tree_equals_brute_force(kind, seed, count, width):
    points = KINDS[kind](np.random.default_rng(seed).normal(size=(count, width)))
    edges, duplicates = minimum_spanning_tree(points)
    assert len(edges) == max(0, count - 1)
    assert_allclose(kruskal(points, edges), kruskal(points), rtol=1e-12)
    assert duplicates == count - len(set(map(tuple, points)))


@pytest.mark.parametrize(("classes", "radius"), [(2, 1.0), (3, 1.0), (10, 2.0)])
def test_the_bounds_follow_the_formula_and_enclose_the_bayes_error(classes, radius):
    """Unit Gaussians on a circle. A reference tree lies within the Delaunay triangulation."""
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import Delaunay

    generator, angles = np.random.default_rng(0), 2 * np.pi * np.arange(classes) / classes
    means = radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    y = generator.integers(classes, size=5000)
    x = means[y] + generator.normal(size=(5000, 2))
    grid = np.stack(np.meshgrid(*[np.linspace(-8, 8, 321)] * 2), axis=-1)
    densities = [stats.multivariate_normal(mean).pdf(grid) for mean in means]
    error = 1 - np.max(densities, axis=0).sum() * 0.05**2 / classes

    starts, j = Delaunay(x).vertex_neighbor_vertices
    i = np.repeat(np.arange(5000), np.diff(starts))
    tree = csgraph.minimum_spanning_tree(coo_array((np.hypot(*(x[i] - x[j]).T), (i, j)))).tocoo()
    share = np.sum(y[tree.row] != y[tree.col]) / 5000
    formula = (classes - 1) / classes * (1 - math.sqrt(1 - classes / (classes - 1) * share))
    lower, upper = bayes_error_bounds(x, y)
    assert (lower, upper) == pytest.approx((formula, share))
    assert lower < error < upper


def test_equal_points_sorted_by_class_overlap_fully():
    with pytest.warns(UserWarning, match="399 of 400 points are duplicates"):
        lower, upper = bayes_error_bounds(np.zeros((400, 3)), np.repeat(["a", "b"], 200))
    assert lower > 0.35
    assert upper == pytest.approx(0.5, abs=0.06)


def test_one_point_and_one_class_have_no_error():
    assert bayes_error_bounds([[1.0]], [0]) == bayes_error_bounds([1, 2, 4], [3, 3, 3]) == (0, 0)


@given(
    seed=st.integers(0, 999),
    alpha=st.sampled_from([0.01, 0.2, 0.45]),
    beta=st.sampled_from([0, 0.4, 5]),
    classes=st.sampled_from([2, 3, 100]),
)
def test_the_strengths_equal_a_solvers(seed, alpha, beta, classes):
    generator, top = np.random.default_rng(seed), (classes - 1) / classes
    errors, weights = generator.uniform(0, top, 6), generator.dirichlet(np.full(6, 5))
    bias = np.abs(errors / top - 1)
    solved = optimize.minimize(
        lambda a: weights @ (a - alpha) ** 2 + beta * weights @ (a * bias),
        np.full(6, alpha),
        bounds=[(0, top)] * 6,
        constraints={"type": "eq", "fun": lambda a: weights @ a - alpha},
        tol=1e-14,
    )
    found = smoothing_strengths(errors, weights, alpha, beta, classes)
    assert_allclose(found, solved.x, atol=1e-4)
    assert weights @ found == pytest.approx(alpha, abs=1e-12)
    target = found.astype("float32")
    assert (found >= 0).all()
    assert (1 - target > target / (classes - 1)).all()


def test_strengths_where_both_bounds_bind():
    found = smoothing_strengths([0, 0.25, 0.5], [1, 1, 1], 0.2, 4, 2)
    assert_allclose(found, [0, 0.1, 0.5], atol=1e-5)
    assert not smoothing_strengths([0, 0.5], [1, 1], 0, 4, 2).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.1], [1], 0.5, 0.4, 2), "below 0.5, for 2 classes"),
        (([0.1], [1], 0.1, -1, 2), "beta=-1"),
        (([0.1, np.nan], [1, 1], 0.1, 1, 2), "fractions"),
        (([0.1, 0.2], [1], 0.1, 1, 2), "for each cluster"),
        (([0.1], [0], 0.1, 1, 2), "not all 0"),
    ],
)
def test_bad_strength_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        smoothing_strengths(*arguments)
