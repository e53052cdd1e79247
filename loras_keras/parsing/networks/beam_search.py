"""Beam search under a grammar, in core TensorFlow ops. A beam of one is greedy decoding."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.grammars.top import MAX_STEPS, State
from loras_keras.parsing.grammars.top_actions import CLOSE
from loras_keras.parsing.networks.parser_network import Decoded
from loras_keras.parsing.networks.transformer import Cache, Packing
from loras_keras.parsing.tokenizers.tokenizer import Tokens

if TYPE_CHECKING:
    from loras_keras.parsing.networks.seq2seq import Seq2Seq


class _Beams(NamedTuple):
    scores: Tensor  # (B, W), best first
    state: State
    caches: list[Cache]
    history: tuple[Tensor, Tensor]  # (B, W, T): the actions and their log-probabilities
    intents: Tensor


def decode(network: Seq2Seq, tokens: Tokens, width: int) -> Decoded:
    grammar, memory = network.grammar, network.encode(tokens.ids, tokens.lengths)
    num_intents = len(grammar.intents)
    rows = tf.shape(tokens.ids)[0]

    def unfinished(step: Tensor, beams: _Beams) -> Tensor:
        # Scores only fall, so nothing can overtake a best beam that has finished.
        return ~tf.reduce_all(grammar.finished(beams.state)[:, 0])

    def extend(step: Tensor, beams: _Beams) -> tuple[Tensor, _Beams]:
        state = beams.state
        finished = grammar.finished(state)
        live = Packing(~finished & (beams.scores > -math.inf))
        x = live.pack(network.embed(memory, state.previous, step))
        caches = []
        for (block, read), cache in zip(memory.readers, beams.caches, strict=True):
            x, cache = block.step(x, live, cache, read, memory.source)
            caches.append(cache)
        logits = network.logits(memory, live.unpack(x), state.previous, state.cursor, state.depth)
        choices = tf.shape(logits)[-1]

        # A finished beam keeps its score, and goes on with one free action.
        log_p = tf.where(network.allowed(state, tokens), tf.nn.log_softmax(logits), -math.inf)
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
        return step + 1, _Beams(scores, grammar.advance(state, action), caches, history, intents)

    first = _Beams(
        tf.tile([[0.0] + [-math.inf] * (width - 1)], [rows, 1]),
        grammar.start(tokens, width),
        [block.empty_cache(rows, width) for block, _ in memory.readers],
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
