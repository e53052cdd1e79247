"""Finds the likeliest sequence of BIO tags in which every `I` continues a slot."""

import tensorflow as tf

from loras_keras.backend import Tensor

NEVER = -1e4  # the score of what is not allowed


def best_valid_tags(scores: Tensor, is_word: Tensor) -> Tensor:
    """Returns the tags (B, S) whose `scores` (B, S, tags) have the highest sum.

    Tag 0 is `O`, and each slot then has its `B` and its `I`. A position that is no word repeats
    the tag before it. An `I` has only two predecessors, so a step is linear in the tags.
    """
    tag = tf.range(scores.shape[-1])
    is_inside = (tag > 0) & (tag % 2 == 0)

    def forward(state: tuple[Tensor, Tensor], step: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        best, (score, counts) = state[0], step
        after_begin = tf.roll(best, 1, axis=1)
        before = tf.where(is_inside, tf.maximum(best, after_begin), tf.reduce_max(best, 1, True))
        source = tf.where(after_begin > best, tag - 1, tag)
        source = tf.where(is_inside, source, tf.argmax(best, 1, tf.int32)[:, None])
        return tf.where(counts, before + score, best), tf.where(counts, source, tag)

    def backward(later: Tensor, source: Tensor) -> Tensor:
        return tf.gather(source, later, batch_dims=1)

    start = tf.zeros_like(scores[:, 0]) + tf.where(tag == 0, 0.0, NEVER)
    steps = tf.transpose(scores, [1, 0, 2]), tf.transpose(is_word)[..., None]
    best, sources = tf.scan(forward, steps, (start, tf.zeros_like(start, tf.int32)))
    last = tf.argmax(best[-1], 1, tf.int32)
    earlier = tf.scan(backward, sources, last, reverse=True)
    return tf.transpose(tf.concat([earlier[1:], last[None]], 0))
