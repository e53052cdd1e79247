"""Lengths of time."""

import re

from loras_keras.parsing.values.context import Context

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_MONTHS = {"month": 1, "year": 12}
_PART = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(_SECONDS | _MONTHS)})\b ?")
_ENGLISH = {
    r"^(?:for|of|lasting) ": "",
    r"\b(?:a )?quarter (?:of )?(?:an )?hour": "15 minutes",
    r"(\d+) and a half": r"\1.5",
    r"\bhalf (?:an? )?(?=hour|minute|day|year)": "0.5 ",
    r"\ban? (?=sec|min|hour|day|week|month|year)": "1 ",
    r"(\d+) (\w+) and a half": r"\1.5 \2",
    r"(?<=\d)-(?=[a-z])": " ",
}


def duration(text: str, context: Context) -> dict[str, int | float] | None:
    """Returns `seconds`, and `months` for the months and years, whose length varies."""
    # `second` is an ordinal too.
    text = context.with_digits(
        re.sub(r"(?i)\bsecond\b", "sec", text) if context.is_english else text
    )
    if re.search(r"\d,\d", text) and context.locale.number_symbols["latn"]["decimal"] == ",":
        text = text.replace(",", ".")
    for pattern, replacement in _ENGLISH.items() if context.is_english else ():
        text = re.sub(pattern, replacement, text)
    text = context.in_english(text)
    if not text or _PART.sub("", text):
        return None
    result = {}
    for key, units in ("months", _MONTHS), ("seconds", _SECONDS):
        if parts := [float(n) * units[unit] for n, unit in _PART.findall(text) if unit in units]:
            result[key] = int(total) if (total := float(sum(parts))).is_integer() else total
    return result
