"""Compares two parsers on the same rows, to decide whether the new one may replace the old."""

import datetime
import math
import os
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.reading import Data
from loras_keras.parsing.evaluation.judging import VERDICT_TITLES, Judged, Verdict, judge
from loras_keras.parsing.evaluation.label_scores import describe_mistake
from loras_keras.parsing.evaluation.rows import distinct, given_rows, unseen, warn_if_unlisted
from loras_keras.parsing.fallback import intent_confidence
from loras_keras.parsing.parse import Slot
from loras_keras.parsing.parser import Parser

Model = Parser | str | os.PathLike[str]

_Z = 1.96  # of a 95% interval
_SURE, _FEWEST_LOST = 0.8, 2  # so many rows, each this sure of another intent, are not chance


class Pair(NamedTuple):
    """One row, as each model answered it."""

    old: Judged
    new: Judged


class Difference(NamedTuple):
    """A share of the rows under each model, and a 95% interval for the new minus the old."""

    old: float
    new: float
    difference: float
    low: float
    high: float


class Comparison(NamedTuple):
    """The answers of two models to the same rows, of which none is a copy of another."""

    pairs: Sequence[Pair]

    @property
    def fixed(self) -> list[Pair]:
        return [p for p in self.pairs if p.old.verdict != p.new.verdict == Verdict.RIGHT]

    @property
    def broken(self) -> list[Pair]:
        """Those that are now answered wrongly come first, the most confident at the top."""
        return _worst_first(
            [p for p in self.pairs if p.new.verdict != p.old.verdict == Verdict.RIGHT]
        )

    @property
    def newly_wrong(self) -> list[Pair]:
        """The rows on which the old model fell back, and the new one answers wrongly."""
        change = Verdict.FELL_BACK, Verdict.WRONG
        return _worst_first([p for p in self.pairs if (p.old.verdict, p.new.verdict) == change])

    def difference(self, verdict: Verdict) -> Difference:
        old, new = (
            [row.verdict == verdict for row in side] for side in zip(*self.pairs, strict=True)
        )
        return paired_difference(old, new)

    @property
    def best_guesses(self) -> Difference:
        """No threshold moves the share of rows whose best guess is right."""
        old, new = ([row.is_guessed for row in side] for side in zip(*self.pairs, strict=True))
        return paired_difference(old, new)

    @property
    def titled_differences(self) -> dict[str, Difference]:
        found = {title: self.difference(verdict) for verdict, title in VERDICT_TITLES.items()}
        return found | {"Best guess right": self.best_guesses}

    @property
    def outcome(self) -> str:
        """Is `worse`, `better` or `unclear`. More right answers do not excuse still more wrong."""
        right, wrong = self.difference(Verdict.RIGHT), self.difference(Verdict.WRONG)
        guesses = self.best_guesses
        if min(right.high, guesses.high) < 0:
            return "worse"
        if wrong.low > 0 and wrong.difference > right.difference:
            return "worse"
        has_gained = right.low > 0 or wrong.high < 0
        return "better" if has_gained and guesses.difference >= 0 else "unclear"

    @property
    def displaced_intents(self) -> set[str]:
        """Those that the new model gives to none of their rows, since it is sure of others."""
        kept = {new.parse.intent for _, new in self.pairs if new.has_intent}
        moved = Counter(
            old.parse.intent
            for old, new in self.pairs
            if old.has_intent and not old.is_unrelated and intent_confidence(new.parse) >= _SURE
        )
        return {name for name, rows in moved.items() if rows >= _FEWEST_LOST} - kept

    @property
    def altered_slots(self) -> list[str]:
        """The slots with a value that the old model resolves, and the new one not to the same."""
        changes = (change for pair in self.pairs for change in _changed_values(pair))
        return sorted({c["slot"] for c in changes if c["old"] is not None})

    def only(self, rows: Sequence[Example]) -> "Comparison":
        kept = {row.utterance for row in rows}
        return Comparison([pair for pair in self.pairs if pair.new.example.utterance in kept])


class Gate(NamedTuple):
    """A model is flattered by the rows that it trained on, so the others are also judged apart."""

    all_rows: Comparison
    unseen: Comparison
    lost_intents: list[str]  # those that the new model has displaced, or lacks altogether
    accepts_values: bool = False  # whether the user means the values that resolve differently

    @classmethod
    def of(
        cls,
        old: Sequence[Judged],
        new: Sequence[Judged],
        unseen: Sequence[Example],
        new_intents: Container[str],
    ) -> "Gate":
        firsts = set(map(id, distinct([row.example for row in new])))
        both = Comparison([pair for pair in map(Pair, old, new) if id(pair.new.example) in firsts])
        broken = (pair.new for pair in both.broken if not pair.new.is_unrelated)
        names = {row.example.tree.name for row in broken} - {""}
        lacking = {name for name in names if name not in new_intents}
        return cls(both, both.only(unseen), sorted(lacking | both.displaced_intents))

    @property
    def apart(self) -> Comparison | None:
        """The unseen rows, if they are some of the rows but not all."""
        return self.unseen if 0 < len(self.unseen.pairs) < len(self.all_rows.pairs) else None

    @property
    def outcome(self) -> str:
        """A loss on any rows counts, but a gain only on those that no model has seen."""
        if self.all_rows.altered_slots and not self.accepts_values:
            return "worse"
        if self.lost_intents or self.all_rows.outcome == "worse":
            return "worse"
        return self.unseen.outcome if self.unseen.pairs else "unclear"


