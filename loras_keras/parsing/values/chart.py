"""A small chart parser, which gives a value only if its rules account for all of a text.

Scanners find the symbols at each place in the text, such as `month` or `digits`, and rules join
symbols into larger ones. Nothing can be skipped, so an unknown word or a stray number leaves a
text without a reading. Every reading is kept, so an ambiguous text is seen to be so.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from loras_keras.parsing.values.context import Context

_MOST_EDGES = 3000  # ten times what a long date needs; it bounds the time that any text takes


class Edge(NamedTuple):
    """A symbol that was found in the text, with its value and the place where it ends."""

    symbol: str
    value: Hashable
    end: int


Scanner = Callable[[str, int, Context], Iterable[Edge]]
Action = TypeVar("Action", bound=Callable[..., Any])
_Chart = dict[int, dict[str, list[Edge]]]


class _Rule(NamedTuple):
    symbol: str
    parts: tuple[str, ...]
    names: tuple[str | None, ...]
    action: Callable[..., Any]


@dataclass
class _Node:
    """The rules that end after some parts, and the parts that can come next."""

    rules: list[_Rule] = field(default_factory=list)
    children: dict[str, "_Node"] = field(default_factory=dict)


class Grammar:
    """Scanners and rules, which start with those of a `base` grammar."""

    def __init__(self, base: "Grammar | None", *scanners: Scanner) -> None:
        self.scanners: list[Scanner] = [*(base.scanners if base else ()), *scanners]
        self.rules: list[_Rule] = []
        self._root = _Node()
        for rule in base.rules if base else ():
            self._add(rule)

    def rule(self, symbol: str, *patterns: str) -> Callable[[Action], Action]:
        """Registers the function that gives `symbol` its value wherever a pattern matches.

        A pattern lists symbols, as in `month _the? day=ordinal|cardinal year?`. `?` marks an
        optional part and `|` a choice. The function gets the context, and each part's value as a
        keyword, which is the symbol unless `name=` gives another. A part that begins with `_` is
        not passed. The function returns the value, a list of possible values, or `None` to refuse.
        """

        def register(action: Action) -> Action:
            for pattern in patterns:
                for choice in itertools.product(*map(_choices, pattern.split())):
                    parts, names = zip(*filter(None, choice), strict=True)
                    self._add(_Rule(symbol, parts, names, action))
            return action

        return register

    def alias(self, symbol: str, *patterns: str) -> None:
        """Gives `symbol` the value of the one part that each pattern passes."""
        self.rule(symbol, *patterns)(lambda context, **parts: next(iter(parts.values())))

    def readings(self, text: str, context: Context) -> dict[str, set[Any]]:
        """Returns the values of each symbol that spans the whole of a normalised text."""
        found: dict[str, set[Any]] = defaultdict(set)
        ends = len(text), len(text.removesuffix(".").rstrip())
        words = self._scan(text, context)
        if not any(edge.end in ends for edges in words.values() for edge in edges):
            return found
        chart: _Chart = {}
        room = _MOST_EDGES
        for start in sorted(words, reverse=True):  # so that all that follows an edge is known
            chart[start] = defaultdict(list)
            agenda, seen = words[start], set()
            while agenda:
                if (edge := agenda.pop()) in seen:
                    continue
                if (room := room - 1) < 0:
                    return found
                seen.add(edge)
                chart[start][edge.symbol].append(edge)
                if node := self._root.children.get(edge.symbol):
                    agenda += _completed(node, (edge.value,), edge.end, chart, context)
        for edge in itertools.chain(*chart[0].values()):
            if edge.end in ends:
                found[edge.symbol].add(edge.value)
        return found

    def _add(self, rule: _Rule) -> None:
        self.rules.append(rule)
        node = self._root
        for part in rule.parts:
            node = node.children.setdefault(part, _Node())
        node.rules.append(rule)

    def _scan(self, text: str, context: Context) -> dict[int, list[Edge]]:
        """Returns the edges at each place that can be reached from the start of the text."""
        words: dict[int, list[Edge]] = {}
        starts = [0]
        while starts:
            if (start := starts.pop()) < len(text) and start not in words:
                words[start] = [
                    Edge(symbol, value, end + text.startswith(" ", end))
                    for scanner in self.scanners
                    for symbol, value, end in scanner(text, start, context)
                ]
                starts += (edge.end for edge in words[start])
        return words


def only(values: set[Any]) -> Any:
    """Returns the value on which all readings agree, or `None`."""
    return next(iter(values)) if len(values) == 1 else None


def _choices(part: str) -> list[tuple[str, str | None] | None]:
    name, _, symbols = part.removeprefix("_").removesuffix("?").rpartition("=")
    choices: list[tuple[str, str | None] | None] = [
        (symbol, None if part.startswith("_") else name or symbol) for symbol in symbols.split("|")
    ]
    return [*choices, None] if part.endswith("?") else choices


def _completed(
    node: _Node, values: tuple[Hashable, ...], end: int, chart: _Chart, context: Context
) -> Iterator[Edge]:
    """Yields what the rules make of the parts so far, and of each way to continue them."""
    for rule in node.rules:
        parts = {name: value for name, value in zip(rule.names, values, strict=True) if name}
        try:
            result = rule.action(context, **parts)
        except OverflowError:  # a day before the year 1 or after 9999
            continue
        for value in result if isinstance(result, list) else [result]:
            if value is not None:
                yield Edge(rule.symbol, value, end)
    for symbol, edges in chart.get(end, {}).items() if node.children else ():
        if child := node.children.get(symbol):
            for edge in edges:
                yield from _completed(child, (*values, edge.value), edge.end, chart, context)
