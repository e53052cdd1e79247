"""What holds for every kind of slot, and how training chooses a slot's kind and language."""

import dataclasses
import datetime
import json
import logging
import re
import subprocess
import sys

import py3langid
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loras_keras.errors import InputError
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training import slot_kinds
from loras_keras.parsing.training.lexicon_fitting import fit_lexicon
from loras_keras.parsing.values import KINDS
from loras_keras.parsing.values.locales import locale_of, resolvable
from loras_keras.parsing.values.resolving import resolve
from tests.helpers import example
from tests.parsing.values.resolved import resolved

PIECES = "0 1 05 12 31 2027 99999999999 : / . , - ' k $ ² ½ ٣ a h m pm to in ago of the May days"


def rows_of(*marked):
    """Makes rows whose slot `s` is the part in brackets."""
    trees = (text.replace("]", " ]").replace("[", "[SL:s ") for text in marked)
    texts = (text.replace("[", "").replace("]", "") for text in marked)
    return [example(text, f"[IN:a {tree} ]") for text, tree in zip(texts, trees, strict=True)]


def fitted(rows, earlier=None, **settings):
    return fit_lexicon(rows, make_settings(settings), earlier)


@pytest.mark.parametrize("kind", KINDS)
@given(st.text(max_size=8) | st.lists(st.sampled_from([" ", *PIECES.split()])).map("".join))
def test_any_text_gives_json(kind, text):
    for language in "en", "de", "zh", "und":
        json.dumps(resolved(kind, text, language), allow_nan=False)


@pytest.mark.parametrize("now", [datetime.datetime.min, datetime.datetime.max])
def test_the_ends_of_the_calendar_raise_nothing(now):
    texts = "Monday", "the 3rd", "tonight at 1", "last day of next month", "in 2 years", "3/4/05"
    for kind in KINDS:
        for text in texts:
            json.dumps(resolved(kind, text, now=now))
    assert resolved("date", "tomorrow" if now.year > 1 else "yesterday", now=now) is None


def test_a_synonym_is_resolved_in_turn():
    lexicon = Lexicon(kinds={"n": "number"}, synonyms={"n": {"a brace": "2", "lots": "many"}})
    now = datetime.datetime(2027, 3, 16)
    assert [resolve(lexicon, "n", text, now) for text in ("A brace", "lots")] == [2, "many"]


