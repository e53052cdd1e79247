"""The network of `compact` and `multilingual`, on a tiny encoder, as a member of the product."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import loras_keras as lk
from loras_keras.parsing.cli.app import app
from loras_keras.parsing.grammars import learn_grammar
from loras_keras.parsing.serving.saved_model import differences
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training import defaults
from loras_keras.parsing.training.batches import collate, make_targets
from loras_keras.parsing.training.checkpoint import Checkpoint
from loras_keras.parsing.training.initial_network import initial_network
from loras_keras.parsing.training.objective import Objective
from tests.helpers import example
from tests.parsing.serving.awkward import awkward_strings

FLAT = [row for row in lk.data.read("demo") if str(row.tree).count("[IN:") == 1]
ROWS = [row for row in FLAT if row.split == "train"][:160]
TEST = [row for row in FLAT if row.split == "test"][:100]
OPTIONS = {
    "backbone": "tiny-compact",
    "ensemble": 3,
    "epochs": 12,
    "learning_rate": 0.01,
    "dropout": 0.1,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Keeps a checkpoint of the run too, as that of a model named `resumed`."""
    folder, save = tmp_path_factory.mktemp("compact"), Checkpoint.save

    def save_and_copy(checkpoint, state, *arrays):
        save(checkpoint, state, *arrays)
        if state.step == 47:
            shutil.copytree(checkpoint.folder, folder / "resumed.checkpoint")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_and_copy)
        lk.train(ROWS, folder / "model", checkpoint_steps=47, **OPTIONS)
    return folder


@pytest.fixture(scope="module")
def compact(folder):
    return lk.Parser.load(folder / "model")


def test_it_learns_and_scores_itself_on_all_its_rows(compact, caplog):
    tested, own = lk.evaluate(compact, TEST), lk.evaluate(compact)
    assert tested["intent_accuracy"] > 0.85
    assert tested["slot_f1"] > 0.6
    caplog.clear()
    assert (own["rows"], own) == (len(ROWS), lk.evaluate(compact, ROWS) | {"scored": own["scored"]})
    assert own["frame_accuracy"] < lk.evaluate(compact, ROWS, "train")["frame_accuracy"]
    assert lk.evaluate(compact, ROWS[::-1])["frame_accuracy"] == own["frame_accuracy"]
    assert "trained on" not in caplog.text


def test_without_its_lists_of_rows_it_warns_and_still_takes_a_value(folder, tmp_path, caplog):
    shared = lk.Parser.load(shutil.copytree(folder / "model", tmp_path / "model"))
    assert lk.choose_threshold(shared, value=0.5)["threshold"] == 0.5
    assert lk.choose_threshold(shared, precision=0)["threshold"] is None
    with pytest.raises(lk.InputError, match=r"trained on most of these rows.* without .*\.rows"):
        lk.choose_threshold(shared, ROWS[1:])
    lk.evaluate(shared, TEST[:9])
    assert "training rows are unknown" in caplog.text


def test_the_confidence_is_bounded_and_ignores_capitals(compact):
    texts = [row.utterance for row in TEST]
    for parse, loud in zip(*map(compact.parse, (texts, map(str.upper, texts))), strict=True):
        assert parse.confidence <= parse.in_scope * dict(parse.intents)[parse.intent] + 1e-9
        assert loud.tree.lower() == parse.tree.lower()
        assert loud.confidence == pytest.approx(parse.confidence, abs=1e-4)


def test_junk_is_less_in_scope_than_most_messages(compact):
    usual = np.quantile([p.in_scope for p in compact.parse(r.utterance for r in TEST)], 0.2)
    junk = compact.parse(["...", "hmm", "42", "1999", "zxqv"])
    assert max(parse.in_scope for parse in junk) < usual


@pytest.mark.ci
def test_the_export_agrees_and_follows_a_threshold_on_the_intent(compact, tmp_path):
    lk.choose_threshold(compact, value=0.8, intent_only=True)
    texts = [row.utterance for row in TEST[:30]] + awkward_strings(50)
    parses = compact.parse(texts)
    assert any(not parse.fallback and parse.confidence < 0.8 for parse in parses)
    assert any(parse.fallback and not parse.error for parse in parses)
    loaded = tf.saved_model.load(lk.export(compact, tmp_path))
    assert differences(compact, loaded.signatures["serving_default"], texts) == []
    lk.choose_threshold(compact, precision=0)


@pytest.mark.slow
def test_a_resumed_run_ends_as_the_whole_run_did(folder, compact):
    lk.train(ROWS, folder / "resumed", resume=True, **OPTIONS)
    whole, resumed = (
        (folder / n / "weights.safetensors").read_bytes() for n in ("model", "resumed")
    )
    assert whole == resumed


@pytest.mark.slow
def test_it_grows_by_an_intent_and_a_slot_on_two_devices(folder, compact, strategy):
    new = [example(f"sing {x} loudly", f"[IN:SING [SL:SONG {x} ] ]") for x in ("abba", "jazz")]
    with strategy.scope():
        grown = lk.train(
            ROWS + new, folder / "grown", init_from=folder / "model", epochs=1, learning_rate=1e-12
        )
    old, now = (parser.network for parser in (compact, grown))
    for name, labels in old.labelled_rows().items():
        if name != old.intent_head.rows.path:  # whose n-grams have moved
            places = [list(now.labelled_rows()[name]).index(label) for label in labels]
            assert_allclose(
                now.named_weights()[name].numpy()[places], old.named_weights()[name], 1e-5, 1e-8
            )
    assert lk.evaluate(grown, TEST)["intent_accuracy"] > 0.8
    assert "SING" in now.grammar.intents


def test_a_member_learns_nothing_from_its_own_fold():
    settings = defaults.complete(make_settings(OPTIONS | {"smoothing": "none"}), 4)
    network = initial_network(ROWS[:4], learn_grammar(ROWS[:4]), settings)
    targets = make_targets(ROWS[:4], network, [1] * 4)[:4]
    objective = Objective(network, settings, targets)
    with tf.GradientTape() as tape:
        losses = objective.call(tf.nest.map_structure(tf.constant, collate(targets, 0)))
    heads = [network.intent_head.rows, network.tag_head.rows]
    for gradient in tape.gradient(losses, heads):
        assert np.any(gradient, (0, 2)).tolist() == [True, False, True]


@pytest.mark.slow
def test_cross_validation_scores_each_row_once(tmp_path, capsys):
    lines = [f"{word} {i},{word}" for word in ("water", "prune") for i in range(6)]
    (tmp_path / "rows.csv").write_text("\n".join(["utterance,intent", *lines]))
    flags = ["--set", "backbone=tiny-compact", "--set", "epochs=10", "--json"]
    app(["evaluate", "--folds", "2", str(tmp_path / "rows.csv"), *flags], standalone_mode=False)
    scores = json.loads(capsys.readouterr().out)
    assert (scores["rows"], scores["intent_accuracy"]) == (12, 1)
    with pytest.raises(lk.InputError, match="got 20 folds and 12 rows"):
        lk.cross_validate(tmp_path / "rows.csv", 20)
