"""Cuts an utterance at the edges of its slots, so that a page can mark them."""

from typing import NamedTuple

from loras_keras.parsing.data.trees.tree import Tree, full_name
from loras_keras.parsing.evaluation.scores import slot_key


class Mark(NamedTuple):
    name: str
    differs: bool  # whether the other tree lacks this slot
    pieces: list["Mark | str"]


def marked(utterance: str, tree: Tree, other: Tree | None) -> list[Mark | str]:
    """Returns all of the utterance, as text and slots. A slot's name has its inner intents too."""
    shared = {slot_key(slot) for slot in (other.slots if other else [])}

    def pieces(intents: list[Tree], start: int, end: int) -> list[Mark | str]:
        found: list[Mark | str] = []
        slots = [slot for intent in intents for slot in _nodes(intent)]
        for slot in sorted(slots, key=lambda slot: (slot.start, slot.end)):
            # Slots can interleave in a tree that does not follow the utterance's order.
            low = min(max(slot.start, start), end)
            high = min(max(slot.end, low), end)
            name = " › ".join(full_name(node.label) for node in (slot, *_nodes(slot)))
            inner = pieces(_nodes(slot), low, high)
            found += [utterance[start:low], Mark(name, slot_key(slot) not in shared, inner)]
            start = high
        return [*found, utterance[start:end]]

    return pieces([tree], 0, len(utterance))


def _nodes(tree: Tree) -> list[Tree]:
    return [child for child in tree.children if isinstance(child, Tree)]
