"""The SavedModel's function: strings in, and trees out."""

from collections.abc import Sequence

import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.confidence import LEAST_DOUBT
from loras_keras.parsing.tokenizers.tokenizer import Tokens
from loras_keras.parsing.trained_model import TrainedModel

_WITHOUT_A_TREE = {"tree": "", "intent": "", "slots": "[]", "confidence": 0.0, "fallback": True}


def make_module(model: TrainedModel) -> tf.Module:
    """Returns a module that holds the network's weights, and `serve`."""
    card, network, tokenizer = model.card, model.network, model.network.tokenizer

    def parse(texts: Tensor, tokens: Tokens) -> dict[str, Tensor]:
        decoded = network.predict(tokens, card.settings.beam)
        log_p = decoded.log_probabilities
        of_trees = _confidence(card.confidence_weights, log_p, decoded.actions >= 0)

        def slot_confidence(rows: Tensor, steps: Tensor) -> Tensor:
            of_slots = _confidence(card.slot_weights, tf.gather(log_p, rows), steps)
            return tf.maximum(of_slots, tf.gather(of_trees, rows))

        return {
            **network.grammar.render(decoded.actions, texts, tokens, tokenizer, slot_confidence),
            "confidence": of_trees,
            "fallback": of_trees < (card.threshold or 0.0),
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


def _confidence(weights: Sequence[float], log_probabilities: Tensor, steps: Tensor) -> Tensor:
    """Computes `parsing.confidence.confidence` for the marked steps of each row."""
    log_p = tf.where(steps, log_probabilities, 0.0)
    doubts = [LEAST_DOUBT - reduce(log_p, 1) for reduce in (tf.reduce_min, tf.reduce_sum)]
    lengths = tf.math.count_nonzero(steps, 1, dtype=tf.float32)
    features = tf.math.log(tf.stack([*doubts, lengths], 1))
    return tf.sigmoid(weights[0] + tf.linalg.matvec(features, tf.constant(weights[1:])))
