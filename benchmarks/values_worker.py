"""Resolves phrases with another library, for values.py. It needs none of our code.

Its interpreter is Python 3.13, which puckling needs, with these packages: dateparser text2num
puckling ms-recognizers-text-suite ovos-date-parser ovos-number-parser.

Each library gets its best chance. Where it says which text it read, an answer for only a part
counts as `None`. Of several readings, the first that is not past is taken.
"""

import datetime
import json
import sys
import time
from collections.abc import Callable
from typing import Any

CODES = {"Dollar": "USD", "Pound": "GBP", "Euro": "EUR", "Rupee": "INR"}
MONTHS = {"month": 1, "quarter": 3, "year": 12}


def as_kind(moment: datetime.datetime, kind: str) -> str:
    moment = moment.replace(tzinfo=None, microsecond=0)
    if kind == "time":
        return moment.time().isoformat()
    return moment.date().isoformat() if kind == "date" else moment.isoformat()


def with_dateparser(text: str, language: str, kind: str, now: datetime.datetime) -> Any:
    """text2num reads the number words. Neither library has amounts or durations."""
    import dateparser
    from text_to_num import alpha2digit, text2num

    if kind == "number":
        return int(text) if text.isdecimal() else text2num(text, language[:2])
    if kind in ("amount", "duration"):
        return None
    settings: Any = {"RELATIVE_BASE": now, "PREFER_DATES_FROM": "future"}
    locale = language if language == "en-GB" else language[:2]
    moment = dateparser.parse(
        alpha2digit(text, language[:2], threshold=0), locales=[locale], settings=settings
    )
    return moment and as_kind(moment, kind)


def with_puckling(text: str, language: str, kind: str, now: datetime.datetime) -> Any:
    """The port of Duckling, which has no German."""
    import puckling

    locale = puckling.Locale(puckling.Lang[language[:2].upper()], puckling.Region[language[3:]])
    context = puckling.Context(now.replace(tzinfo=datetime.UTC), locale)
    dimension = {"number": "numeral", "amount": "amount_of_money", "duration": "duration"}
    options = puckling.Options(with_latent=True)
    found = puckling.parse(text, context, options, (dimension.get(kind, "time"),))
    value = next(entity.value for entity in found if entity.body == text.strip())
    if kind == "number":
        return value.value
    if kind == "amount":
        return {"amount": value.value, "currency": value.currency}
    if kind == "duration" and value.grain.value in MONTHS:
        return {"months": value.value * MONTHS[value.grain.value]}
    if kind == "duration":
        return {"seconds": value.normalized.value}
    return as_kind(value.primary.value, kind)


def with_recognizers(text: str, language: str, kind: str, now: datetime.datetime) -> Any:
    """The port of Recognizers-Text."""
    import ms_recognizers_suite as suite

    culture = language.lower()
    if kind in ("number", "amount"):
        recognize = suite.recognize_number if kind == "number" else suite.recognize_currency
        results = recognize(text, culture)
    else:
        results = suite.recognize_datetime(text, culture, reference=now)
    (found,) = results
    if text.lower().replace(found.text, "").strip(" .") not in ("", "at", "on", "the", "for"):
        return None
    if kind in ("number", "amount"):
        number = float(found.resolution["value"].replace(",", "."))
        if kind == "number":
            return number
        code = found.resolution.get("isoCurrency") or CODES[found.resolution["unit"]]
        return {"amount": number, "currency": code}
    readings = found.resolution["values"]
    if kind == "duration":
        period = readings[0]["timex"]
        if "T" not in period and period[-1] in "MY":
            return {"months": float(period[1:-1]) * (12 if period[-1] == "Y" else 1)}
        return {"seconds": float(readings[0]["value"])}
    values = [reading["value"].replace(" ", "T") for reading in readings]
    if readings[0]["type"] == "time":
        return values[0]
    value = next((value for value in values if value >= now.date().isoformat()), values[-1])
    return as_kind(datetime.datetime.fromisoformat(value), kind)


def with_ovos(text: str, language: str, kind: str, now: datetime.datetime) -> Any:
    """It has no amounts, and does not say which text a number came from."""
    import ovos_date_parser
    from ovos_number_parser import extract_number

    if kind == "amount":
        return None
    if kind == "number":
        return None if (number := extract_number(text, language)) is False else number
    if kind == "duration":
        length, rest = ovos_date_parser.extract_duration(text, language)
        is_whole = rest.strip(" ,") in ("", "and", "und") and length.days < 28
        return {"seconds": length.total_seconds()} if is_whole else None
    moment, rest = ovos_date_parser.extract_datetime(text, language, now)
    return None if rest.strip(" ,.") else as_kind(moment, kind)


RIVALS: dict[str, Callable[[str, str, str, datetime.datetime], Any]] = {
    "dateparser": with_dateparser,
    "puckling": with_puckling,
    "recognizers": with_recognizers,
    "ovos": with_ovos,
}


def main(rival: str) -> None:
    answers = []
    for text, language, kind, now in json.load(sys.stdin):
        value, start = None, time.process_time()
        try:
            value = RIVALS[rival](text, language, kind, datetime.datetime.fromisoformat(now))
        except ImportError:
            raise
        except Exception:  # these libraries refuse a phrase in many ways
            pass
        answers.append((value, time.process_time() - start))
    print(json.dumps(answers, default=float))


if __name__ == "__main__":
    main(sys.argv[1])
