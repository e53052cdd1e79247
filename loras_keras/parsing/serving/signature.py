"""The SavedModel's function: strings in, and trees out."""

import json
from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.confidence import DOUBTFUL_SLOT, LEAST_DOUBT
from loras_keras.parsing.decoded import Decoded
from loras_keras.parsing.grammars.grammar import CLOSE
from loras_keras.parsing.parser import RANKED_INTENTS, Parser
from loras_keras.parsing.scope import LEAST_DISTANCE, Scope, out_of_scope_mask
from loras_keras.parsing.tokenizers.tokenizer import Tokens, on_cpu

_WITHOUT_A_TREE = {
    "tree": "",
    "intent": "",
    "intents": "[]",
    "slots": "[]",
    "confidence": 0.0,
    "in_scope": 0.0,
    "fallback": True,
}


def make_module(model: Parser) -> tf.Module:
    """Returns a module that holds the network's weights, and `serve`."""
    card, network, tokenizer = model.card, model.network, model.network.tokenizer

    def parse(texts: Tensor, tokens: Tokens) -> dict[str, Tensor]:
        decoded = network.predict(tokens, card.settings.beam)
        log_p = decoded.log_probabilities
        in_scope, of_intents, of_trees = _chances(model, decoded)

        def slot_confidence(rows: Tensor, steps: Tensor) -> Tensor:
            of_slots = _confidence(card.slot_weights, tf.gather(log_p, rows), steps)
            of_slots = _limited(of_slots, tf.gather(_doubtful_steps(model, decoded), rows) & steps)
            return tf.maximum(of_slots, tf.gather(of_trees, rows))

        gated = {"tree": of_trees, "intent": of_intents}[card.threshold_on]
        related = 1 - tf.cast(_has_intent(decoded, out_of_scope_mask(network.grammar)), tf.float32)
        is_out_of_scope = related * in_scope < card.scope_limit
        with on_cpu():
            tree = network.grammar.decoding.render(
                decoded.actions, texts, tokens, tokenizer, slot_confidence
            )
        return {
            **tree,
            "intents": _ranked(network.grammar.intents, decoded.intents / card.intent_temperature),
            "confidence": of_trees,
            "in_scope": in_scope,
            "fallback": is_out_of_scope | (related * gated < (card.threshold or 0.0)),
        }

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "utterance")], autograph=False)
    def serve(utterance: Tensor) -> dict[str, Tensor]:
        tokens = tokenizer(utterance)
        usable = tf.where(tf.equal(tokens.errors, ""))
        blank = {key: tf.fill(tf.shape(utterance), x) for key, x in _WITHOUT_A_TREE.items()}

        def filled() -> dict[str, Tensor]:
            rows = tf.nest.map_structure(lambda x: tf.gather_nd(x, usable), (utterance, tokens))
            parsed = parse(*rows)
            return blank | {
                key: tf.tensor_scatter_nd_update(blank[key], usable, parsed[key]) for key in parsed
            }

        return {**tf.cond(tf.size(usable) > 0, filled, lambda: blank), "error": tokens.errors}

    module = tf.Module()
    module.weights, module.serve = [weight.value for weight in network.weights], serve
    return module


def _chances(model: Parser, decoded: Decoded) -> tuple[Tensor, Tensor, Tensor]:
    """Computes `in_scope` and the confidences in intent and tree, as `Parser` does."""
    card, grammar, log_p = model.card, model.card.rules, decoded.log_probabilities
    chances, steps = tf.nn.softmax(decoded.intents / card.intent_temperature), decoded.actions >= 0
    in_scope = of_intents = tf.ones_like(log_p[:, 0])
    if model.scope:
        outside = out_of_scope_mask(grammar).astype("float32")
        top = tf.reduce_max(tf.pad(chances * (1 - outside), [[0, 0], [0, 1]]), 1)
        of_others = tf.maximum(1 - tf.reduce_sum(chances * outside, 1), 0)
        in_scope = of_intents = tf.minimum(_in_scope(model.scope, decoded.vectors, top), of_others)
    if grammar.intents:
        of_intents *= tf.gather(chances, decoded.actions[:, 0] - 1, batch_dims=1)
    if not model.scope:
        return in_scope, of_intents, _confidence(card.confidence_weights, log_p, steps)
    if not grammar.has_slots:
        return in_scope, of_intents, of_intents
    steps &= tf.range(tf.shape(steps)[1]) >= int(bool(grammar.intents))
    opens = (decoded.actions > len(grammar.intents)) & (decoded.actions < len(grammar.symbols))
    is_settled = _has_intent(
        decoded, [name in grammar.slotless_intents for name in grammar.intents]
    )
    rest = tf.where(
        tf.reduce_any(opens, 1) & bool(grammar.intents),
        _confidence(card.confidence_weights, log_p, steps),
        tf.where(is_settled, 1.0, _confidence(card.slotless_weights, log_p, steps)),
    )
    return in_scope, of_intents, of_intents * _limited(rest, _doubtful_steps(model, decoded))


