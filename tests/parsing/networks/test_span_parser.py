"""The span parser, on a tiny encoder: its trees, its loss, and its place in the product."""

import itertools
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.special import log_softmax, logsumexp

import loras_keras as lk
from loras_keras.parsing.confidence import ConfidencePrior
from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.data.holdout import digest
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.data.trees.canonical import in_form
from loras_keras.parsing.data.trees.tree import parse_tree, signature
from loras_keras.parsing.decoded import Guess
from loras_keras.parsing.engines.keras_engine import KerasEngine
from loras_keras.parsing.evaluation.rows import choose_rows, unseen_by_all
from loras_keras.parsing.grammars import learn_grammar
from loras_keras.parsing.networks.span_parser import SpanParser
from loras_keras.parsing.networks.span_writer import FoundSpans
from loras_keras.parsing.parser import Parser
from loras_keras.parsing.saved_rows import SavedRows
from loras_keras.parsing.serving.saved_model import differences
from loras_keras.parsing.serving.signature import _doubtful_steps
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training import calibration, defaults, train
from loras_keras.parsing.training.augmentation import Augmentation
from loras_keras.parsing.training.batches import collate, make_targets
from loras_keras.parsing.training.calibration import Calibration
from loras_keras.parsing.training.checkpoint import RunState
from loras_keras.parsing.training.initial_network import initial_network
from loras_keras.parsing.training.late_rows import LATE, choose_late_rows
from loras_keras.parsing.training.objective import Objective
from loras_keras.parsing.training.optimizer import make_optimizer
from tests.helpers import ROOT, SPAN_OPTIONS, example
from tests.parsing.serving.awkward import awkward_strings

ROWS, TEST = (lk.data.read(ROOT / f"examples/reminders{n}.csv") for n in ("", ".test"))
TINY = {"backbone": "tiny-compact", "network": "span_parser"}
COMPLETE = [
    example(
        "go to my home now", "[IN:GO go to [SL:TO [IN:HOME [SL:OF my ] home ] ] [SL:AT now ] ]"
    ),
    example("x and y z", "[IN:GO [SL:TO [IN:HOME x ] and [IN:SEE [SL:OF y z ] ] ] ]"),
    example("home", "[IN:SEE [SL:TO [IN:HOME [SL:OF home ] ] ] ]"),
    example("hi there", "[IN:HI hi there ]"),
]
STYLES = {"all words": COMPLETE, "decoupled": in_form(COMPLETE, "decoupled"), "markup": ROWS}


def untrained(rows, **settings):
    chosen = defaults.complete(make_settings(TINY | settings), len(rows))
    network, generator = (
        initial_network(rows, learn_grammar(rows), chosen),
        np.random.default_rng(0),
    )
    for weight in network.trainable_weights:
        weight.assign_add(generator.normal(0, 0.03, weight.shape))
    network.scorer.bias.assign(np.zeros(network.scorer.bias.shape))
    return network, chosen


@pytest.mark.parametrize("style", STYLES)
def test_the_spans_of_a_tree_give_that_tree(style):
    rows = STYLES[style]
    network, _ = untrained(rows)
    batch = collate(make_targets(rows, network), 0)
    spans = [batch[f"span_{name}"][:, ::-1] for name in ("starts", "widths", "chains")]
    found = FoundSpans(*map(tf.constant, spans), -tf.ones(spans[0].shape))
    actions, shares = network.writer.actions(found, tf.constant(batch["words"] - 1))
    for i, steps in enumerate(batch["steps"]):
        assert (
            actions[i][actions[i] >= 0].numpy().tolist()
            == batch["actions"][i, 1 : steps - 1].tolist()
        )
    assert_allclose(np.sum(shares, 1), -np.sum(spans[1] > 0, 1))


def test_any_scores_give_a_well_formed_tree_whatever_else_is_in_the_batch():
    network, _ = untrained(COMPLETE)
    network.scorer.bias.assign_add(np.full(network.scorer.bias.shape, 3.0))  # towards deep trees
    texts, engine = ["x " * 70, "go home " * 20, *awkward_strings(40)], KerasEngine(network)
    guesses = [(t, g) for t, g in zip(texts, engine(texts, 1), strict=True) if g.tree]
    for text, guess in guesses:
        assert signature(parse_tree(str(guess.tree))) == signature(guess.tree)
        assert network.grammar.actions(guess.tree, guess.row, network.tokenizer) == guess.actions
        assert guess.tree.label != "IN:HOME"
        assert guess.log_probabilities.max() <= 0
        assert engine([text], 1)[0].log_probabilities.sum() == pytest.approx(
            guess.log_probabilities.sum(), rel=1e-3
        )
    assert max(len(guess.tree.slots) for _, guess in guesses) > 30


