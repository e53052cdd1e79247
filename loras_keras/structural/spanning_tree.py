"""The exact Euclidean minimum spanning tree, in quadratic time and linear memory."""

from typing import NamedTuple

import numpy as np


class SpanningTree(NamedTuple):
    edges: np.ndarray  # (N − 1, 2)
    duplicates: int  # points that equal an earlier one


def minimum_spanning_tree(points: np.ndarray) -> SpanningTree:
    """Takes finite points of shape (N, D).

    Equal points are chained in a fixed random order, and other ties follow the coordinates. So
    rows that come sorted by class do not get fewer edges between classes.
    """
    if len(points) < 2:
        return SpanningTree(np.zeros((0, 2), np.int64), 0)
    shuffled = np.random.default_rng(0).permutation(len(points))
    points = np.ascontiguousarray(points[shuffled], np.float64) + 0.0  # −0.0 becomes 0.0
    order = np.argsort(points.view(f"V{points[0].nbytes}")[:, 0], kind="stable")
    points, ids = points[order], shuffled[order]
    repeats = (points[1:] == points[:-1]).all(axis=1)
    chains = np.stack([ids[:-1][repeats], ids[1:][repeats]], axis=1)
    distinct = np.append(True, ~repeats)
    return SpanningTree(
        np.concatenate([ids[distinct][_prim(points[distinct])], chains]), len(chains)
    )


def _prim(points: np.ndarray) -> np.ndarray:
    """Prim's algorithm. The points outside the tree stay at the front of every array.

    A float32 product bounds each distance from below. Only where that bound could improve on a
    point's best edge is the distance computed, in float64 and from the differences.
    """
    count, width = points.shape
    points = np.ldexp(points, -np.frexp(np.abs(points).max())[1])  # exact, and cannot overflow
    rough = (points - np.median(points, axis=0)).astype(np.float32)
    slack = (width + 8) * float(np.finfo(np.float32).eps)
    floors = np.einsum("ij,ij->i", rough, rough, dtype=np.float64) * (1 - slack) - 1e-30
    ids, parents, best = np.arange(count), np.zeros(count, np.int64), np.full(count, np.inf)
    for newest in range(count - 1, 0, -1):
        bounds = floors[:newest] + rough[:newest] @ (-2 * rough[newest])
        near = np.flatnonzero(bounds + floors[newest] < best[:newest])
        gaps = points[ids[near]] - points[ids[newest]]
        squares = np.einsum("ij,ij->i", gaps, gaps)
        closer = squares < best[near]
        best[near[closer]], parents[near[closer]] = squares[closer], ids[newest]
        chosen, last = best[:newest].argmin(), newest - 1
        rough[[chosen, last]] = rough[[last, chosen]]
        for array in (floors, ids, parents, best):
            array[chosen], array[last] = array[last], array[chosen]
    return np.stack([parents[:-1], ids[:-1]], axis=1)
