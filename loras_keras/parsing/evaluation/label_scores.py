"""Scores for each intent and slot, and what each is mistaken for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from loras_keras.parsing.data.trees.logical_form import LogicalForm, atoms_of
from loras_keras.parsing.data.trees.tree import Tree, full_name, is_slot, subtrees
from loras_keras.parsing.evaluation.judging import Judged
from loras_keras.parsing.evaluation.scores import slot_key

Pair = tuple[str | None, str | None]  # the right name and the predicted one


def intent_pairs(judged: Sequence[Judged]) -> Counter[Pair]:
    return Counter((row.example.tree.name, row.tree.name if row.tree else None) for row in judged)


def slot_pairs(judged: Sequence[Judged]) -> Counter[Pair]:
    """A slot with the right name and the wrong value counts as one missed and one invented."""
    return Counter(pair for row in judged for pair in _paired_slots(row.example.tree, row.tree))


def label_scores(pairs: Counter[Pair]) -> dict[str, dict[str, float]]:
    """Returns precision, recall, F1 and support by name. As in scikit-learn, 0/0 is 0."""
    support: Counter[str | None] = Counter()
    predicted: Counter[str | None] = Counter()
    for (expected, found), count in pairs.items():
        support[expected] += count
        predicted[found] += count
    return {
        name: {
            "precision": pairs[name, name] / max(predicted[name], 1),
            "recall": pairs[name, name] / max(support[name], 1),
            "f1": 2 * pairs[name, name] / (support[name] + predicted[name]),
            "support": support[name],
        }
        for name in sorted(name for name in support | predicted if name)
    }


def confusions(**kinds: Counter[Pair]) -> list[dict[str, Any]]:
    """Lists each pair of different labels, the most frequent first."""
    found = [
        (-count, kind, expected, predicted)
        for kind, pairs in kinds.items()
        for (expected, predicted), count in pairs.items()
        if expected and predicted and expected != predicted
    ]
    return [
        {"kind": kind, "expected": expected, "predicted": predicted, "count": -negated}
        for negated, kind, expected, predicted in sorted(found)
    ]


def describe_mistake(row: Judged) -> str:
    """Says in a few words why a row was not answered rightly."""
    if row.tree is None:
        return str(row.parse.error)
    if row.correct:
        return row.wrong_value or "fell back, though its guess was right"
    difference = _difference(row.example.tree, row.tree)
    return difference if row.is_answered else f"fell back; in its guess, {difference}"


def _difference(right: Tree, guessed: Tree) -> str:
    if isinstance(guessed, LogicalForm):
        atoms = zip(atoms_of(right.label), atoms_of(guessed.label), strict=False)
        return "first {} taken for {}".format(*next(pair for pair in atoms if pair[0] != pair[1]))
    pairs = list(_paired_slots(right, guessed))
    missed = Counter(expected for expected, found in pairs if found is None)
    invented = Counter(found for expected, found in pairs if expected is None)
    intents = right.name, guessed.name
    parts = [
        *(["intent {} taken for {}".format(*intents)] if intents[0] != intents[1] else []),
        *(f"slot {a} taken for {b}" for a, b in pairs if a and b and a != b),
        *(f"wrong value for {name}" for name in missed & invented),
        *(f"missed {name}" for name in missed - invented),
        *(f"extra {name}" for name in invented - missed),
    ]
    nested = ([n.name for n in subtrees(tree) if not is_slot(n)][1:] for tree in (right, guessed))
    expected, found = map(Counter, nested)
    parts += (f"missed the intent {name} in a slot" for name in expected - found)
    parts += (f"extra intent {name} in a slot" for name in found - expected)
    return ", ".join(parts) or "the right slots, arranged otherwise"


def _paired_slots(expected: Tree, predicted: Tree | None) -> Iterator[Pair]:
    """Pairs equal slots, and then those that have different names for the same words."""
    left, right = expected.slots, predicted.slots if predicted else []
    for belong_together in _are_equal, _are_confused:
        for slot in list(left):
            if other := next((other for other in right if belong_together(slot, other)), None):
                left.remove(slot)
                right.remove(other)
                yield full_name(slot.label), full_name(other.label)
    yield from ((full_name(slot.label), None) for slot in left)
    yield from ((None, full_name(slot.label)) for slot in right)


def _are_equal(a: Tree, b: Tree) -> bool:
    return slot_key(a) == slot_key(b)


def _are_confused(a: Tree, b: Tree) -> bool:
    return a.label != b.label and a.start < b.end and b.start < a.end
