"""Finds rows that can be read, but that would harm training or flatter the scores."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import (
    KEPT_AS_TEXT,
    NOT_READ,
    NOT_USED,
    SHIFTED,
    Collector,
    brief,
)
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.lexicon import Lexicon, key_of
from loras_keras.parsing.data.limits import are_many, is_inside_word, why_too_long
from loras_keras.parsing.data.out_of_scope import means_out_of_scope
from loras_keras.parsing.data.readers.rasa_project import pretrained_entities, read_domain
from loras_keras.parsing.data.trees.nesting import shown_nodes
from loras_keras.parsing.data.trees.tree import (
    INTENT,
    SLOT,
    Tree,
    folded,
    is_slot,
    meanings,
    squeeze,
    subtrees,
)

RARE = 5  # an intent with fewer different training utterances is rare
_SPACING = re.compile(r"[\s_\u200b-\u200d\ufeff-]")

Report = dict[str, Any]


def cut_words(rows: Sequence[Example]) -> list[dict[str, str]]:
    """Returns the slots and nested intents that cut a word, as miscounted offsets do."""
    return [
        {
            "what": f"{slot.name} {brief(row.utterance[slot.start : slot.end], 40)!r}",
            "origin": row.origin,
        }
        for row in rows
        for slot in _marks(row.tree)
        if is_inside_word(row.utterance, slot.start) or is_inside_word(row.utterance, slot.end)
    ]


def _cuts_are_meant(rows: Sequence[Example]) -> bool:
    """Many rows cut words in a language with particles or compounds. An emoji is another cause."""
    cutting = {row.utterance for row in rows if cut_words([row])}
    with_slots = {row.utterance for row in rows if row.tree.slots}
    without_emoji = [text for text in cutting if ord(max(text)) <= 0xFFFF]
    return are_many(len(without_emoji), len(with_slots), "tokens")


def _marks(node: Tree) -> Iterator[Tree]:
    for child in shown_nodes(node):
        yield child
        yield from _marks(child)


def check(collector: Collector, sources: Sequence[str] = ()) -> Report:
    """Returns what `loras check --json` prints of the data that was read from `sources`."""
    rows, lexicon = collector.examples, collector.lexicon
    labels: Counter[str] = Counter()
    origins: dict[str, str] = {}
    for row in rows:
        for node in subtrees(row.tree) if row.tree.name else ():  # a logical form has no labels
            labels[node.label] += 1
            origins.setdefault(node.label, row.origin)
    by_utterance = _grouped(rows, lambda row: folded(row.utterance))
    repeated = [group for group in by_utterance if len(group) > 1]
    variants = [_grouped(group, _labelling) for group in repeated]
    intents = Counter(row.tree.name for row in rows if row.tree.name)
    nested = Counter(node.name for row in rows for node in _marks(row.tree) if not is_slot(node))
    paths = [Path(source).expanduser() for source in sources]

    def notes(heading: str) -> list[dict[str, str]]:
        return [{"what": what, "origin": at} for what, at in collector.notes_under(heading)]

    return {
        "rows": len(rows),
        "splits": dict(Counter(row.split or "none" for row in rows)),
        "intents": dict(intents.most_common()),
        **({"nested_intents": dict(nested.most_common())} if nested else {}),
        "slots": {label[len(SLOT) :]: n for label, n in labels.most_common() if label[:3] == SLOT},
        "lexicon": {
            "synonyms": sum(
                spelling != key_of(canonical)
                for table in lexicon.synonyms.values()
                for spelling, canonical in table.items()
            ),
            "listed values": sum(len(set(values)) for values in lexicon.values.values()),
            "patterns": sum(map(len, lexicon.patterns.values())),
        },
        "duplicates": [
            {"utterance": copies[0].utterance, "origins": [row.origin for row in copies]}
            for groups in variants
            for group in groups
            for copies in _grouped(group, _split)
            if len(copies) > 1
        ],
        "conflicts": [
            {
                "utterance": groups[0][0].utterance,
                "trees": [{"tree": str(row.tree), "origin": row.origin} for row, *_ in groups],
            }
            for groups in variants
            if len(groups) > 1
        ],
        "similar_labels": [
            [
                {"label": label, "count": labels[label], "origin": origins[label]}
                for label in spellings
            ]
            for spellings in _grouped(labels, _spelling)
            if len(spellings) > 1
        ],
        "rare_intents": _rare_intents(rows, by_utterance),
        "shared_between_splits": [
            {
                "utterance": group[0].utterance,
                "splits": {_split(row): row.origin for row, *_ in splits},
            }
            for group in repeated
            if len(splits := _grouped(group, _split)) > 1
        ],
        "skipped": [problem.message for problem in collector.problems],
        "too_long": [
            {"what": cause, "origin": row.origin}
            for row in rows
            if (cause := why_too_long(row.utterance))
        ],
        "cut_words": cut_words(rows),
        "cuts_are_meant": _cuts_are_meant(rows),
        "probably_shifted": [
            {"what": sign + rest, "origin": origin[:-2]}
            for origin, sign, rest in (text.partition(SHIFTED) for text, _ in collector.problems)
            if sign
        ],
        "unmarked_entities": _unmarked_entities(paths, labels),
        "not_in_domain": _not_in_domain(paths, origins, collector.encoding),
        "not_used": notes(NOT_USED) + _lists_without_slots(lexicon, labels, sources),
        "not_read": notes(NOT_READ),
        "kept_as_text": notes(KEPT_AS_TEXT),
    }


def _lists_without_slots(
    lexicon: Lexicon, labels: Iterable[str], sources: Sequence[str]
) -> list[dict[str, str]]:
    """Returns the lookup tables and patterns that are named after no slot, as by a typo."""
    used = lexicon.listed_entities([label for label in labels if label.startswith(SLOT)])
    return [
        {"what": f"the {kind} {name!r}, which no slot is named after", "origin": ", ".join(sources)}
        for kind, names in (("lookup table", lexicon.values), ("regex", lexicon.patterns))
        for name in names
        if labels and name not in used
    ]


def _unmarked_entities(sources: Iterable[Path], labels: Iterable[str]) -> list[dict[str, str]]:
    """Returns the entities that Rasa finds without examples, and that the parser would not."""
    marked = {name for label in labels if label.startswith(SLOT) for name, _ in meanings(label)}
    found = (item for source in sources for item in pretrained_entities(source))
    return [
        {"what": f"{entity}, from {extractor}", "origin": origin}
        for extractor, entity, origin in dict.fromkeys(found)
        if entity not in marked
    ]


def _not_in_domain(
    sources: Iterable[Path], origins: dict[str, str], encoding: str | None
) -> list[dict[str, str]]:
    """Takes the place of each label's first use."""
    try:
        domain = read_domain(sources, encoding)
    except InputError as error:
        return [{"what": "every label, since the domain cannot be read", "origin": str(error)}]
    return [
        {"what": what, "origin": origin}
        for label, origin in origins.items()
        for what in domain.lacks(label)
    ]


