"""The shorter forms of a tree that a parser can be trained on (Chen et al., 2020)."""

from collections.abc import Sequence
from dataclasses import replace

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.trees.tree import Tree, is_slot


def in_form(examples: Sequence[Example], form: str) -> list[Example]:
    """`decoupled` drops the words outside leaf slots, and `canonical` also sorts sibling slots."""
    if form == "written":
        return list(examples)
    return [replace(row, tree=_shortened(row.tree, form == "canonical")) for row in examples]


def _shortened(tree: Tree, sort: bool) -> Tree:
    nodes = [_shortened(child, sort) for child in tree.children if isinstance(child, Tree)]
    if is_slot(tree) and not nodes:
        return tree
    if sort and not is_slot(tree):
        nodes.sort(key=lambda slot: slot.label)
    return replace(tree, children=tuple(nodes))
