"""Compares predicted trees with the right ones. A missing tree is wrong."""

from collections import Counter
from collections.abc import Sequence

from loras_keras.data.example import Example
from loras_keras.data.tree import Tree, leaves, signature, squeeze


def matches(example: Example, tree: Tree | None, words: bool = True) -> bool:
    return tree is not None and signature(tree, words) == signature(example.tree, words)


def tree_scores(examples: Sequence[Example], trees: Sequence[Tree | None]) -> dict[str, float]:
    pairs = list(zip(examples, trees, strict=True))
    common = total = 0
    for example, tree in pairs:
        expected, found = _slots(example.tree), _slots(tree)
        common += (expected & found).total()
        total += expected.total() + found.total()
    intents = sum(tree is not None and tree.label == row.tree.label for row, tree in pairs)
    return {
        "frame_accuracy": sum(matches(*pair) for pair in pairs) / len(pairs),
        "semantic_accuracy": sum(matches(*pair, words=False) for pair in pairs) / len(pairs),
        "intent_accuracy": intents / len(pairs),
        "slot_f1": 2 * common / total if total else 1.0,
    }


def judged_steps(predicted: Sequence[int], expected: Sequence[int]) -> list[bool]:
    """Says, for each step whose predicted prefix is right, whether the step is right too."""
    outcomes = []
    for action, right in zip(predicted, expected, strict=False):
        outcomes.append(action == right)
        if action != right:
            break
    return outcomes


def _slots(tree: Tree | None) -> Counter[tuple[str, str]]:
    return Counter(
        (slot.label, "".join(squeeze(leaf.text) for leaf in leaves(slot)))
        for slot in (tree.slots if tree else [])
    )