def _doubtful_steps(model: Parser, decoded: Decoded) -> Tensor:
    """Marks the steps that open a label inside one that never held it."""
    if (doubtful := model.card.rules.doubtful_nestings) is None:
        return tf.zeros_like(decoded.actions, tf.bool)
    actions, size = decoded.actions, tf.shape(decoded.actions)[1]
    symbols = tf.where((actions >= 0) & (actions < len(doubtful)), actions, CLOSE)
    depths = tf.cumsum(tf.sign(symbols) - tf.cast(actions == CLOSE, tf.int32), 1)
    # Sorted by depth and then by step, a label's outer one is the last before its place a level up.
    places = depths * size + tf.range(size)
    opening = tf.sort(tf.where(symbols > 0, places, 0), 1)
    outer = tf.gather(
        opening, tf.maximum(tf.searchsorted(opening, places - size) - 1, 0), batch_dims=1
    )
    outer = tf.gather(symbols, outer % size, batch_dims=1)
    return tf.gather_nd(doubtful, tf.stack([outer, symbols], 2)) & (depths > 1)


def _limited(chances: Tensor, doubtful_steps: Tensor) -> Tensor:
    return tf.where(tf.reduce_any(doubtful_steps, 1), tf.minimum(chances, DOUBTFUL_SLOT), chances)


def _has_intent(decoded: Decoded, marked: Iterable[bool]) -> Tensor:
    """Says for each row whether its root is one of the marked intents."""
    roots = 1 + np.flatnonzero(list(marked)).astype(np.int32)
    return tf.reduce_any(decoded.actions[:, :1] == roots, 1)


@on_cpu()
def _ranked(names: Sequence[str], logits: Tensor) -> Tensor:
    """Returns each row's likeliest intents, as a JSON list of pairs of a name and a probability."""
    if not names:
        return tf.fill(tf.shape(logits)[:1], "[]")
    chances, order = tf.math.top_k(tf.nn.softmax(logits), min(len(names), RANKED_INTENTS))
    quoted = tf.gather([json.dumps(name, ensure_ascii=False) for name in names], order)
    pairs = tf.strings.join(["[", quoted, ", ", tf.as_string(chances, precision=6), "]"])
    return "[" + tf.strings.reduce_join(pairs, 1, separator=", ") + "]"


def _in_scope(scope: Scope, vectors: Tensor, top: Tensor) -> Tensor:
    unit = tf.math.l2_normalize(vectors - scope.centre, 1)
    similarities = tf.matmul(unit, scope.vectors, transpose_b=True)
    kinds = scope.is_related, ~scope.is_related
    nearest = (tf.reduce_max(tf.nn.relu(tf.where(kind, similarities, 0.0)), 1) for kind in kinds)
    features = tf.stack([tf.ones_like(top), *nearest, top], 1)
    to_related, to_unrelated = (tf.maximum(1 - features[:, i], LEAST_DISTANCE) for i in (1, 2))
    chances = tf.sigmoid(tf.linalg.matvec(features, scope.weights.astype("float32")))
    return tf.minimum(chances, to_unrelated / to_related)


def _confidence(weights: Sequence[float], log_probabilities: Tensor, steps: Tensor) -> Tensor:
    """Computes `parsing.confidence.confidence` for the marked steps of each row."""
    log_p = tf.where(steps, log_probabilities, 0.0)
    doubts = [LEAST_DOUBT - reduce(log_p, 1) for reduce in (tf.reduce_min, tf.reduce_sum)]
    lengths = tf.math.count_nonzero(steps, 1, dtype=tf.float32)
    features = tf.math.log(tf.stack([*doubts, lengths], 1))
    return tf.sigmoid(weights[0] + tf.linalg.matvec(features, tf.constant(weights[1:])))
