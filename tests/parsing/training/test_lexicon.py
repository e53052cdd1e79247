"""A Rasa file's roles, synonyms and tables reach the parser's answers and its export."""

import datetime
import itertools
import json

import pytest
import tensorflow as tf

import loras_keras as lk
from loras_keras.parsing.training import label_check

CITIES = ["Bern", "Oslo", "Rome", "Paris", "Lima", "NYC"]


def rasa_file(folder):
    days = itertools.cycle(["today", "tomorrow", "Friday"])
    flights = (
        f'    - from [{a}]{{"entity": "city", "role": "from"}} '
        f'to [{b}]{{"entity": "city", "role": "to"}} [{next(days)}](day)\n'
        for a, b in itertools.permutations(CITIES, 2)
    )
    songs = (f'    - play [{a}][{{"entity": "band"}}, {{"entity": "album"}}]\n' for a in CITIES)
    (folder / "nlu.yml").write_text(
        f"nlu:\n- intent: fly\n  examples: |\n{''.join(flights)}"
        f"- intent: play\n  examples: |\n{''.join(songs)}    - {'a ' * 300}\n"
        "- synonym: New York\n  examples: |\n    - NYC\n"
        "- lookup: city\n  examples: |\n    - Kyiv\n"
        "- regex: city\n  examples: |\n    - (?<=to )x\n    - [A-Z]{3}\n"
    )
    return folder / "nlu.yml"


@pytest.mark.slow
def test_from_the_file_to_the_export(tmp_path, caplog):
    settings = {"backbone": "tiny-tagger", "epochs": 60, "skip_invalid": True}
    parser = lk.train(rasa_file(tmp_path), tmp_path / "model", **settings)
    assert "the pattern is not used" in caplog.text
    assert str(tmp_path) not in (tmp_path / "model/parser.json").read_text()
    texts = ["from Kyiv to NYC tomorrow", "play Oslo"]
    flight, song = parser.parse(texts, now=datetime.date(2030, 1, 31))
    assert [(slot.name, slot.role, slot.resolved) for slot in flight.slots] == [
        ("city", "from", None),
        ("city", "to", "New York"),
        ("day", None, "2030-02-01"),
    ]
    assert [(slot.name, slot.value) for slot in song.slots] == [("album", "Oslo"), ("band", "Oslo")]
    assert "city#role=to" in lk.evaluate(parser)["slots"]
    loaded = tf.saved_model.load(lk.export(parser, tmp_path / "export"))
    served = loaded.signatures["serving_default"](utterance=tf.constant(texts))
    assert [len(json.loads(slots)) for slots in served["slots"].numpy()] == [3, 2]
    assert json.loads(served["intents"].numpy()[0])[0][0] == "fly"


@pytest.mark.parametrize("name", ["rows.xlsx", "rows.csv"])
def test_the_rows_to_correct_read_back_with_the_suspects_first(tmp_path, name):
    rows = lk.data.read(rasa_file(tmp_path))
    label_check.write_rows(rows, [label_check.Suspect(3, "play", 0.9, 0.9)], tmp_path / name)
    assert lk.data.read(tmp_path / name) == [rows[3], *rows[:3], *rows[4:]]
    with pytest.raises(lk.InputError, match="may hold your corrections"):
        label_check.check_destination(tmp_path / name)


@pytest.mark.slow
def test_a_wrong_intent_is_found():
    rows = [row for row in lk.data.read("demo", "train") if str(row.tree).count("[IN:") == 1][:300]
    # Some of the demo's wordings fit two intents on purpose. This one does not.
    rows[0] = lk.data.Example("water the greenhouse today", lk.data.Tree("IN:ORDER_PLANT"))
    suggested = {suspect.index: suspect.suggested for suspect in label_check.find_suspects(rows)}
    assert suggested[0] == "WATER"
    assert len(suggested) < 30
