"""A small Rasa bot with the flaws that real ones have, trained and used as its team would."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

import loras_keras as lk
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.networks.tagging_network import begins_word
from loras_keras.parsing.serving.http.replies import reply_of
from loras_keras.parsing.training.batches import encode, make_targets
from loras_keras.parsing.training.cut_words import spaced_at_slot_edges
from loras_keras.parsing.training.lookup_tables import everyday_values
from tests.helpers import example

CODES = {"IT": "Italy", "NO": "Norway", "BE": "Belgium", "AT": "Austria"}
WORDINGS = "ship it to {}", "post the box to {} please", "is {} far", "deliver to {} at once"
ITEMS = {
    "intent: ship": [
        *(text.format(f"[{name}](country)") for text in WORDINGS for name in CODES.values()),
        "to [Spain](country)[Spain](country)",
    ],
    "intent: affirm": ["ok", "ok then", "yes", "yes ok", "ok sure", "sure", "ok yes", "oh ok"],
    "intent: deny": ["no", "no thanks", "no no", "oh no"],
    "intent: out_of_scope": ["who won the cup", "who won the race", "who won the game"],
    "lookup: country": [*CODES.values(), "Turkey", "Chad"],
    **{f'synonym: "{code}"': [name] for code, name in CODES.items()},
}


def bot_rows(folder):
    items = (
        f"- {head}\n  examples: |\n" + "".join(f"    - {line}\n" for line in lines)
        for head, lines in ITEMS.items()
    )
    (folder / "nlu.yml").write_text("nlu:\n" + "".join(items))
    return lk.data.read(folder / "nlu.yml")


@pytest.fixture(scope="module")
def bot(tmp_path_factory):
    """Its validation rows are all copies of training rows."""
    folder = tmp_path_factory.mktemp("bot")
    rows = bot_rows(folder)
    rows += [replace(row, split="valid") for row in rows[:9]]
    options = {"ensemble": 3, "epochs": 25, "learning_rate": 0.01, "dropout": 0.1}
    return lk.train(rows, folder / "model", backbone="tiny-compact", **options)


def values(parser, text):
    return [(slot.value, slot.resolved) for slot in parser.parse([text])[0].slots]


def test_a_canonical_code_is_no_listed_value(bot):
    listed = {value.lower() for value in bot.card.lexicon.values["country"]}
    assert listed == {name.lower() for name in ITEMS["lookup: country"]}
    assert values(bot, "no ship it to Norway") == [("Norway", "NO")]


def test_one_doubled_slot_cuts_no_other_word(bot):
    assert bot.network.tokenizer.slot_edges == "names"
    assert values(bot, "ship it to Norwey") in ([], [("Norwey", None)])


def test_an_odd_row_is_reported_and_still_trains(bot, tmp_path, caplog):
    network, rows = bot.network, bot_rows(tmp_path)
    spaced = spaced_at_slot_edges(rows, network.tokenizer)
    (odd,) = set(spaced) - set(rows)
    assert [odd.utterance[slot.start : slot.end] for slot in odd.tree.slots] == ["Spain"] * 2
    assert odd.utterance == "to Spain Spain"
    assert "nlu.yml:20: to Spain|Spain" in caplog.text


def test_a_slot_that_ends_in_unreadable_characters_still_trains(bot):
    network, row = (
        bot.network,
        example("to Italy \ufffd at once", "[IN:ship [SL:country Italy \ufffd ] ]"),
    )
    (spaced,) = spaced_at_slot_edges([row], network.tokenizer)
    assert [(slot.start, slot.end) for slot in spaced.tree.slots] == [(3, 8)]
    assert isinstance(next(encode([spaced], network)), dict)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (example("ship", "[IN:ship [SL:country ] ]"), "a slot is empty"),
        (example("no " * 300, "[IN:deny ]"), "the utterance is longer than"),
    ],
)
def test_a_row_that_cannot_train_is_an_error_unless_skipped(parser, row, cause, caplog):
    rows = [lk.data.read("demo")[0], replace(row, origin="a.csv:7")]
    with pytest.raises(lk.InputError, match=f"a.csv:7: {cause}.* --skip-invalid"):
        make_targets(rows, parser.network)
    assert len(make_targets(rows, parser.network, skip_invalid=True)) == 1
    assert f"a.csv:7: {cause}" in caplog.text


def test_everyday_values_are_common_words_and_unmarked_phrases(bot):
    rows = [example("at once to New York", "[IN:ship [SL:country New York ] ]")]
    lexicon = Lexicon(values={"country": ["NO", "At Once", "New York", "Zyxistan"]})
    assert everyday_values(lexicon, rows, bot.network.tokenizer) == ["At Once", "NO"]


def test_copies_of_training_rows_do_not_calibrate(bot):
    assert {row.split for row in bot.saved_rows.held_out} == {"train"}


def test_without_a_threshold_it_falls_back_on_what_is_out_of_scope(bot):
    parses = bot.parse(["...", "who won the cup", "ok", "ship it to Italy"])
    assert bot.threshold is None
    assert [parse.fallback for parse in parses] == [True, True, False, False]
    assert reply_of(parses[1], bot.card)["intent"]["name"] == "out_of_scope"


def test_an_intent_without_slots_has_no_doubt_about_them(bot):
    ok, ship = bot.parse(["ok", "ship it to Italy"])
    assert ok.confidence == pytest.approx(ok.in_scope * ok.intents[0][1])
    assert ship.confidence < ship.in_scope * ship.intents[0][1]


def tagged(parser, text, intent, tags):
    """Decodes a text for which the network is sure of an intent, and of a tag for each word."""
    network, tokens = parser.network, parser.network.tokenizer(tf.constant([text]))
    words = np.maximum(np.cumsum(begins_word(tokens.starts), 1) - 1, 0)
    logits = 20 * tf.one_hot(np.array(tags)[words], 3)
    intents = 20 * tf.one_hot([network.grammar.intents.index(intent)], len(network.grammar.intents))
    (actions,) = (
        network.decode(tokens.starts, intents, logits, None, **network.known_values.look_up(tokens))
        .actions.numpy()
        .tolist()
    )
    tree = network.grammar.tree(actions, text, network.tokenizer.rows([text])[0], network.tokenizer)
    return [text[slot.start : slot.end] for slot in tree.slots]


def test_neighbouring_pieces_are_one_slot_unless_both_are_listed(bot):
    assert tagged(bot, "to South Chad", "ship", [0, 1, 1]) == ["South Chad"]
    assert tagged(bot, "to Italy Chad", "ship", [0, 1, 1]) == ["Italy", "Chad"]
    assert tagged(bot, "Peru or Cuba", "ship", [1, 0, 1]) == ["Peru", "Cuba"]


def test_an_intent_that_never_had_a_slot_gets_none(bot):
    assert tagged(bot, "no Italy", "deny", [0, 1]) == []


@pytest.mark.slow
def test_the_default_encoder_reads_listed_words_by_their_context(tmp_path):
    parser = lk.train(bot_rows(tmp_path), tmp_path / "model")
    assert values(parser, "no ship it to Norway") == [("Norway", "NO")]
    assert values(parser, "send it to South Africa") == [("South Africa", None)]
    assert values(parser, "ship it to Turkey") == [("Turkey", None)]
    assert values(parser, "be at it in Italy") == [("Italy", "IT")]
    assert parser.parse(["asdf qwer"])[0].fallback
