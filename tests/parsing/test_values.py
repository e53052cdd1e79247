import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loras_keras.errors import InputError
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training.lexicon_fitting import fit_lexicon, warn_of_changes
from loras_keras.parsing.values import KINDS
from loras_keras.parsing.values.resolving import resolve
from tests.helpers import example

TUESDAY = datetime.datetime(2022, 3, 15, 9)


def resolved(kind, text, language="en"):
    return resolve(Lexicon(kinds={"slot": kind}, language=language), "slot", text, TUESDAY)


@pytest.mark.parametrize(
    ("kind", "text", "language", "expected"),
    [
        ("number", "two hundred and five", "en", 205),
        ("number", "1.234,5", "de", 1234.5),
        ("number", "1,5", "en", None),
        ("number", "a few", "en", None),
        ("amount", "twenty bucks", "en", {"amount": 20, "currency": "USD"}),
        ("amount", "$20", "en-CA", {"amount": 20, "currency": "CAD"}),
        ("amount", "20", "en", {"amount": 20, "currency": None}),
        ("date", "next Friday", "en", "2022-03-25"),
        ("date", "Friday", "en", "2022-03-18"),
        ("date", "morgen", "de", "2022-03-16"),
        ("date", "9/3/2022", "en-GB", "2022-03-09"),
        ("date", "9/3/2022", "en", None),
        ("date", "Monday 3 May", "en", None),
        ("date", "Tuesday 3 May", "en", "2022-05-03"),
        ("amount", "2 cup", "en", None),
        ("date", "April", "en", None),
        ("date", "31 February", "en", None),
        ("time", "quarter to seven in the evening", "en", "18:45:00"),
        ("time", "25:00", "en", None),
        ("datetime", "tomorrow at 5 pm", "en", "2022-03-16T17:00:00"),
        ("duration", "an hour and a half", "en", {"seconds": 5400}),
        ("duration", "two months", "en", {"months": 2}),
        ("amount", "-5 dollars and 50 cents", "en", {"amount": -5.5, "currency": "USD"}),
        ("time", "ten to twelve", "en", "11:50:00"),
        ("time", "at 10 to 12", "en", "11:50:00"),
        ("time", "5 tonight", "en", "17:00:00"),
        ("date", "tonight at midnight", "en", "2022-03-16T00:00:00"),
        ("date", "since yesterday", "en", "2022-03-14"),
        ("date", "9/3", "en-GB", "2023-03-09"),
        ("duration", "two and a half hours", "en", {"seconds": 9000}),
        ("text", "20", "en", None),
    ],
)
def test_a_value(kind, text, language, expected):
    assert resolved(kind, text, language) == expected


@given(st.dates(datetime.date(1990, 1, 1), datetime.date(2060, 1, 1)), st.integers(0, 10**9))
def test_what_is_written_in_full_comes_back(day, number):
    assert resolved("date", f"{day.day} {day:%B %Y}") == day.isoformat()
    assert resolved("number", f"{number:,}") == number


@given(st.sampled_from(list(KINDS)), st.text("0123456789 :/.,-×k$²٣ahmpt", max_size=12))
def test_no_text_raises(kind, text):
    assert isinstance(resolved(kind, text), None | str | int | float | dict)


def test_kinds_are_inferred_unless_declared_and_codes_stay_text():
    rows = [
        example(f"{n} {day} 0{n}", f"[IN:a [SL:n {n} ] [SL:d {day} ] [SL:pin 0{n} ] ]")
        for n, day in (("12", "today"), ("34", "Monday"))
    ]
    assert fit_lexicon(rows, make_settings({}), None).kinds == {"n": "number", "d": "date"}
    assert fit_lexicon(rows, make_settings({"kinds": {"n": "Text"}}), None).kinds["n"] == "text"
    for kinds, message in ({"x": "date"}, "no slot"), ({"n": "colour"}, "kind of slot"):
        with pytest.raises(InputError, match=message):
            fit_lexicon(rows, make_settings({"kinds": kinds}), None)


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        ("number", ["2²"]),
        ("amount", ["5 yen 50", "5 cents 20", "5.50 dollars 20", "5 euros 20 pence"]),
        (
            "time",
            ["9 to 5", "2 to 4 pm", "10 to 12", "5 till 6 pm", "from 10 to 12", "24:30", "24 pm"],
        ),
        ("date", ["13/13", "1 2", "tomorrow at 25", "since Monday"]),
    ],
)
def test_what_would_be_a_guess_is_none(kind, texts):
    assert [resolved(kind, text) for text in texts] == [None] * len(texts)


def test_a_day_past_the_calendar_is_none():
    for text in "Monday", "the 3rd", "tomorrow", "tonight at 1":
        assert resolve(Lexicon(kinds={"d": "date"}), "d", text, datetime.datetime.max) is None


def test_a_finished_run_notices_new_synonyms(caplog):
    warn_of_changes(Lexicon(kinds={"n": "number"}, language="en"), Lexicon())
    assert not caplog.text
    warn_of_changes(Lexicon(synonyms={"": {"nyc": "New York"}}), Lexicon())
    assert "--overwrite" in caplog.text