def flat_sets(start, end, chains):
    if start < end:
        yield from flat_sets(start + 1, end, chains)
        for stop, chain in itertools.product(range(start + 1, end + 1), range(chains)):
            yield from (
                ((start, stop - start, chain), *rest) for rest in flat_sets(stop, end, chains)
            )
    else:
        yield ()


def test_the_loss_and_the_probabilities_follow_the_formulas(monkeypatch):
    rows = [
        example("a b c d e", "[IN:A [SL:X b c ] [SL:Y d ] ]"),
        example("f", "[IN:B [SL:X f ] ]"),
    ]
    network, settings = untrained(rows, smoothing="uniform", boundary_alpha=0.2, constrained=False)
    seen, logits = [], network.scorer.logits
    monkeypatch.setattr(network.scorer, "logits", lambda *x: seen.append(logits(*x)) or seen[-1])
    targets = make_targets(rows, network)
    batch = tf.nest.map_structure(tf.constant, collate(targets, 0))
    with tf.GradientTape() as tape:
        loss = Objective(network, settings, targets).call(batch)[0] * 2
    cells = [(start, width) for start in range(5) for width in range(1, 6 - start)]
    decoded = network.heads(network.read(batch["ids"], batch["lengths"]), batch["words"] - 1, None)
    right, sets = {(1, 2, 0): 3.0, (3, 1, 1): 2.5}, list(flat_sets(0, 5, 2))  # with their margins

    def smoothed(log_p, label):
        return -0.9 * log_p[label] - 0.1 * log_p.mean()

    def by_formula(z):
        score = {(*cell, c): z[i, c] for i, cell in enumerate(cells) for c in range(2)}
        total = smoothed(decoded.intents[0].numpy(), 0)
        for start, width, chain in right:
            own = log_softmax([0, *z[cells.index((start, width))]])
            total += 0.5 * smoothed(own, 1 + chain)
        margins = {span[:2]: margin for span, margin in right.items()}
        score = {span: x - margins.get(span[:2], 0) for span, x in score.items()}
        gold = sum(score[span] for span in right)
        for span, others in ((1, 2, 0), [(0, 3), (2, 1), (1, 1)]), ((3, 1, 1), [(3, 2)]):
            gold += sum(0.05 * (score[*other, span[2]] - score[span]) for other in others)
        return total + logsumexp([sum(score[span] for span in spans) for spans in sets]) - gold

    z = seen[0].numpy().astype(np.float64)[: len(cells)]
    assert_allclose(loss, by_formula(z), rtol=1e-5)
    steps = 1e-6 * np.eye(z.size).reshape(-1, *z.shape)
    slopes = [(by_formula(z + step) - by_formula(z - step)) / 2e-6 for step in steps]
    gradient = tf.convert_to_tensor(tape.gradient(loss, seen[0]))[: len(cells)]
    assert_allclose(np.ravel(gradient), slopes, atol=1e-5)

    z = seen[1].numpy()  # under the predicted intent
    log_p = log_softmax([sum(z[cells.index(s[:2]), s[2]] for s in spans) for spans in sets])
    of_spans = [logsumexp(log_p[[span in s for s in sets]]) for span in sets[log_p.argmax()]]
    assert_allclose(np.sum(decoded.log_probabilities[0, 1:]), log_p.max(), rtol=1e-5)
    assert_allclose(decoded.choice_log_probabilities[0, 1 : 1 + len(of_spans)], of_spans, rtol=1e-5)


def test_annealing_takes_boundary_smoothing_away_too():
    def losses(step, **smoothing):
        settings = make_settings(TINY | {"epochs": 10, "boundary_alpha": 0} | smoothing)
        network, _ = untrained(COMPLETE, **settings.model_dump(exclude_unset=True))
        for ours, theirs in zip(network.weights, first.weights, strict=True):
            ours.assign(theirs)
        objective = Objective(network, defaults.complete(settings, 4), targets)
        objective.prepare(make_optimizer(1e-3, 10, 0))
        objective.optimizer.iterations.assign(step)
        return objective.call(tf.nest.map_structure(tf.constant, collate(targets, 0)))

    first, _ = untrained(COMPLETE)
    targets, annealed = make_targets(COMPLETE, first), {"boundary_alpha": 0.4, "final_alpha": 0.025}
    assert_allclose(losses(0, **annealed), losses(0, boundary_alpha=0.4), rtol=1e-5)
    assert_allclose(losses(9, **annealed), losses(9, boundary_alpha=0.1, alpha=0.025), rtol=1e-5)


def test_the_default_smoothing_is_the_one_that_the_confidence_prior_is_for():
    chosen = defaults.with_annealing(defaults.with_network_defaults(make_settings(TINY), ROWS))
    assert untrained(COMPLETE, **chosen.model_dump())[0].confidence_prior.rows
    assert not untrained(COMPLETE, smoothing="loras")[0].confidence_prior.rows


