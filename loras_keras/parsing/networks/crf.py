"""A linear-chain CRF over BIO tags, whose only rule is that every `I` continues a slot.

Tag 0 is `O`, and each slot then has its `B` and its `I`. An `I` has only two predecessors, so a
step is linear in the number of tags. The functions take `scores` (B, S, tags), and skip the
positions that are no word.
"""

import tensorflow as tf

from loras_keras.backend import Tensor

NEVER = -1e4  # the score of what is not allowed


def best_valid_tags(scores: Tensor, is_word: Tensor) -> Tensor:
    """Returns the tags (B, S) with the highest sum, by Viterbi's algorithm."""
    tag = tf.range(scores.shape[-1])
    is_inside = _is_inside(scores)

    def forward(state: tuple[Tensor, Tensor], step: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        best, (score, counts) = state[0], step
        after_begin = tf.roll(best, 1, axis=1)
        before = tf.where(is_inside, tf.maximum(best, after_begin), tf.reduce_max(best, 1, True))
        source = tf.where(after_begin > best, tag - 1, tag)
        source = tf.where(is_inside, source, tf.argmax(best, 1, tf.int32)[:, None])
        return tf.where(counts, before + score, best), tf.where(counts, source, tag)

    def backward(later: Tensor, source: Tensor) -> Tensor:
        return tf.gather(source, later, batch_dims=1)

    start, steps = _start_and_steps(scores, is_word)
    best, sources = tf.scan(forward, steps, (start, tf.zeros_like(start, tf.int32)))
    last = tf.argmax(best[-1], 1, tf.int32)
    earlier = tf.scan(backward, sources, last, reverse=True)
    return tf.transpose(tf.concat([earlier[1:], last[None]], 0))


def negative_log_likelihood(scores: Tensor, tags: Tensor, is_word: Tensor) -> Tensor:
    """Returns the loss (B,) of each row's `tags` (B, S), among all its valid sequences."""
    is_inside = _is_inside(scores)

    def forward(totals: Tensor, step: tuple[Tensor, Tensor]) -> Tensor:
        continued = totals + tf.nn.softplus(tf.roll(totals, 1, axis=1) - totals)
        before = tf.where(is_inside, continued, tf.reduce_logsumexp(totals, 1, True))
        return tf.where(step[1], before + step[0], totals)

    start, steps = _start_and_steps(scores, is_word)
    chosen = tf.where(is_word, tf.reduce_sum(scores * tf.one_hot(tags, scores.shape[-1]), 2), 0.0)
    return tf.reduce_logsumexp(tf.scan(forward, steps, start)[-1], 1) - tf.reduce_sum(chosen, 1)


def _is_inside(scores: Tensor) -> list[bool]:
    return [tag > 0 and tag % 2 == 0 for tag in range(scores.shape[-1])]


def _start_and_steps(scores: Tensor, is_word: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """A sequence starts as if after an `O`."""
    start = tf.zeros_like(scores[:, 0]) + tf.one_hot(0, scores.shape[-1], 0.0, NEVER)
    return start, (tf.transpose(scores, [1, 0, 2]), tf.transpose(is_word)[..., None])