def _grouped(items: Iterable[Any], key: Callable[[Any], object]) -> list[list[Any]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _split(row: Example) -> str:
    return row.split or "train"


def _spelling(label: str) -> str:
    return _SPACING.sub("", unicodedata.normalize("NFKC", label).casefold())


def _labelling(row: Example) -> tuple[object, ...]:
    """Returns the labels and what they mark, ignoring spaces and the words outside slots."""

    def shape(node: Tree) -> tuple[Any, ...]:
        edges = (node.start, node.end) if node is not row.tree and node.start < node.end else ()
        inner = sorted(shape(child) for child in node.children if isinstance(child, Tree))
        return node.label, tuple(len(squeeze(row.utterance[:edge])) for edge in edges), tuple(inner)

    return shape(row.tree)


def _rare_intents(rows: Sequence[Example], by_utterance: list[list[Example]]) -> list[Report]:
    """Counts training utterances, or all of them where the data is only for validation or test."""
    has_training = any(_split(row) == "train" for row in rows)
    counts: Counter[str] = Counter()
    for group in by_utterance:
        counted = [row for row in group if not has_training or _split(row) == "train"]
        counts.update({row.tree.label for row in counted})
    origins = {row.tree.label: row.origin for row in reversed(rows) if row.tree.name}
    return [
        {"intent": label[len(INTENT) :], "utterances": counts[label], "origin": origins[label]}
        for label in sorted(origins, key=lambda label: (counts[label], label))
        # A parser refuses unrelated messages without having trained on any.
        if counts[label] < RARE and (counts[label] or not means_out_of_scope(label[len(INTENT) :]))
    ]
