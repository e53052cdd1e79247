"""The RoBERTa parser, the tagger, and the generator of logical forms."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.special import log_softmax

import loras_keras as lk
from loras_keras.errors import InputError
from loras_keras.parsing.backbones.loading import load_backbone
from loras_keras.parsing.data.trees.logical_form import parse_form
from loras_keras.parsing.engines.keras_engine import KerasEngine
from loras_keras.parsing.grammars import learn_grammar
from loras_keras.parsing.grammars.top_choices import NO_TAG, tags_of
from loras_keras.parsing.networks import choose_network
from loras_keras.parsing.networks.tagger import Tagger
from loras_keras.parsing.networks.tagging_network import tag_names
from loras_keras.parsing.serving.saved_model import differences
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training import defaults
from loras_keras.parsing.training.batches import collate, make_targets
from loras_keras.parsing.training.objective import Objective
from tests.helpers import example
from tests.parsing.serving.awkward import awkward_strings

PLACES, DAYS = ["york", "new york", "leeds", "bath"], ["monday", "friday", "next week"]
TREES = [
    example(text.format(place, day), tree.format(place, day))
    for place, day in itertools.product(PLACES, DAYS)
    for text, tree in [
        ("go to {} on {}", "[IN:GO [SL:TO {} ] [SL:DAY {} ] ]"),
        ("is it wet in {} {}", "[IN:RAIN [SL:IN {} ] [SL:DAY {} ] ]"),
    ]
]
FORMS = [
    lk.data.Example(
        f"{verb} {i} {day}", parse_form(f"( call SW.{verb} ( number {i} ) ( ( en.{day} ) ) )")
    )
    for verb, i, day in itertools.product(["add", "drop"], [1, 2, 2004, 5], ["mon", "tue", "wed"])
]
TEXTS = ["go to new york on monday", "hi", "wettest bathtubs, leeds friday"]
EXACT = {"precision": "float32"}
KINDS = {"tiny-roberta": TREES, "tiny-tagger": TREES, "tiny": FORMS}


def default_network(backbone, rows):
    grammar = learn_grammar(rows)
    return choose_network(None, type(backbone), grammar, rows)(backbone, grammar, make_settings({}))


def untrained(backbone, rows):
    start = load_backbone(backbone, [row.utterance for row in rows])
    network, generator = default_network(start, rows), np.random.default_rng(0)
    for weight in network.weights:
        weight.assign_add(generator.normal(0, 0.1, weight.shape))
    return start.tokenizer, start.model, network


@pytest.mark.parametrize("name", ["tiny-roberta", "tiny-tagger"])
def test_the_encoder_equals_the_keras_nlp_backbone(name):
    tokenizer, backbone, network = untrained(name, TREES)
    tokens = tokenizer(tf.constant(TEXTS))
    real = tokens.ids != tokenizer.pad_id
    inputs = {"token_ids": tokens.ids, "padding_mask": real}
    if name == "tiny-tagger":
        expected = backbone(inputs | {"segment_ids": 0 * tokens.ids})["sequence_output"]
    else:
        expected = backbone(inputs)
    # keras-nlp's BERT has an approximate GELU, where its weights' makers had the exact one.
    assert_allclose(
        network.read(tokens.ids, tokens.lengths).states[real], expected[real], atol=3e-3
    )
    factors, pretrained = network.learning_rate_factors(), set(map(id, backbone.weights))
    assert list(factors) == [
        n for n, w in network.named_weights().items() if id(w) not in pretrained
    ]
    for weight, factor in factors.items():
        assert factor == (2 if re.match(r"decoder/\d|copied_state", weight) else 10), weight


def random_logits(logits):
    return lambda *x: [tf.random.stateless_normal(tf.shape(z), [0, 0]) for z in logits(*x)]


@pytest.mark.parametrize(("complete", "constrained"), [(False, False), (False, True), (True, True)])
def test_any_tags_give_the_tree_that_a_plain_reading_gives(complete, constrained):
    rows = [example("a b c", "[IN:A a [SL:X b ] [SL:Y c ] ]")] if complete else TREES
    tokenizer, _, network = untrained("tiny-tagger", rows)
    network.logits, network.constrained = random_logits(network.logits), constrained
    names, texts = tag_names(network.grammar), [*TEXTS, *awkward_strings(60)]
    guesses = [(t, g) for t, g in zip(texts, KerasEngine(network)(texts, 1), strict=True) if g.tree]
    for text, guess in guesses:
        words = sorted({*zip(guess.row.starts[1:-1], guess.row.ends[1:-1], strict=True)})
        slots, before = [], "O"
        for (start, end), tag in zip(words, (names[i] for i in guess.choices[1:]), strict=True):
            if tag != "O" and tag[2:] == before[2:] and (tag[0] == "I" or constrained):
                slots[-1][2] = end
            elif tag != "O":
                assert tag[0] == "B" or not constrained
                slots.append([tag[2:], start, end])
            before = tag
        assert [[slot.name, slot.start, slot.end] for slot in guess.tree.slots] == slots
        assert guess.tree.name == network.grammar.intents[guess.choices[0]]
        assert guess.log_probabilities.sum() == pytest.approx(
            guess.choice_log_probabilities.sum(), 1e-4
        )
        assert network.grammar.actions(guess.tree, guess.row, tokenizer) == guess.actions
        if complete:
            assert (guess.tree.start, guess.tree.end) == (words[0][0], words[-1][1]), text
    assert {names[i][0] for _, guess in guesses for i in guess.choices[1:]} == set("OBI")


def test_the_taggers_loss_smooths_the_first_token_of_each_word_and_not_the_intent():
    tokenizer, _, network = untrained("tiny-tagger", TREES)
    row = example("go to new yorks", "[IN:GO [SL:TO new yorks ] ]")
    (target,) = make_targets([row], network)
    names, tags = tag_names(network.grammar), target["tags"]
    assert [names[tag] for tag in tags[tags != NO_TAG]] == ["O", "O", "B-TO", "I-TO"]
    assert tags.tolist()[-2:] == [NO_TAG] * 2
    unseen = example("go", "[IN:GO [SL:NEW go ] ]")
    assert tags_of(unseen.tree, *tokenizer.rows(["go"]), network.grammar)[1] < NO_TAG

    batch = collate([target], tokenizer.pad_id)
    states = network.read(batch["ids"], batch["lengths"]).states
    intents, log_p = (log_softmax(x[0], -1) for x in network.logits(states))
    words = [0.9 * log_p[i, tag] + 0.1 * log_p[i].mean() for i, tag in enumerate(tags) if tag >= 0]
    for settings in {"smoothing": "uniform"}, {"smoothing": "loras", "eta": 0}:
        model = Objective(network, defaults.complete(make_settings(settings | EXACT), 1), [target])
        assert_allclose(model(batch), -intents[0] - sum(words) / target["lengths"], rtol=1e-5)


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (
            "[IN:A [SL:X [IN:B a ] ] ]",
            "a slot holds an intent, but a tagger gives each word only one",
        ),
        ("[IN:A [SL:X b ] [SL:Y a ] ]", "in the utterance's order"),
    ],
)
def test_the_tagger_refuses_what_tags_cannot_write(tree, message):
    rows = [example("a b", tree)]
    with pytest.raises(InputError, match=message):
        Tagger.check(None, learn_grammar(rows), rows)


@pytest.mark.parametrize(
    ("backbone", "rows", "message"),
    [
        ("roberta-base", FORMS, "need a BART backbone"),
        ("bert-tagger", FORMS, "need a BART backbone"),
        ("bert-tagger", [example("go home", "[IN:GO [SL:TO [IN:HOME ] ] ]"), *TREES], "one tag"),
    ],
)
def test_a_refusal_comes_before_the_download(backbone, rows, message, tmp_path, monkeypatch):
    monkeypatch.delattr("loras_keras.parsing.training.initial_network.load_backbone")
    rows = [replace(row, split="valid" if i % 3 == 2 else "train") for i, row in enumerate(rows)]
    with pytest.raises(InputError, match=message):
        lk.train(rows, tmp_path / "model", backbone=backbone)


def test_forms_are_well_formed_and_their_loss_follows_the_formula():
    tokenizer, _, network = untrained("tiny", FORMS)
    grammar = network.grammar
    assert grammar.symbols[:5] == (")", "(", "( call SW.add", "( call SW.drop", "( en.mon")
    novel = parse_form("( call SW.add ( number 77 ) zebra )")
    assert grammar.tree(grammar.actions(novel, None, tokenizer), "", None, tokenizer) == novel
    engine = KerasEngine(network)
    for bias in [-9, 9], [-9, -9]:  # towards endless nesting, and endless words
        network.head.symbol_bias.assign(np.r_[bias, np.full(len(grammar.symbols) - 2, -9)])
        for guess in engine(TEXTS, 2):
            assert parse_form(str(guess.tree)) == guess.tree
            assert len(guess.actions) >= grammar.max_steps - 1

    targets = make_targets(FORMS[:1] + FORMS[6:7], network)
    batch, settings = collate(targets, 1), make_settings({"smoothing": "loras", "eta": 0} | EXACT)
    model = Objective(network, defaults.complete(settings, 2), targets)
    table = np.random.default_rng(0).normal(0, 0.3, model.label_embeddings.shape)
    model.label_embeddings.assign(table)
    table = np.roll(table, -tokenizer.size, 0)  # in the order of the actions
    expected = []
    for target in targets:
        states = network.forced(tf.nest.map_structure(tf.constant, collate([target], 1)))[0]
        log_p, actions = log_softmax(np.hstack(network.scores(states)), -1), target["actions"]
        noise = np.exp(log_softmax(table[actions] @ table.T, -1))
        expected.append(
            -0.9 * log_p[range(len(actions)), actions].sum() - 0.1 * (noise * log_p).sum()
        )
    assert_allclose(model(batch), np.array(expected) / batch["steps"].sum(), rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["tiny", "tiny-tagger", "tiny-roberta"])
def test_each_trains_scores_reports_and_exports(backbone, tmp_path):
    rows = KINDS[backbone]
    parser = lk.train(rows, tmp_path / "model", backbone=backbone, smoothing="loras", epochs=2)
    scores = lk.evaluate(parser, errors=tmp_path / "wrong.csv")
    (parse,) = parser.parse([rows[0].utterance])
    if rows is FORMS:
        assert str(parse_form(parse.tree)) == parse.tree
        assert (parse.intent, parse.slots, parse.intents) == ("", [], [])
        assert (scores["intent_accuracy"], scores["intents"]) == (None, {})
        with pytest.raises(InputError, match="one has logical forms"):
            lk.evaluate(parser, TREES)
    wrong = [lk.data.Example("zzz", row.tree) for row in rows[:4]]
    assert "matrix noise" in lk.report(parser, tmp_path / "report", wrong).read_text()
    loaded = tf.saved_model.load(lk.export(parser, tmp_path / "export"))
    assert differences(parser, loaded.signatures["serving_default"], awkward_strings(50)) == []


@pytest.mark.slow
@pytest.mark.parametrize("backbone", KINDS)
def test_each_learns_its_rows(backbone, tmp_path):
    options = {"epochs": 10, "batch_size": 8, "learning_rate": 5e-4}
    parser = lk.train(KINDS[backbone] * 16, tmp_path / "model", backbone=backbone, **options)
    assert lk.evaluate(parser, KINDS[backbone])["frame_accuracy"] > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("backbone", KINDS)
@pytest.mark.parametrize("smoothing", ["confusion", "structural"])
def test_each_grows_by_new_labels(backbone, smoothing, tmp_path):
    rows, options = KINDS[backbone], {"smoothing": smoothing, "epochs": 1, "accumulate": 2}
    first = rows[:12] if rows is FORMS else rows[1::2]
    old = lk.train(first, tmp_path / "old", backbone=backbone, **options)
    new = lk.train(
        rows, tmp_path / "new", init_from=tmp_path / "old", learning_rate=1e-12, xla=True, **options
    )
    networks = old.network, new.network
    for name, labels in networks[0].labelled_rows().items():
        before, after = (network.named_weights()[name].numpy() for network in networks)
        now = list(networks[1].labelled_rows()[name])
        assert len(now) > len(labels)
        assert_allclose(after[[now.index(label) for label in labels]], before, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "source"),
    [("roberta-base", "FacebookAI/roberta-base"), ("bert-tagger", "google-bert/bert-base-uncased")],
)
def test_pretrained_encoders_equal_hugging_faces(name, source):
    transformers = pytest.importorskip("transformers", reason="needs the bench extra")
    text, start = " Will it rain in Zürich's park?", load_backbone(name, [])
    inputs = transformers.AutoTokenizer.from_pretrained(source)(text, return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(source)(**inputs).last_hidden_state
    tokens = start.tokenizer(tf.constant([text]))
    assert tokens.ids.numpy().tolist() == inputs["input_ids"].tolist()
    network = default_network(start, TREES)
    assert_allclose(network.read(tokens.ids, tokens.lengths).states, expected.detach(), atol=1e-3)
