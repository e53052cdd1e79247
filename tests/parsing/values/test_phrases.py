"""A phrase gives its value, and only if all of it was understood."""

import datetime
import itertools
import random

import pytest
from babel import dates, numbers, units

from loras_keras.parsing.values import chart
from loras_keras.parsing.values.locales import locale_of, number_spellers
from tests.parsing.values.phrases import GUESSES, PHRASES, money, seconds
from tests.parsing.values.resolved import TUESDAY, resolved

LANGUAGES = "en-US", "en-GB", "de", "fr", "es", "it", "pt", "nl", "ru", "tr", "ja", "zh", "ko"


@pytest.mark.parametrize(("language", "kind"), PHRASES)
def test_a_phrase_gives_its_value(language, kind):
    expected = PHRASES[language, kind]
    assert {text: resolved(kind, text, language) for text in expected} == expected


@pytest.mark.parametrize(("language", "kind"), GUESSES)
def test_what_would_be_a_guess_is_none(language, kind):
    texts = GUESSES[language, kind].split("; ")
    assert {text: resolved(kind, text, language) for text in texts} == dict.fromkeys(texts)


@pytest.mark.parametrize(("language", "kind"), PHRASES)
def test_no_word_or_number_is_dropped(language, kind):
    for text, value in PHRASES[language, kind].items():
        words = text.split()
        for place in range(len(words) + 1):
            for junk in "blorp", "猫", "7", "38":
                longer = " ".join([*words[:place], junk, *words[place:]])
                found = resolved(kind, longer, language)
                assert found != value if junk.isdecimal() else found is None, longer


@pytest.mark.parametrize("language", LANGUAGES)
def test_what_cldr_writes_comes_back(language):
    locale, chance = locale_of(language), random.Random(0)
    speller = number_spellers(locale)[0]
    for _ in range(12):
        day = TUESDAY.date() + datetime.timedelta(chance.randrange(-9000, 5000))
        clock = datetime.time(chance.randrange(1, 24), chance.randrange(60))
        count, price = chance.randrange(2, 99), chance.randrange(10**7) / 100
        span = datetime.timedelta(chance.choice([-count, count]))
        written = [
            *(("date", dates.format_date(day, f, locale), str(day)) for f in ("short", "long")),
            (
                "date",
                dates.format_timedelta(span, "day", 999, True, locale=locale),
                str(TUESDAY.date() + span),
            ),
            ("time", dates.format_time(clock, "short", locale=locale), str(clock)),
            ("number", numbers.format_decimal(price, locale=locale), price),
            ("number", speller.format_number(count).text, count),
            ("amount", numbers.format_currency(price, "EUR", locale=locale), money(price, "EUR")),
            (
                "duration",
                units.format_unit(count, "duration-hour", locale=locale),
                seconds(3600 * count),
            ),
        ]
        for kind, text, value in written:
            assert resolved(kind, text, language) == value, text


@pytest.mark.parametrize("language", [*LANGUAGES, "ar", "hi", "ne", "sw", "th", "vi"])
def test_a_large_number_in_words_is_right_or_none(language):
    speller, chance = number_spellers(locale_of(language))[0], random.Random(0)
    sizes = [chance.randrange(1, 1000) * 10 ** chance.randrange(7) for _ in range(30)]
    found = [resolved("number", speller.format_number(size).text, language) for size in sizes]
    assert any(found)
    assert all(value in (size, None) for value, size in zip(found, sizes, strict=True))


def test_days_are_counted_from_any_day():
    days = {"yesterday": -1, "today": 0, "tomorrow": 1}
    ways = {"after": 1, "from": 1, "before": -1}
    for day, way, (unit, size) in itertools.product(days, ways, [("days", 1), ("weeks", 7)]):
        expected = TUESDAY.date() + datetime.timedelta(days[day] + ways[way] * 3 * size)
        assert resolved("date", f"three {unit} {way} {day}") == str(expected)


def test_a_text_with_too_many_readings_is_given_up(monkeypatch):
    monkeypatch.setattr(chart, "_MOST_EDGES", 3)
    assert resolved("date", "tomorrow at 5 pm") is None
