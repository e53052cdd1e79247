"""How many of the values marked in NLU++ banking resolve to the given value. Prints Markdown.

Usage: values.py [FIRST_FOLD [LAST_FOLD]]. The rules were written with folds 0 to 9 in view, so the
default is folds 10 to 19. It reads `nlupp_banking` in LORAS_DATA_DIR.
"""

import datetime
import json
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.values.resolving import resolve
from loras_keras.utils.tables import markdown_table

NOW = datetime.datetime(2022, 3, 15, 9)
KINDS = {"number": "number", "amount_of_money": "amount"}
KINDS |= {kind + end: kind for kind in ("date", "time") for end in ("", "_from", "_to")}


def expected(kind: str, value: Any) -> Any:
    """Puts the data's value into our form. What it calls `ambiguous` must be `None`."""
    if value == "ambiguous":
        return None
    if kind == "amount":
        return value | {"currency": None if value["currency"] == "ambiguous" else value["currency"]}
    if kind == "date":
        return "{year:04}-{month:02}-{day:02}".format(**value)
    return "{hour:02}:{minute:02}:00".format(**value) if kind == "time" else value


def main(first: str = "10", last: str = "19") -> None:
    lexicon, counts = Lexicon(kinds=KINDS, language="en-GB"), Counter[tuple[str, str]]()
    for fold in range(int(first), int(last) + 1):
        path = Path(os.environ["LORAS_DATA_DIR"], "nlupp_banking", f"fold{fold}.json")
        for row in json.loads(path.read_text("utf-8")):
            for name, slot in row.get("slots", {}).items():
                if kind := KINDS.get(name):
                    found = resolve(lexicon, name, slot["text"], NOW)
                    is_right = found == expected(kind, slot["value"])
                    outcome = "right" if is_right else "None" if found is None else "wrong"
                    counts.update([(kind, outcome), ("all", outcome)])
    rows, outcomes = [], ("right", "None", "wrong")
    for kind in *dict.fromkeys(KINDS.values()), "all":
        if total := sum(counts[kind, outcome] for outcome in outcomes):
            rows.append([kind, total, *(f"{counts[kind, o] / total:.1%}" for o in outcomes)])
    print(markdown_table(["kind", "values", *outcomes], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
