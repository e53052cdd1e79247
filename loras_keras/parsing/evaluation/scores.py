"""Compares predicted trees with the right ones. A missing tree is wrong."""

from collections import Counter
from collections.abc import Sequence

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.trees.tree import Tree, leaves, signature, squeeze


def matches(example: Example, tree: Tree | None, words: bool = True) -> bool:
    return tree is not None and signature(tree, words) == signature(example.tree, words)


def tree_scores(examples: Sequence[Example], trees: Sequence[Tree | None]) -> dict[str, float]:
    pairs = list(zip(examples, trees, strict=True))
    common = total = 0
    for example, tree in pairs:
        found = judged_slots(example, tree)
        common += sum(found)
        total += len(example.tree.slots) + len(found)
    intents = sum(tree is not None and tree.label == row.tree.label for row, tree in pairs)
    return {
        "frame_accuracy": sum(matches(*pair) for pair in pairs) / len(pairs),
        "semantic_accuracy": sum(matches(*pair, words=False) for pair in pairs) / len(pairs),
        "intent_accuracy": intents / len(pairs),
        "slot_f1": 2 * common / total if total else 1.0,
    }


def judged_slots(example: Example, tree: Tree | None) -> list[bool]:
    """Says for each predicted slot whether the right tree has it. Each can be found only once."""
    expected, outcomes = Counter(map(slot_key, example.tree.slots)), []
    for key in map(slot_key, tree.slots if tree else []):
        outcomes.append(expected[key] > 0)
        expected[key] -= 1
    return outcomes


def slot_key(slot: Tree) -> tuple[str, str]:
    """Returns what two slots share if they match."""
    return slot.label, "".join(squeeze(leaf.text) for leaf in leaves(slot))