def test_early_answers_are_made_as_sure_as_final_ones():
    chances = np.log([0.2, 0.8]), np.log([0.8, 0.25, 1])
    guess = Guess(
        None, COMPLETE[0].tree, [2, 3, 0], intents=chances[0], log_probabilities=chances[1]
    )
    prior = ConfidencePrior(early_logits=2, early_doubts=0.5)
    surer = calibration._as_sure_as_at_the_end(guess, prior)
    assert_allclose(np.exp(surer.intents), [1 / 17, 16 / 17])
    assert_allclose(np.exp(surer.log_probabilities), [16 / 17, 0.5, 1])


def test_an_intent_that_is_never_a_root_gets_none_of_the_roots_noise():
    network, settings = untrained(COMPLETE, smoothing="uniform")
    targets = make_targets(COMPLETE, network)
    batch = tf.nest.map_structure(tf.constant, collate(targets, 0))
    with tf.GradientTape() as tape:
        losses = Objective(network, settings, targets).call(batch)
    learns = np.any(tape.gradient(losses, network.intent_head.rows), 1).tolist()
    assert dict(zip(network.grammar.intents, learns, strict=True)) == {
        "GO": True,
        "HI": True,
        "HOME": False,
        "SEE": True,
    }


def test_a_label_inside_one_that_never_held_it_is_doubted():
    grammar = learn_grammar(COMPLETE)
    model = SimpleNamespace(card=SimpleNamespace(rules=grammar))
    steps = "IN:GO SL:TO IN:HOME SL:OF x ] SL:AT x ] ] ] SL:OF x ] SL:AT x ] ]"
    actions = [grammar.index.get(step, len(grammar.symbols) + 1) for step in steps.split()]
    assert np.flatnonzero(np.less(Parser._limits(model, actions), 1)).tolist() == [6, 11]
    decoded = SimpleNamespace(actions=tf.constant([[*actions, -1], [1, 0] + [-1] * 17]))
    assert np.argwhere(_doubtful_steps(model, decoded)).tolist() == [[0, 6], [0, 11]]


def test_a_lookup_table_marks_its_values_and_an_intent_without_slots_gets_none():
    rows = [example("to a b", "[IN:GO [SL:TO a b ] ]"), example("hi", "[IN:HI ]")]
    network, _ = untrained(rows)
    network.scorer.bias.assign([-8.0])
    network.use_lexicon(Lexicon(values={"TO": ["b a b"]}))
    tokens = network.tokenizer(tf.constant(["to b a b", "to a b"]))
    for intent, expected in (0, [["b a b"], []]), (1, [[], []]):
        network._intent_logits = lambda x, i=intent: 9 * tf.one_hot([i, i], 2)
        actions = network.predict(tokens, 1).actions.numpy()
        for text, own, values in zip(("to b a b", "to a b"), actions, expected, strict=True):
            tree = network.grammar.tree(own, text, *network.tokenizer.rows([text]), None)
            assert [text[slot.start : slot.end] for slot in tree.slots] == values


@pytest.mark.parametrize(
    ("trees", "message"),
    [
        (["[IN:A ]"], "no row has a slot"),
        (["[IN:A [SL:X [IN:B ] ] ]"], "an intent in a slot has no words"),
        (["[IN:A [SL:X b ] [SL:Y a ] ]"], "not in the utterance's order"),
        (["[IN:A a [SL:X b ] ]", "[IN:A [SL:X b ] ]"], "lacks words"),
    ],
)
def test_it_refuses_what_spans_cannot_write(trees, message):
    rows = [example("a b", tree) for tree in trees]
    with pytest.raises(lk.InputError, match=message):
        SpanParser.check(None, learn_grammar(rows), rows)


def test_nothing_of_a_late_row_is_seen_before_it_joins():
    rows = [example(f"go {chr(97 + i)}", f"[IN:GO [SL:TO {chr(97 + i)} ] ]") for i in range(20)]
    network, settings = untrained(rows, rejoin=True, holdout=0.2, epochs=6, augment=1, masking=0.1)
    folds = choose_late_rows(rows, settings, ())
    targets = make_targets(rows, network, folds)
    late = {target["ids"][-2] for target in targets if target["fold"] == LATE}
    augmentation = Augmentation(rows, targets, network, settings, Lexicon())
    epochs = [augmentation.targets_of(epoch) for epoch in range(6)]
    values = [{target["ids"][-2] for target in epoch} for epoch in epochs]
    assert (len(late), {*map(len, epochs)}) == (4, {20})
    assert not late & (values[0] | values[1])
    assert late <= set().union(*values[2:])
    assert {int(target["example"]) for target in epochs[2]} == set(range(20))


