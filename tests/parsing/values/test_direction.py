"""Which Friday is meant, by the slot's kind and by the utterance's tense."""

import re

import pytest

from tests.parsing.values.resolved import resolved


def in_utterance(kind, marked, language="en-US"):
    before, text, after = re.split(r"[\[\]]", marked)
    return resolved(kind, text, language, utterance=before + text + after, start=len(before))


@pytest.mark.parametrize(
    ("text", "past", "future"),
    [
        ("March 7", "2027-03-07", "2028-03-07"),
        ("March 16", "2027-03-16", "2027-03-16"),
        ("Saturday", "2027-03-13", "2027-03-20"),
        ("Tuesday", "2027-03-09", "2027-03-23"),
        ("the 31st", "2027-01-31", "2027-03-31"),
        ("Friday at 5pm", "2027-03-12T17:00:00", "2027-03-19T17:00:00"),
        ("March 16 at 5pm", None, "2027-03-16T17:00:00"),
        ("3/4/45", "1945-03-04", "2045-03-04"),
        ("2/19/28", None, "2028-02-19"),
        ("tomorrow", "2027-03-17", "2027-03-17"),
    ],
)
def test_a_kind_gives_the_direction(text, past, future):
    for kind in "date", "datetime":
        assert resolved(f"past_{kind}", text, "en-US") == past
        assert resolved(f"future_{kind}", text, "en-US") == resolved(kind, text, "en-US") == future


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("en", "I had an accident on [March 7]"),
        ("en", "my car was hit on [Saturday]"),
        ("en", "On [Saturday], someone hit my car"),
        ("en", "a truck rear-ended me on [Saturday]"),
        ("en", "I want to report a theft that happened on [March 7]"),
        ("en", "can you show what I spent on [the 3rd]"),
        ("de", "Ich hatte am [7. März] einen Unfall"),
        ("de", "Ich habe am [Samstag] ein Auto gekauft"),
        ("de", "Ich habe am [Freitag] storniert"),
        ("de", "Ich bin am [Freitag] gestürzt"),
        ("fr", "j'ai eu un accident le [7 mars]"),
        ("es", "tuve un accidente el [7 de marzo]"),
        ("it", "ho avuto un incidente [sabato]"),
        ("pt", "tive um acidente no [sábado]"),
        ("nl", "ik heb [zaterdag] een ongeluk gehad"),
        ("ja", "[3月7日]に事故がありました"),
        ("ko", "[토요일]에 사고가 났어요"),
        ("zh", "我[星期六]出了车祸"),
    ],
)
def test_the_past_tense_never_gives_a_future_day(language, marked):
    for kind in "date", "datetime", "past_date":
        assert "2027-03-01" < in_utterance(kind, marked, language) < "2027-03-16"
    assert in_utterance("future_date", marked, language) is None


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("en", "book it for [March 7]"),
        ("en", "a guided tour on [Friday]"),
        ("en", "I lost my card, send a new one on [Friday]"),
        ("en", "I was told it will arrive on [Friday]"),
        ("en", "I was wondering about [Friday]"),
        ("en", "I want it delivered on [Friday]"),
        ("en", "are you closed on [Monday]"),
        ("en", "remind me on [Friday] that I paid"),
        ("en", "I wanted to book a table on [Friday]"),
        ("en", "have it shipped on [Friday]"),
        ("en", "a table with heated seats on [Friday]"),
        ("de", "Haben wir am [Freitag] einen Tisch mit Getränken"),
        ("zh", "[星期五]过生日"),
        ("de", "ein Tisch am [Samstag] mit Getränken"),
        ("fr", "il y a un café ouvert [samedi]"),
        ("es", "quiero un café el [sábado]"),
        ("ja", "[3月7日]に予約したい"),
    ],
)
def test_a_request_gives_the_next_day(language, marked):
    for kind in "date", "future_date":
        assert in_utterance(kind, marked, language) > "2027-03-16"


@pytest.mark.parametrize(
    "marked", ["I booked a table for [Friday]", "my car broke down, tow it away on [Friday]"]
)
def test_an_unclear_tense_needs_the_slots_direction(marked):
    assert in_utterance("date", marked) is None
    assert in_utterance("future_date", marked) == "2027-03-19"
    assert in_utterance("date", marked.replace("Friday", "tomorrow")) == "2027-03-17"


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("en", "we decided to come on [Friday]"),
        ("en", "I was supposed to fly on [Friday]"),
        ("en", "what if we met on [Friday]"),
        ("en", "my wife said [Friday] works"),
        ("en", "was there a table available on [Friday]"),
        ("en", "a train to Rome on [Friday] with lunch included"),
        ("en", "fried chicken on [Friday]"),
        ("en", "delivered on [Friday] please"),
        ("en", "I moved it [to Friday]"),
        ("de", "Ich habe am [Freitag] einen Termin gebucht"),
        ("de", "Ist die Praxis am [Freitag] besetzt"),
        ("fr", "j'ai décidé de venir [vendredi]"),
        ("es", "era para reservar el [viernes]"),
        ("it", "ho deciso di venire [venerdì]"),
        ("nl", "hebben jullie [zondag] geopend"),
        ("ko", "[금요일]에 갔으면 좋겠어요"),
        ("zh", "[星期五]太忙了"),
    ],
)
def test_a_plan_or_a_state_never_gives_a_past_day(language, marked):
    assert in_utterance("date", marked, language) is None
    assert in_utterance("future_date", marked, language) > "2027-03-16"


def test_each_value_has_the_tense_of_its_own_clause():
    utterance = "I was ill on Friday, so I will come on Friday"
    assert resolved("date", "Friday", utterance=utterance) == "2027-03-12"
    assert resolved("date", "Friday", utterance=utterance, start=39) == "2027-03-19"
