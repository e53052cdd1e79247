"""Trees as the sequences of actions that the decoder learns, and back.

An action below `len(symbols)` closes a bracket (0) or opens a label. The action
`len(symbols) + i` copies the token at position `i`.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from loras_keras.parsing.data.trees.tree import Tree, Words, enclosing, is_slot
from loras_keras.parsing.grammars.grammar import CLOSE, IMPOSSIBLE
from loras_keras.parsing.tokenizers.rows import Row


def to_actions(tree: Tree, row: Row, symbols: dict[str, int]) -> list[int]:
    actions = [symbols.get(tree.label, IMPOSSIBLE)]
    for child in tree.children:
        if isinstance(child, Tree):
            actions += to_actions(child, row, symbols)
            continue
        positions = np.flatnonzero((row.ends > child.start) & (row.starts < child.end)).tolist()
        if (
            positions
            and child.start <= row.starts[positions[0]] < row.ends[positions[-1]] <= child.end
        ):
            actions += [len(symbols) + position for position in positions]
        else:
            actions.append(IMPOSSIBLE)
    return [*actions, IMPOSSIBLE if is_slot(tree) and not tree.children else CLOSE]


def to_tree(actions: Iterable[int], utterance: str, row: Row, symbols: Sequence[str]) -> Tree:
    """Builds the tree of a well-formed sequence."""
    stack: list[tuple[str, list[Tree | Words]]] = []
    position = end = 0
    for action in actions:
        if action >= len(symbols):
            children = stack[-1][1]
            previous, position = position, action - len(symbols)
            start, end = int(row.starts[position]), int(row.ends[position])
            if position == previous + 1 and children and isinstance(children[-1], Words):
                start = children.pop().start
            children.append(Words(utterance[start:end], start, end))
        elif action != CLOSE:
            stack.append((symbols[action], []))
        else:
            node = enclosing(*stack.pop(), end)
            if not stack:
                return node
            stack[-1][1].append(node)
    raise ValueError("the actions leave a bracket open")


def slot_steps(actions: Iterable[int], num_symbols: int) -> list[slice]:
    """Returns the steps from each slot's opening to its closing, in the order of `Tree.slots`."""
    opened, spans = [], []
    for step, action in enumerate(actions):
        if CLOSE < action < num_symbols:
            opened.append(step)
        elif action == CLOSE:
            first = opened.pop()
            if len(opened) % 2:
                spans.append((first, step + 1))
    return [slice(*steps) for steps in sorted(spans)]
