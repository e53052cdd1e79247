"""Every registered family, network, grammar and smoothing method passes the same checks."""

import functools
import itertools

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from pydantic import TypeAdapter

import loras_keras as lk
from loras_keras.methods import METHODS
from loras_keras.parsing.backbones import FAMILIES
from loras_keras.parsing.backbones.loading import load_backbone
from loras_keras.parsing.data.trees.logical_form import parse_form
from loras_keras.parsing.grammars import GRAMMARS, learn_grammar
from loras_keras.parsing.networks import NETWORKS, choose_network
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training import defaults
from loras_keras.parsing.training.batches import collate, make_targets
from loras_keras.parsing.training.objective import Objective
from tests.helpers import example

ROWS = {
    "top": [
        example("go to new york", "[IN:GO [SL:TO new york ] ]"),
        example("is it wet in bath today", "[IN:RAIN [SL:IN bath ] [SL:DAY today ] ]"),
    ],
    "sexpr": [
        lk.data.Example("add 1", parse_form("( call SW.add ( number 1 ) )")),
        lk.data.Example("drop all on monday", parse_form("( call SW.drop ( ( en.mon ) ) all )")),
    ],
}


def with_each_network(names):
    """Returns all pairs. The quick ones give each name one network, in turn."""
    quick = set(zip(names, itertools.cycle(reversed(list(NETWORKS)))))
    return [
        pytest.param(*pair, marks=[] if pair in quick else pytest.mark.slow)
        for pair in itertools.product(names, NETWORKS)
    ]


def rows_for(network):
    return ROWS[GRAMMARS.name_of(NETWORKS[network].grammar_class)]


@functools.cache
def tiny(family):
    name = next(name for name, preset in FAMILIES[family].presets.items() if not preset.source)
    return load_backbone(name, [row.utterance for rows in ROWS.values() for row in rows] * 2)


def build(backbone, name):
    grammar = learn_grammar(rows := rows_for(name))
    return choose_network(name, type(backbone), grammar, rows)(backbone, grammar, make_settings({}))


def losses_and_gradients(network, rows, **settings):
    settings = defaults.complete(make_settings({"backbone": "tiny"} | settings), len(rows))
    objective = Objective(network, settings, targets := make_targets(rows, network))
    objective.compile("sgd")
    batch = collate(targets, network.tokenizer.pad_id)
    with tf.GradientTape() as tape:
        losses = objective.call(tf.nest.map_structure(tf.constant, batch))
    return losses.numpy(), tape.gradient(losses, objective.trained_weights())


@pytest.mark.parametrize("name", GRAMMARS)
def test_a_grammar_gives_its_trees_back_and_survives_storage(name):
    rows, tokenizer = ROWS[name], tiny("bart").tokenizer
    grammar, adapter = learn_grammar(rows), TypeAdapter(GRAMMARS[name])
    assert type(grammar) is GRAMMARS[name]
    assert adapter.validate_json(adapter.dump_json(grammar)) == grammar
    assert learn_grammar(rows[:1]).joined(learn_grammar(rows[1:])).symbols == grammar.symbols
    for row, tokens in zip(rows, tokenizer.rows([r.utterance for r in rows]), strict=True):
        actions = grammar.actions(row.tree, tokens, tokenizer)
        assert str(grammar.tree(actions, row.utterance, tokens, tokenizer)) == str(row.tree)


@pytest.mark.parametrize(("family", "name"), with_each_network(FAMILIES))
def test_any_family_serves_any_network_or_is_refused(family, name):
    backbone, rows = tiny(family), rows_for(name)
    if name == "vocabulary_generator" and not backbone.has_decoder:
        with pytest.raises(lk.InputError, match="need a BART backbone"):
            build(backbone, name)
        return
    network = build(backbone, name)
    weights = network.named_weights()
    assert sorted(map(id, weights.values())) == sorted(map(id, network.weights))
    assert network.labelled_rows().keys() <= weights.keys()

    # A second network has other layer names in Keras, and the same names and shapes in storage.
    tokenizer = type(backbone.tokenizer)(**backbone.tokenizer.config())
    again = build(FAMILIES[family].untrained(backbone.sizes, tokenizer), name).named_weights()
    assert [(n, w.shape) for n, w in again.items()] == [(n, w.shape) for n, w in weights.items()]

    losses, gradients = losses_and_gradients(network, rows)
    assert np.all(losses > 0)
    assert [name for name, gradient in gradients.items() if gradient is None] == []
    decoded = network.predict(tokenizer(tf.constant([rows[0].utterance])), 1)
    (tokens,), actions = tokenizer.rows([rows[0].utterance]), decoded.actions[0].numpy().tolist()
    assert str(network.grammar.tree(actions, rows[0].utterance, tokens, tokenizer))


@pytest.mark.parametrize(("method", "name"), with_each_network(METHODS))
def test_any_smoothing_method_trains_any_network(method, name):
    network, hard = on_bart(name)
    losses, gradients = losses_and_gradients(network, rows_for(name), smoothing=method, alpha=0.3)
    assert np.all(losses != hard) == (method != "none")
    assert all(np.isfinite(tf.convert_to_tensor(gradient)).all() for gradient in gradients.values())
    unsmoothed = {"smoothing": method, "alpha": 0, "eta": 0}
    if method != "robust":  # whose value is no cross-entropy
        assert_allclose(losses_and_gradients(network, rows_for(name), **unsmoothed)[0], hard, 1e-5)


@functools.cache
def on_bart(name):
    network = build(tiny("bart"), name)
    return network, losses_and_gradients(network, rows_for(name), smoothing="none")[0]