def diff(
    old: Model,
    new: Model,
    data: Data,
    split: str | None = None,
    *,
    accept_values: bool = False,
    format: str | None = None,
    encoding: str | None = None,
    columns: Mapping[str, str] | None = None,
    skip_invalid: bool = False,
) -> dict[str, Any]:
    """Finds what a new parser fixed and broke, and returns what `loras diff --json` prints.

    Both parsers answer as the server would, each with its own threshold. Equal rows count once.

    Args:
        old: The parser in use, or its model folder.
        new: The one that would replace it.
        data: Labelled rows, in any form that `lk.train` takes.
        split: The rows to use. The default is the test rows; without any, the validation rows;
            and without those, all rows.
        accept_values: Whether you mean the new parser to resolve values differently, as after
            renaming a synonym. Otherwise that makes it `worse`.
        format, encoding, columns, skip_invalid: As in `lk.data.read`.

    Returns:
        `outcome`, which is `worse`, `better` or `unclear`; `scored`, `rows` and both `thresholds`;
        and `trained_on`, the number of rows that either model trained on.
        `answered_rightly`, `answered_wrongly`, `fell_back` and `guessed_rightly`, which ignores
        the thresholds, each give the `old` and the `new` share, their `difference`, and the `low`
        and `high` ends of its 95% interval. `unseen` has the same for the rows that neither model
        trained on, if those are some but not all. `fixed`, `broken` and `newly_wrong` list rows,
        with their `utterance`, `origin`, `expected` tree, and `old` and `new` answers.
        `changed_values` lists the slots that both models find but resolve differently.
        `lost_intents` names the intents that the new model no longer finds, and `altered_slots` the
        slots with a value that it no longer resolves as the old one did.

    Example:

    >>> result = lk.diff("model", "model", lk.data.read("demo", "test")[:20])
    >>> result["outcome"], result["broken"]
    ('unclear', [])
    """
    reading: dict[str, Any] = {"format": format, "encoding": encoding, "columns": columns}
    chosen = given_rows(data, split, skip_invalid=skip_invalid, **reading)
    rows = distinct(chosen.rows)
    parsers = [model if isinstance(model, Parser) else Parser.load(model) for model in (old, new)]
    for parser in parsers:
        warn_if_unlisted(parser)
    new_to_both = unseen(parsers[0], unseen(parsers[1], rows))
    now = datetime.datetime.now()
    before, after = (judge(parser, rows, now=now) for parser in parsers)
    gate = Gate.of(before, after, new_to_both, parsers[1].card.rules.intents)
    gate = gate._replace(accepts_values=accept_values)
    copies = len(chosen.rows) - len(rows)
    return {
        "outcome": gate.outcome,
        "scored": chosen.description + (f", less {copies:,} copies" if copies else ""),
        **_shares(gate.all_rows),
        "thresholds": {"old": parsers[0].threshold, "new": parsers[1].threshold},
        "trained_on": len(rows) - len(new_to_both),
        "unseen": gate.apart and _shares(gate.apart),
        "lost_intents": gate.lost_intents,
        "altered_slots": gate.all_rows.altered_slots,
        "fixed": list(map(_listed, gate.all_rows.fixed)),
        "broken": list(map(_listed, gate.all_rows.broken)),
        "newly_wrong": list(map(_listed, gate.all_rows.newly_wrong)),
        "changed_values": [
            change for pair in gate.all_rows.pairs for change in _changed_values(pair)
        ],
    }


def paired_difference(old: Sequence[bool], new: Sequence[bool]) -> Difference:
    """Uses the interval of Bonett and Price (2012), which holds even if few rows have changed."""
    rows, changes = len(old), [after - before for before, after in zip(old, new, strict=True)]
    gained, lost = ((changes.count(sign) + 1) / (rows + 2) for sign in (1, -1))
    centre = gained - lost
    margin = _Z * math.sqrt((gained + lost - centre**2) / (rows + 2))
    low, high = max(centre - margin, -1.0), min(centre + margin, 1.0)
    return Difference(sum(old) / rows, sum(new) / rows, sum(changes) / rows, low, high)


def _worst_first(pairs: list[Pair]) -> list[Pair]:
    return sorted(pairs, key=lambda pair: (not pair.new.is_answered, -pair.new.parse.confidence))


def _shares(comparison: Comparison) -> dict[str, Any]:
    shares = {kind.value: comparison.difference(kind)._asdict() for kind in Verdict}
    guesses = comparison.best_guesses._asdict()
    return {"rows": len(comparison.pairs), **shares, "guessed_rightly": guesses}


def _listed(pair: Pair) -> dict[str, Any]:
    row = pair.new.example
    answers = {
        side: {
            "tree": judged.parse.tree,
            "confidence": judged.parse.confidence,
            "fallback": not judged.is_answered,
            "mistake": None if judged.verdict == Verdict.RIGHT else describe_mistake(judged),
        }
        for side, judged in pair._asdict().items()
    }
    return {"utterance": row.utterance, "origin": row.origin, "expected": str(row.tree), **answers}


def _changed_values(pair: Pair) -> Iterator[dict[str, Any]]:
    """Rows have no resolved values to be right about, so the two models are compared."""
    row = pair.new.example
    for old, new in _shared_slots(pair):
        if old.resolved != new.resolved:
            values = {"value": new.value, "old": old.resolved, "new": new.resolved}
            yield {"utterance": row.utterance, "origin": row.origin, "slot": new.name, **values}


def _shared_slots(pair: Pair) -> list[tuple[Slot, Slot]]:
    old, new = ({(s.name, s.start, s.end): s for s in row.parse.slots} for row in pair)
    return [(old[key], slot) for key, slot in new.items() if key in old]
