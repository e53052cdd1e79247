"""Beam search under a grammar, in core TensorFlow ops. A beam of one is greedy decoding."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.decoded import Decoded
from loras_keras.parsing.grammars.decoding import GrammarState
from loras_keras.parsing.grammars.grammar import CLOSE, MAX_STEPS, Grammar
from loras_keras.parsing.networks.transformer import Cache
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer, Tokens

# From the step, the state, the beams that are still live (B, W) and the decoder's caches, to the
# logits of the next action and the new caches.
NextLogits = Callable[[Tensor, GrammarState, Tensor, list[Cache]], tuple[Tensor, list[Cache]]]


class _Beams(NamedTuple):
    scores: Tensor  # (B, W), best first
    state: GrammarState
    caches: list[Cache]
    history: tuple[Tensor, Tensor]  # (B, W, T): the actions and their log-probabilities
    intents: Tensor


def beam_search(
    next_logits: NextLogits,
    caches: list[Cache],
    grammar: Grammar,
    tokens: Tokens,
    tokenizer: Tokenizer,
    width: int,
) -> Decoded:
    num_intents = len(grammar.intents)
    rows = tf.shape(tokens.ids)[0]

    def unfinished(step: Tensor, beams: _Beams) -> Tensor:
        # Scores only fall, so nothing can overtake a best beam that has finished.
        return ~tf.reduce_all(grammar.decoding.finished(beams.state)[:, 0])

    def extend(step: Tensor, beams: _Beams) -> tuple[Tensor, _Beams]:
        state = beams.state
        finished = grammar.decoding.finished(state)
        live = ~finished & (beams.scores > -math.inf)
        logits, caches = next_logits(step, state, live, beams.caches)
        choices = tf.shape(logits)[-1]

        # A finished beam keeps its score, and goes on with one free action.
        allowed = grammar.decoding.allowed(state, tokens, tokenizer)
        log_p = tf.where(allowed, tf.nn.log_softmax(logits), -math.inf)
        wait = tf.where(tf.range(choices) == CLOSE, 0.0, -math.inf)
        log_p = tf.where(finished[..., None], wait, log_p)
        flat = [rows, width * choices]
        scores, best = tf.math.top_k(tf.reshape(beams.scores[..., None] + log_p, flat), width)
        action = best % choices
        taken = tf.gather(tf.reshape(log_p, flat), best, batch_dims=1)

        kept: Any = (state, caches, beams.history, finished)
        if width > 1:
            kept = tf.nest.map_structure(
                lambda x: tf.gather(x, best // choices, batch_dims=1), kept
            )
        state, caches, history, finished = kept
        history = (
            tf.concat([history[0], tf.where(finished, -1, action)[..., None]], axis=-1),
            tf.concat([history[1], taken[..., None]], axis=-1),
        )
        intents = tf.where(tf.equal(step, 0), log_p[:, 0, 1 : 1 + num_intents], beams.intents)
        intents = tf.ensure_shape(intents, [None, num_intents])
        return step + 1, _Beams(
            scores, grammar.decoding.advance(state, action), caches, history, intents
        )

    first = _Beams(
        tf.tile([[0.0] + [-math.inf] * (width - 1)], [rows, 1]),
        grammar.decoding.start(tokens, width),
        caches,
        (tf.zeros([rows, width, 0], tf.int32), tf.zeros([rows, width, 0])),
        tf.zeros([rows, num_intents]),
    )
    shapes = tf.nest.map_structure(lambda x: tf.TensorShape([n or None for n in x.shape]), first)
    _, last = tf.while_loop(
        unfinished,
        extend,
        (tf.constant(0), first),
        shape_invariants=(tf.TensorShape([]), shapes),
        maximum_iterations=MAX_STEPS,
    )
    best = [steps[:, 0] for steps in last.history]
    return Decoded(best[0], best[1], last.intents, *best)