def test_batches_of_long_rows_are_cut_into_parts():
    settings, long = make_settings({"batch_size": 16}), [{"lengths": 256}] * 40
    assert defaults.with_accumulation(settings, long, 1).accumulate == 4
    assert defaults.with_accumulation(settings, long, 2).accumulate == 2
    assert defaults.with_accumulation(settings, [{"lengths": 100}] * 40, 1).accumulate == 1


@pytest.fixture(scope="module")
def folder(span_folder):
    return span_folder.parent


@pytest.fixture(scope="module")
def spans(folder):
    return lk.Parser.load(folder / "model")


def test_it_learns_all_its_rows_and_is_judged_on_those_it_had_not_seen(spans, folder, caplog):
    assert lk.evaluate(spans, ROWS, "train")["frame_accuracy"] > 0.75
    assert lk.evaluate(spans, TEST)["slot_f1"] > 0.4
    caplog.clear()
    own = lk.evaluate(spans)
    assert own["rows"] == 20
    assert own["frame_accuracy"] < 0.7
    for rows in ROWS, ROWS[::-1]:
        assert lk.evaluate(spans, rows)["frame_accuracy"] == own["frame_accuracy"]
    assert "trained on" not in caplog.text
    assert len(json.loads((folder / "model.rows/early_guesses.json").read_text())) == 20


def test_without_its_rows_it_still_leaves_out_those_that_it_trained_on(folder, tmp_path):
    shared = lk.Parser.load(shutil.copytree(folder / "model", tmp_path / "model"))
    new = [lk.data.Example(row.utterance, row.tree) for row in TEST]
    assert lk.evaluate(shared, new + ROWS[:9])["rows"] == len(TEST)
    with pytest.raises(lk.InputError, match="trained on most of these rows"):
        lk.evaluate(shared, ROWS)


def test_a_report_compares_models_only_on_rows_that_neither_has_seen(spans, tmp_path):
    twin, chosen = lk.Parser.load(spans.folder), choose_rows(spans)
    twin.saved_rows = SavedRows([], {digest(row.utterance): NO_FOLD for row in ROWS[:60]})
    common = unseen_by_all([twin], chosen).rows
    assert 0 < len(common) < len(chosen.rows)
    assert not {row.utterance for row in common} & {row.utterance for row in ROWS[:60]}
    twin.saved_rows = SavedRows([], spans.saved_rows.trained_on)
    with pytest.raises(lk.InputError, match="has seen each of these rows"):
        lk.report([spans, twin], tmp_path)


def test_a_model_that_has_not_learned_its_rows_says_so(caplog):
    caplog.set_level("WARNING", "loras_keras")
    state = RunState(settings=make_settings(TINY), data_fingerprint="", history=[{}, {}])
    train._conclude(state, Calibration({}, None, [], [True] * 60, [True] * 8 + [False] * 2))
    assert not caplog.text
    train._conclude(state, Calibration({}, None, [], [True] * 60, [True, False]))
    assert "has not learned its own training rows: it gets 50%" in caplog.text
    assert "--epochs 6, or leave out --backbone" in caplog.text


@pytest.mark.ci
def test_the_export_agrees(spans, tmp_path):
    texts = [row.utterance for row in TEST] + awkward_strings(50) + ["pay " * 256]
    loaded = tf.saved_model.load(lk.export(spans, tmp_path))
    assert differences(spans, loaded.signatures["serving_default"], texts) == []


@pytest.mark.ci
def test_a_resumed_run_ends_as_the_whole_run_did(folder):
    lk.train(ROWS, folder / "resumed", resume=True, **SPAN_OPTIONS)
    for name in "/weights.safetensors", ".rows/early_guesses.json":
        assert (folder / f"model{name}").read_bytes() == (folder / f"resumed{name}").read_bytes()


@pytest.mark.ci
def test_it_grows_by_an_intent_and_a_slot_on_two_devices(folder, spans, strategy):
    new = [example(f"sing {x} loudly", f"[IN:SING [SL:SONG {x} ] ]") for x in ("abba", "jazz")]
    with strategy.scope():
        grown = lk.train(
            ROWS + new, folder / "grown", init_from=folder / "model", epochs=2, learning_rate=1e-12
        )
    texts = [row.utterance for row in ROWS]
    before, after = spans.parse(texts), grown.parse(texts)
    assert [parse.tree for parse in after] == [parse.tree for parse in before]
    old, new = (np.mean([parse.confidence for parse in parses]) for parses in (before, after))
    assert new == pytest.approx(old, abs=0.1)
    assert "SING" in grown.card.rules.intents


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"xla": True}, {"smoothing": "loras", "accumulate": 3}])
def test_it_trains_with_other_settings(settings, tmp_path):
    parser = lk.train(ROWS, tmp_path / "model", **SPAN_OPTIONS | settings)
    assert lk.evaluate(parser, ROWS, "train")["frame_accuracy"] > 0.8