def test_resolving_imports_no_framework():
    code = (
        "import sys\n"
        "from loras_keras.parsing.values import inference, resolving\n"
        "assert inference.infer_kind(['tomorrow'], 'en') == 'date'\n"
        "assert not {'keras', 'tensorflow', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_kinds_are_inferred_unless_declared():
    rows = rows_of("take [12]", "take [thirty]")
    assert fitted(rows).kinds == {"s": "number"}
    assert fitted(rows, kinds={"s": "Text"}).kinds == {"s": "text"}
    for kinds, message in ({"x": "date"}, "no slot"), ({"s": "colour"}, "kind of slot"):
        with pytest.raises(InputError, match=message):
            fitted(rows, kinds=kinds)


def test_one_leading_zero_among_many_values_makes_a_slot_a_code():
    postcodes = [f"send it to [{90_000 + n}]" for n in range(200)]
    assert fitted(rows_of(*postcodes), language="en").kinds == {"s": "number"}
    postcodes.insert(1, "send it to [02134]")
    assert fitted(rows_of(*postcodes), language="en").kinds == {}


PAST = "I had an accident on [March 7]", "my car was hit on [Saturday]"
FUTURE = "book it for [March 7]", "I will come on [Friday]"


@pytest.mark.parametrize(
    ("marked", "kind"),
    [
        (PAST, "past_date"),
        (("spending [yesterday]", "spending [2 days ago]", "spending on [May 2]"), "past_date"),
        (FUTURE, "future_date"),
        (("weather [tomorrow]", "weather [next Friday]", "weather [today]"), "future_date"),
        (PAST + FUTURE, "date"),
        (("weather [today]", "weather on [Monday]"), "date"),
        (("due [1 May 2030]", "due [2 May 2031]"), "date"),
        ((*PAST, *["a table on [Friday]"] * 10), "date"),
        (("it was [at 5 pm]", "it was [at noon]", *PAST), "past_datetime"),
    ],
)
def test_a_direction_is_inferred_from_values_and_tenses_and_shown(marked, kind, caplog):
    with caplog.at_level(logging.INFO, slot_kinds.__name__):
        assert fitted(rows_of(*marked), language="en").kinds == {"s": kind}
    assert f"s as {kind} (inferred)" in caplog.text


def test_only_the_date_of_a_built_in_entity_gains_a_direction():
    rows = rows_of(*PAST)
    assert fitted(rows, kinds={"s": "date"}).kinds == {"s": "date"}
    assert fitted(rows, Lexicon(kinds={"s": "date"})).kinds == {"s": "date"}
    built_in = Lexicon(kinds={"s": "date"})
    rows = [dataclasses.replace(row, lexicon=built_in) for row in rows]
    assert fitted(rows).kinds == {"s": "past_date"}


def test_every_language_that_can_be_detected_has_a_locale():
    for code, _ in py3langid.rank("any text"):
        assert locale_of(resolvable(code))


@pytest.mark.parametrize(
    ("detected", "language", "day"),
    [
        ("no", "no", "i morgen"),
        ("zh", "zh", "後天"),
        ("arz", "arz", "غدا"),
        ("zxx", "und", "2027-05-01"),
    ],
)
def test_a_detected_language_never_stops_training(detected, language, day, monkeypatch):
    monkeypatch.setattr(slot_kinds, "main_language", lambda utterances: detected)
    lexicon = fitted(rows_of(f"x [{day}]"))
    assert (lexicon.language, lexicon.kinds) == (language, {"s": "date"})


@pytest.mark.slow
def test_every_language_that_can_be_detected_resolves_plain_digits():
    for code, _ in py3langid.rank("any text"):
        texts = ("number", "12"), ("date", "2027-05-01"), ("time", "17:30"), ("amount", "5 EUR")
        found = [resolved(kind, text, resolvable(code)) for kind, text in texts]
        assert found == [12, "2027-05-01", "17:30:00", {"amount": 5, "currency": "EUR"}], code


def test_a_language_that_is_declared_wrongly_is_an_error():
    with pytest.raises(InputError, match="unknown language 'english'"):
        fitted(rows_of("take [12]"), language="english")


@pytest.mark.parametrize(
    ("kind", "marked", "value"),
    [
        ("date", "deliver a week from [today]", None),
        ("date", "deliver two weeks from [Monday]", None),
        ("date", "deliver on [the 20th] of April", None),
        ("date", "deliver on [April 4], 2028", None),
        ("date", "deliver this [Tuesday]", None),
        ("time", "at [5] pm", None),
        ("amount", "pay HK[$500]", None),
        ("amount", "pay one hundred and [twenty dollars]", None),
        ("date", "deliver 2 boxes on [Friday] at 5 pm", "2027-03-19"),
        ("datetime", "tomorrow at [5 pm]", "17:00:00"),
        ("amount", "pay [50] dollars to Ana", {"amount": 50, "currency": None}),
        ("number", "a table for [two] at 7", 2),
        ("amount", "send .[75 dollars] to Bob", None),
        ("amount", "pay -[$20] to Bob", None),
        ("number", "set it to -[5]", None),
        ("number", "well...[5]", 5),
        ("number", "a size-[5] ball", 5),
        ("date", "on [monday] in two weeks", None),
        ("date", "on monday [in two weeks]", None),
        ("date", "from [tomorrow] for two weeks", "2027-03-17"),
        ("date", "[tomorrow] or in two weeks", "2027-03-17"),
    ],
)
def test_a_piece_of_a_value_is_not_taken_for_the_whole(kind, marked, value):
    before, text, after = re.split(r"[][]", marked)
    lexicon, now = Lexicon(kinds={"s": kind}), datetime.datetime(2027, 3, 16, 9)
    found = resolve(lexicon, "s", text, now, utterance=before + text + after, start=len(before))
    assert found == value
