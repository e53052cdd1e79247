"""How many phrases resolve to the value that a corpus gives them. Prints Markdown.

Usage: values.py [--half tuning] [--mistakes] [--rivals PYTHON]. It reads `values` and
`nlupp_banking` in LORAS_DATA_DIR. The rules were written with the tuning half of each in view, so
the default is the other half. `--rivals` names an interpreter with the libraries that
values_worker.py lists, and scores those too.
"""

import argparse
import datetime
import hashlib
import json
import math
import os
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.values.resolving import resolve
from loras_keras.utils.tables import markdown_table

HALVES = "tuning", "held-out"
OUTCOMES = "right", "None", "wrong"
RIVALS = "dateparser", "puckling", "recognizers", "ovos"
CORPORA = {"en-US": "English", "de-DE": "German"}
NLUPP_NOW = "2022-03-15T09:00:00"
NLUPP_KINDS = {"number": "number", "amount_of_money": "amount"}
NLUPP_KINDS |= {kind + end: kind for kind in ("date", "time") for end in ("", "_from", "_to")}


class Phrase(NamedTuple):
    corpus: str
    text: str
    language: str
    kind: str
    now: str
    expected: Any


def half_of(text: str) -> str:
    """Splits by a fixed hash, which keeps a phrase's repeats in one half."""
    return HALVES[hashlib.sha256(text.lower().encode()).digest()[0] % 2]


def corpus_phrases(folder: Path, half: str) -> Iterator[Phrase]:
    """Leaves out the rows on which our documented rule differs from the source's."""
    for line in (folder / "values/en_de.jsonl").read_text("utf-8").splitlines():
        row = json.loads(line)
        if half_of(row["text"]) == half and not row.get("convention"):
            yield Phrase(CORPORA[row["language"]], *(row[name] for name in Phrase._fields[1:]))


def nlupp_phrases(folder: Path, half: str) -> Iterator[Phrase]:
    """Folds 0 to 9 are the tuning half."""
    for path in sorted((folder / "nlupp_banking").glob("fold*.json")):
        if HALVES[int(path.stem.removeprefix("fold")) >= 10] != half:
            continue
        for row in json.loads(path.read_text("utf-8")):
            for name, slot in row.get("slots", {}).items():
                if kind := NLUPP_KINDS.get(name):
                    value = in_our_form(kind, slot["value"])
                    yield Phrase("NLU++", slot["text"], "en-GB", kind, NLUPP_NOW, value)


def in_our_form(kind: str, value: Any) -> Any:
    """Converts a value of NLU++. What it calls `ambiguous` must be `None`."""
    if value == "ambiguous":
        return None
    if kind == "amount":
        return value | {"currency": None if value["currency"] == "ambiguous" else value["currency"]}
    if kind == "date":
        return "{year:04}-{month:02}-{day:02}".format(**value)
    return "{hour:02}:{minute:02}:00".format(**value) if kind == "time" else value


def agrees(found: Any, expected: Any) -> bool:
    """A time that was said without a day is compared with the expected moment's time."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return found.keys() == expected.keys() and all(agrees(found[k], expected[k]) for k in found)
    if isinstance(found, int | float) and isinstance(expected, int | float):
        return math.isclose(found, expected, rel_tol=1e-12)
    return bool(found == expected) or str(expected).endswith(f"T{found}")


def outcome_of(found: Any, phrase: Phrase) -> str:
    return "right" if agrees(found, phrase.expected) else "None" if found is None else "wrong"


def our_answers(phrases: Sequence[Phrase]) -> list[tuple[Any, float]]:
    """Returns each value with the CPU seconds that it took."""
    answers = []
    for phrase in phrases:
        lexicon = Lexicon(kinds={"slot": phrase.kind}, language=phrase.language)
        now, start = datetime.datetime.fromisoformat(phrase.now), time.process_time()
        answers.append((resolve(lexicon, "slot", phrase.text, now), time.process_time() - start))
    return answers


def rival_answers(python: str, rival: str, phrases: Sequence[Phrase]) -> list[tuple[Any, float]]:
    command = [python, str(Path(__file__).with_name("values_worker.py")), rival]
    asked = json.dumps([[p.text, p.language, p.kind, p.now] for p in phrases])
    done = subprocess.run(command, input=asked, stdout=subprocess.PIPE, text=True, check=True)
    return [(value, seconds) for value, seconds in json.loads(done.stdout.splitlines()[-1])]


def table(phrases: Sequence[Phrase], answers: dict[str, list[tuple[Any, float]]]) -> str:
    sizes, rows = Counter(phrase.corpus for phrase in phrases), []
    for name, own in answers.items():
        counts = Counter(
            (phrase.corpus, outcome_of(found, phrase))
            for phrase, (found, _) in zip(phrases, own, strict=True)
        )
        shares = (
            " / ".join(f"{100 * counts[corpus, outcome] / size:.1f}" for outcome in OUTCOMES)
            for corpus, size in sizes.items()
        )
        rows.append([name, *shares, f"{1000 * statistics.median(cost for _, cost in own):.2f}"])
    corpora = (f"{corpus} ({size})" for corpus, size in sizes.items())
    return markdown_table([f"% {' / '.join(OUTCOMES)}", *corpora, "Median ms"], rows)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=HALVES, default="held-out")
    parser.add_argument("--mistakes", action="store_true", help="list the tuning half's misses")
    parser.add_argument("--rivals", metavar="PYTHON")
    options = parser.parse_args(arguments)
    if options.mistakes and options.half != "tuning":
        parser.error("--mistakes needs --half tuning, so that the other half stays unseen")
    folder = Path(os.environ["LORAS_DATA_DIR"])
    phrases = [*corpus_phrases(folder, options.half), *nlupp_phrases(folder, options.half)]
    answers = {"ours": our_answers(phrases)}
    for rival in RIVALS if options.rivals else ():
        answers[rival] = rival_answers(options.rivals, rival, phrases)
    for phrase, (found, _) in zip(phrases, answers["ours"], strict=True):
        if options.mistakes and not agrees(found, phrase.expected):
            print(f"{phrase.kind} {phrase.text!r}: {found}, not {phrase.expected}")
    print(table(phrases, answers))


if __name__ == "__main__":
    main()
