"""The SavedModel's function: strings in, and trees out."""

from collections.abc import Sequence

import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.confidence import LEAST_DOUBT
from loras_keras.parsing.grammars import top_text as text
from loras_keras.parsing.grammars.logical_forms import FormGrammar
from loras_keras.parsing.predictor import Predictor
from loras_keras.parsing.storage import Card
from loras_keras.parsing.tokenizers.tokenizer import Tokens

_WITHOUT_A_TREE = {"tree": "", "intent": "", "slots": "[]", "confidence": 0.0, "fallback": True}


def make_module(predictor: Predictor, card: Card) -> tf.Module:
    """Returns a module that holds the network's weights, and `serve`."""
    tokenizer, network = predictor.tokenizer, predictor.network
    symbols = network.grammar.symbols

    def parse(texts: Tensor, tokens: Tokens) -> dict[str, Tensor]:
        decoded = network.predict(tokens, card.settings.beam)
        whole = _confidence(
            card.confidence_weights, decoded.log_probabilities, decoded.actions >= 0
        )
        judged = {"confidence": whole, "fallback": whole < (card.threshold or 0.0)}
        if isinstance(network.grammar, FormGrammar):
            return {"tree": text.forms(decoded.actions, network.grammar, tokenizer), **judged}
        steps = text.read_steps(decoded.actions, tokens, len(symbols))
        slots = text.find_slots(steps, symbols)
        rows, log_p = slots.opened[:, 0], decoded.log_probabilities
        sure = _confidence(card.slot_weights, tf.gather(log_p, rows), slots.steps)
        sure = tf.maximum(sure, tf.gather(whole, rows))
        return {
            "tree": text.trees(texts, steps, symbols),
            "intent": text.intents(steps, symbols),
            "slots": text.slots(texts, steps, symbols, slots, sure),
            **judged,
        }

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "utterance")], autograph=False)
    def serve(utterance: Tensor) -> dict[str, Tensor]:
        tokens = tokenizer(utterance)
        usable = tf.where(tf.equal(tokens.errors, ""))
        blank = {key: tf.fill(tf.shape(utterance), x) for key, x in _WITHOUT_A_TREE.items()}

        def filled() -> dict[str, Tensor]:
            rows = tf.nest.map_structure(lambda x: tf.gather_nd(x, usable), (utterance, tokens))
            found = parse(*rows)
            return blank | {
                key: tf.tensor_scatter_nd_update(blank[key], usable, found[key]) for key in found
            }

        return {**tf.cond(tf.size(usable) > 0, filled, lambda: blank), "error": tokens.errors}

    module = tf.Module()
    module.weights, module.serve = [weight.value for weight in network.weights], serve
    return module


def _confidence(weights: Sequence[float], log_probabilities: Tensor, steps: Tensor) -> Tensor:
    """`models.confidence.confidence` for the marked steps of each row."""
    log_p = tf.where(steps, log_probabilities, 0.0)
    doubts = [LEAST_DOUBT - reduce(log_p, 1) for reduce in (tf.reduce_min, tf.reduce_sum)]
    lengths = tf.math.count_nonzero(steps, 1, dtype=tf.float32)
    features = tf.math.log(tf.stack([*doubts, lengths], 1))
    return tf.sigmoid(weights[0] + tf.linalg.matvec(features, tf.constant(weights[1:])))
