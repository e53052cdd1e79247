"""Trees become actions and come back, and the grammar allows trees and nothing else."""

import functools
from itertools import pairwise

import numpy as np
import pytest
import tensorflow as tf

import loras_keras as lk
from loras_keras.parsing.backbones.loading import load_backbone
from loras_keras.parsing.data.jsonl import to_json
from loras_keras.parsing.data.trees.tree import leaves, parse_tree, signature, squeeze
from loras_keras.parsing.grammars.grammar import IMPOSSIBLE
from loras_keras.parsing.grammars.top import TopGrammar
from loras_keras.parsing.grammars.top_actions import to_actions, to_tree
from loras_keras.parsing.networks.pointer_generator import PointerGenerator
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.tokenizers.byte_pairs import BytePairs
from loras_keras.parsing.training.batches import collate
from tests.helpers import example

KINDS = {
    "flat": "[IN:A [SL:X go ] [SL:Y now ] ]",
    "unordered": "[IN:A [SL:Y now ] [SL:X go ] ]",
    "loose": "[IN:A go [SL:Y now ] ]",
    "complete": "[IN:A go [SL:X [IN:B home [SL:Y now ] ] ] ]",
    "nested": "[IN:A [SL:X [IN:B [SL:Y now ] ] ] [SL:Y [IN:B ] ] ]",
}
TEXTS = ["go home now", "x", "unheard-of 東京 [words], 10am"]


@pytest.fixture(scope="module")
def tokenizer():
    return BytePairs.learn([row.utterance for row in lk.data.read("demo", "train")], 400)


@functools.cache
def tiny_backbone():
    return load_backbone("tiny", TEXTS)


def round_trip(examples, tokenizer):
    """Returns how many rows are unreachable, and checks all the others."""
    grammar = TopGrammar.learn(examples)
    network, reachable = PointerGenerator(tiny_backbone(), grammar, make_settings({})), []
    for one, row in zip(examples, tokenizer.rows([e.utterance for e in examples]), strict=True):
        actions = to_actions(one.tree, row, grammar.index)
        if IMPOSSIBLE not in actions:
            tree = to_tree(actions, one.utterance, row, grammar.symbols)
            assert signature(tree) == signature(one.tree)
            reachable.append((one.utterance, network.target(tree, row, actions)))

    reachable.sort(key=lambda pair: len(pair[1]["actions"]))
    for first in range(0, len(reachable), 4096):
        texts, targets = zip(*reachable[first : first + 4096], strict=True)
        tokens, batch = tokenizer(tf.constant(texts)), collate(targets, tokenizer.pad_id)
        state = grammar.decoding.start(tokens, 1)
        for step, action in enumerate(batch["actions"].T):
            live = step < batch["steps"]
            assert np.array_equal(grammar.decoding.finished(state)[:, 0], ~live)
            assert (
                grammar.decoding.allowed(state, tokens, tokenizer)
                .numpy()[live, 0, action[live]]
                .all()
            )
            for key in ("previous", "cursor", "depth"):
                assert np.array_equal(getattr(state, key).numpy()[live, 0], batch[key][live, step])
            state = grammar.decoding.advance(state, tf.constant(action[:, None]))
    return len(examples) - len(reachable)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_tree_comes_back(tokenizer, kind):
    assert round_trip([example("go home now", KINDS[kind])], tokenizer) == 0


def test_demo_comes_back(tokenizer):
    assert round_trip(lk.data.read("demo"), tokenizer) == 0


def test_a_boundary_inside_a_word_is_unreachable(tokenizer):
    rows = [example("todays 10am", f"[IN:A [SL:X {value} ] ]") for value in ("today", "10")]
    assert round_trip(rows, tokenizer) == 1


def test_an_empty_slot_is_read_and_is_unreachable(tokenizer, tmp_path):
    """TOPv2 has some."""
    row = example("go home", "[IN:A go [SL:X ] [SL:Y home ] ]")
    (tmp_path / "rows.jsonl").write_text(to_json(row))
    assert lk.data.read(tmp_path / "rows.jsonl")[0].tree == row.tree
    assert round_trip([row, example("go home", "[IN:A go [SL:Y home ] ]")], tokenizer) == 1


@pytest.mark.parametrize("name", ["snips", "atis", pytest.param("topv2", marks=pytest.mark.slow)])
@pytest.mark.ci
def test_public_sets_come_back(data_dir, name):
    rows = lk.data.read(name)
    unreachable = round_trip(rows, BytePairs.learn([row.utterance for row in rows], 2000))
    print(f"{name}: {unreachable} of {len(rows)} rows are unreachable")
    assert len(rows) == {"snips": 14484, "atis": 5871, "topv2": 180542}[name]
    assert unreachable < 0.001 * len(rows)


@pytest.mark.parametrize("kind", KINDS)
def test_any_allowed_walk_ends_in_a_well_formed_tree(tokenizer, kind):
    grammar = TopGrammar.learn([example("go home now", KINDS[kind])])
    tokens, generator = tokenizer(tf.constant(TEXTS)), np.random.default_rng(0)
    state, steps = grammar.decoding.start(tokens, 60), []
    # Each walk has its own likings, so that some never close a bracket unless they must.
    likings = 3 * generator.normal(size=grammar.decoding.allowed(state, tokens, tokenizer).shape)
    while not np.all(finished := grammar.decoding.finished(state)):
        allowed = grammar.decoding.allowed(state, tokens, tokenizer).numpy()
        assert allowed.any(-1).all()
        action = np.where(allowed, likings + generator.gumbel(size=allowed.shape), -np.inf).argmax(
            -1
        )
        steps.append(np.where(finished, 0, action).astype("int32"))
        state = grammar.decoding.advance(state, tf.constant(steps[-1]))
        assert len(steps) < 200

    for text, row, walks in zip(TEXTS, tokenizer.rows(TEXTS), np.stack(steps, -1), strict=True):
        for walk in walks:
            tree = to_tree(walk.tolist(), text, row, grammar.symbols)
            assert str(parse_tree(str(tree))) == str(tree)
            words = sorted(leaves(tree), key=lambda leaf: leaf.start)
            assert all(a.end <= b.start for a, b in pairwise(words))
            assert all(leaf.text == text[leaf.start : leaf.end] for leaf in words)
            assert not grammar.ordered or words == list(leaves(tree))
            assert not grammar.complete or squeeze("".join(w.text for w in words)) == squeeze(text)
            assert grammar.max_depth > 2 or all(len(slot.children) == 1 for slot in tree.slots)
