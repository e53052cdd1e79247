"""The CRF over spans, against a listing of every set of spans that do not cross."""

import functools
import itertools

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from loras_keras.parsing.networks import span_crf
from loras_keras.parsing.networks.crf import NEVER


@functools.cache
def all_sets(start, end, context, contexts, may_be_whole=True):
    """Lists sets of (start, width − 1, context, contents), by what stands at the first word."""
    if start == end:
        return [()]
    sets = list(all_sets(start + 1, end, context, contexts))
    for stop, contents in itertools.product(
        range(start + 1, end + may_be_whole), range(1 + contexts)
    ):
        inner = all_sets(start, stop, contents - 1, contexts, False) if contents else [()]
        for held, rest in itertools.product(inner, all_sets(stop, end, context, contexts)):
            sets.append(((start, stop - start - 1, context, contents), *held, *rest))
    return sets


def random_scores(lengths, contexts):
    size = max(lengths)
    scores = np.random.default_rng(0).normal(
        0, 2, (len(lengths), size, size, contexts, 1 + contexts)
    )
    is_past_end = np.add.outer(range(size), range(size)) >= np.array(lengths)[:, None, None]
    scores[is_past_end] = NEVER
    return scores


@pytest.mark.parametrize(("lengths", "contexts"), [([5, 1, 3], 1), ([2, 4], 2), ([1], 2)])
def test_the_sum_its_gradient_and_the_best_set_are_those_of_all_sets(lengths, contexts):
    scores = tf.constant(random_scores(lengths, contexts))
    with tf.GradientTape() as tape:
        tape.watch(scores)
        totals = span_crf.log_partition(scores)
    gradient, (bests, chosen) = tape.gradient(totals, scores), span_crf.best_spans(scores)
    for row, length in enumerate(lengths):
        sets = all_sets(0, length, 0, contexts)
        members = np.zeros((len(sets), *scores.shape[1:]))
        for member, spans in zip(members, sets, strict=True):
            for span in spans:
                member[span] = 1
        sums = np.tensordot(members, scores[row], 4)
        assert_allclose([totals[row], bests[row]], [logsumexp(sums), sums.max()])
        assert_allclose(gradient[row], np.tensordot(softmax(sums), members, 1), atol=1e-12)
        assert_allclose(chosen[row], members[sums.argmax()])


@pytest.mark.parametrize("find", [span_crf.marginals, span_crf.best_spans])
@pytest.mark.parametrize("lengths", [[1], [7, 1, 3], [40]])
def test_the_way_for_flat_trees_agrees_with_the_general_one(find, lengths):
    scores = random_scores(lengths, 1)
    scores[..., 1] = NEVER
    (total, spans), (flat_total, flat) = (
        find(tf.constant(scores)),
        find(tf.constant(scores[..., :1])),
    )
    assert_allclose(flat_total, total)
    assert_allclose(flat, spans[..., :1], atol=1e-10)


def test_the_longest_row_can_have_a_span_on_each_word():
    scores = random_scores([256], 1)[..., :1]
    scores[:, :, 0] += 50
    assert_allclose(span_crf.marginals(tf.constant(scores))[1][0, :, 0], 1)


def test_where_all_sets_tie_the_best_is_still_one_set():
    chosen = span_crf.best_spans(tf.constant(np.minimum(random_scores([4], 1) * 0, 0)))[1][0]
    assert set(map(tuple, np.argwhere(chosen))) in map(set, all_sets(0, 4, 0, 1))
    assert set(np.unique(chosen)) <= {0, 1}
