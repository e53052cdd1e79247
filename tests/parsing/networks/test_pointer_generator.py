"""Our pass over the backbone's weights, its cache and its beam search."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from loras_keras.parsing.backbones.loading import load_backbone
from loras_keras.parsing.engines.keras_engine import KerasEngine
from loras_keras.parsing.grammars.top import TopGrammar
from loras_keras.parsing.grammars.top_actions import to_actions
from loras_keras.parsing.networks.pointer_generator import PointerGenerator
from loras_keras.parsing.networks.tagging_head import BEGINS, CONTINUES, OUTSIDE, Tags, hints
from loras_keras.parsing.networks.transformer import Packing
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training.batches import collate
from tests.helpers import example

TEXTS = ["go home", "will it rain in paris tomorrow", "hi"]
GRAMMAR = TopGrammar.learn([example("go home", "[IN:A [SL:X go ] [SL:Y home ] ]")])


@pytest.fixture(scope="module")
def start():
    start, generator = load_backbone("tiny", TEXTS * 2), np.random.default_rng(0)
    for weight in start.model.weights:
        weight.assign_add(generator.normal(0, 0.1, weight.shape))
    return start


def network_on(backbone, tagging=False):
    return PointerGenerator(backbone, GRAMMAR, make_settings({"tagging": tagging}))


def outputs(backbone, ids, lengths, decoder_ids):
    """Returns the encoder's and the decoder's states, as the parser computes them."""
    network = network_on(backbone)
    memory = network.encode(ids, lengths)
    x = network.token_embedding(decoder_ids)
    target = Packing(tf.ones_like(decoder_ids, bool))
    x = target.pack(network.decoder.norm(x + network.decoder.positions(x)))
    for block, read in memory.readers:
        x = block.decode(x, target, read, memory.source)
    return memory.states, target.unpack(x)


def test_blocks_equal_the_keras_nlp_backbone_in_value_and_gradient(start):
    tokens = start.tokenizer(tf.constant(TEXTS))
    real, decoder_ids = tokens.ids != start.tokenizer.pad_id, tokens.ids[:, :3]
    inputs = {
        "encoder_token_ids": tokens.ids,
        "encoder_padding_mask": real,
        "decoder_token_ids": decoder_ids,
        "decoder_padding_mask": tf.ones_like(decoder_ids),
    }
    with tf.GradientTape(persistent=True) as tape:
        encoded, decoded = outputs(start, tokens.ids, tokens.lengths, decoder_ids)
        expected = start.model(inputs)
        ends = [x[..., 0] for x in (decoded, expected["decoder_sequence_output"])]
    assert_allclose(encoded[real], expected["encoder_sequence_output"][real], atol=1e-4)
    assert_allclose(decoded, expected["decoder_sequence_output"], atol=1e-4)
    gradients = (tape.gradient(end, start.model.trainable_weights) for end in ends)
    for pair in zip(*gradients, strict=True):
        assert_allclose(*map(tf.convert_to_tensor, pair), atol=1e-3)


def teacher_forced(network, row, sequences):
    batch = collate([network.target(None, row, actions) for actions in sequences], 1)
    log_p = tf.nn.log_softmax(network.teach(tf.nest.map_structure(tf.constant, batch))[0]).numpy()
    return [log_p[i, range(len(actions)), actions] for i, actions in enumerate(sequences)]


@pytest.mark.parametrize(("beam", "tagging"), [(1, False), (16, True)])
def test_cached_decoding_scores_as_teacher_forcing_does(start, beam, tagging):
    network = network_on(start, tagging)
    network.head.symbol_bias.assign([-1.0, 0, 3, 3])
    guesses = KerasEngine(network)(TEXTS, beam)
    assert beam > 1 or any(guess.tree.slots for guess in guesses)
    for guess in guesses:
        (expected,) = teacher_forced(network, guess.row, [guess.actions])
        assert_allclose(guess.log_probabilities, expected, atol=1e-4)
    if beam == 1:
        return

    # A beam wider than the number of trees finds the best of them all.
    single = [f"[SL:{s} {w} ]" for s in "XY" for w in ("go", "home", "go home")]
    double = [f"[SL:{a} go ] [SL:{b} home ]" for a in "XY" for b in "XY"]
    trees = [example("go home", f"[IN:A {inside} ]").tree for inside in ["", *single, *double]]
    sequences = [to_actions(tree, guesses[0].row, GRAMMAR.index) for tree in trees]
    scores = [steps.sum() for steps in teacher_forced(network, guesses[0].row, sequences)]
    assert guesses[0].actions == sequences[np.argmax(scores)]


def test_tokens_are_tagged_with_their_innermost_slot(start):
    one = example(
        "will it rain in paris tomorrow",
        "[IN:A will [SL:X [IN:A it [SL:Y rain in ] paris ] ] tomorrow ]",
    )
    (row,) = start.tokenizer.rows([one.utterance])
    target = network_on(start).target(one.tree, row, to_actions(one.tree, row, GRAMMAR.index))
    assert target["labels"][1:-1].tolist() == [0, 2, 3, 3, 2, 0]
    assert target["boundaries"][1:-1].tolist() == [
        OUTSIDE,
        BEGINS,
        BEGINS,
        CONTINUES,
        BEGINS,
        OUTSIDE,
    ]


def test_hints_are_half_the_log_probability_that_the_tags_give():
    generator = np.random.default_rng(0)
    intent, label, boundary = (
        generator.dirichlet(np.ones(size), shape) for size, shape in [(4, ()), (4, 5), (3, 5)]
    )
    tags = Tags(*(tf.constant(np.log(x)[None], tf.float32) for x in (intent, label, boundary)))
    begins, continues = boundary[:, BEGINS], boundary[:, CONTINUES]
    expected = np.ones((4, 9))
    expected[0, :4] = intent
    expected[1, :4] = sum(np.prod(1 - begins[2:j]) * begins[j] * label[j] for j in range(2, 5))
    expected[1, 0] = np.prod(1 - begins[2:])
    expected[2, 4:] = label[:, 3] * begins
    expected[3, [0, 7]] = 1 - continues[3], continues[3]
    states = [[4, 0, 3, 6]], [[0, 1, 1, 2]], [[0, 1, 2, 2]]
    assert_allclose(
        np.exp(2 * hints(tags, *map(tf.constant, states), True)[0]), expected, atol=3e-4
    )


@pytest.mark.slow
def test_bart_base_gives_the_numbers_of_hugging_face():
    """The numbers are from transformers' `BartModel` on PyTorch, for `facebook/bart-base`."""
    backbone = load_backbone("bart-base", [])
    tokens = backbone.tokenizer(tf.constant(["will it rain in Zürich tomorrow?"]))
    assert tokens.ids.numpy().tolist() == [[0, 40, 24, 1895, 11, 525, 2768, 5691, 3859, 116, 2]]
    encoded, decoded = outputs(backbone, tokens.ids, tokens.lengths, tokens.ids[:, :4])
    assert_allclose(encoded[0, 3, :4], [0.263616, 0.325347, -0.048248, -0.089440], atol=1e-4)
    assert_allclose(decoded[0, 3, :4], [-0.876057, -0.503520, -2.113925, -2.609118], atol=1e-3)
