"""Cuts an utterance at the edges of its slots and nested intents, so that a page can mark them."""

from typing import NamedTuple

from loras_keras.parsing.data.trees.nesting import shown_nodes
from loras_keras.parsing.data.trees.tree import Tree, full_name, is_slot, subtrees
from loras_keras.parsing.evaluation.scores import slot_key


class Mark(NamedTuple):
    name: str
    differs: bool  # whether the other tree lacks this node
    pieces: list["Mark | str"]
    is_intent: bool = False


def marked(utterance: str, tree: Tree, other: Tree | None) -> list[Mark | str]:
    """Returns all of the utterance, as text and marks."""
    shared = {slot_key(node) for slot in (other.slots if other else []) for node in subtrees(slot)}

    def pieces(parent: Tree, start: int, end: int) -> list[Mark | str]:
        found: list[Mark | str] = []
        for node in sorted(shown_nodes(parent), key=lambda node: (node.start, node.end)):
            # Nodes can interleave in a tree that does not follow the utterance's order.
            low = min(max(node.start, start), end)
            high = min(max(node.end, low), end)
            name, differs = full_name(node.label), slot_key(node) not in shared
            mark = Mark(name, differs, pieces(node, low, high), not is_slot(node))
            found += [utterance[start:low], mark]
            start = high
        return [*found, utterance[start:end]]

    return pieces(tree, 0, len(utterance))
