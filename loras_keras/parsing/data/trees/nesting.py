"""Makes a tree of marked spans, which may lie inside each other."""

from collections.abc import Sequence
from itertools import groupby

from loras_keras.errors import InputError
from loras_keras.parsing.data.trees.spans import SlotSpan, trimmed, words_at
from loras_keras.parsing.data.trees.tree import (
    ALSO,
    INTENT,
    MAX_DEPTH,
    ROLE,
    SLOT,
    Tree,
    Words,
    enclosing,
    is_slot,
)

_Marked = tuple[SlotSpan, list["_Marked"]]  # a span, and those directly inside it


def nested_tree(utterance: str, intent: str, spans: Sequence[SlotSpan]) -> Tree:
    """Keeps every word inside a slot, and none outside. A span named `IN:NAME` is an intent.

    Slots that lie directly in a slot get an intent between them, which has that slot's name.
    """
    slots: list[Tree | Words] = []
    for span, inner in _outermost(utterance, spans):
        if names_intent(span.name):
            raise InputError(
                f"the intent {_shown(utterance, span)} is not inside a slot; mark a slot around "
                "it, as in [[words](IN:name)](slot)"
            )
        slots.append(_node(utterance, span, inner, depth=2))
    return enclosing(INTENT + intent, slots, 0)


def shown_nodes(node: Tree) -> list[Tree]:
    """Returns the nodes in a node as people mark them, which is without an implicit intent."""
    match node.children:
        case [Tree() as only] if is_slot(node) and only.name == node.name and only.slots:
            node = only
    return [child for child in node.children if isinstance(child, Tree)]


def names_intent(name: str) -> bool:
    return name[: len(INTENT)].upper() == INTENT


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"the slots and intents are nested more than {MAX_DEPTH} levels deep")


def _outermost(utterance: str, spans: Sequence[SlotSpan]) -> list[_Marked]:
    """Sorts spans into each other. Slots of one height on the same words become one slot."""

    def place(span: SlotSpan) -> tuple[int, int, int, str]:
        return span.start, -span.end, -span.height, span.name if names_intent(span.name) else ""

    ordered = sorted({trimmed(utterance, span) for span in spans}, key=lambda s: (place(s), s.name))
    outermost: list[_Marked] = []
    around: list[_Marked] = []
    for _, (first, *others) in groupby(ordered, place):
        span = first._replace(name=ALSO.join(s.name for s in (first, *others))) if others else first
        while around and (outer := around[-1][0]).end < span.end:
            if span.start < outer.end:
                raise InputError(
                    f"the span [{span.start}, {span.end}] of {span.name} overlaps the span "
                    f"[{outer.start}, {outer.end}] of {outer.name}, and neither holds the other"
                )
            around.pop()
        marked: _Marked = (span, [])
        (around[-1][1] if around else outermost).append(marked)
        around.append(marked)
    return outermost


def _node(utterance: str, span: SlotSpan, inner: list[_Marked], depth: int) -> Tree:
    check_depth(depth)
    intents = [part for part, _ in inner if names_intent(part.name)]
    if names_intent(span.name):
        label = _intent_label(span.name)
        if intents:
            raise InputError(
                f"the intent {_shown(utterance, intents[0])} is directly inside the intent "
                f"{span.name:.40}; mark a slot around it"
            )
    else:
        label = SLOT + span.name
        if intents and len(intents) < len(inner):
            raise InputError(
                f"the slot {_shown(utterance, span)} holds both an intent and a slot; move that "
                "slot into the intent, or out of this slot"
            )
        if inner and not intents:
            inner = [(span._replace(name=INTENT + Tree(label).name), inner)]
    children: list[Tree | Words] = []
    position = span.start
    for part, its_inner in inner:
        children += words_at(utterance, position, part.start)
        children.append(_node(utterance, part, its_inner, depth + 1))
        position = part.end
    children += words_at(utterance, position, span.end)
    return Tree(label, tuple(children), span.start, span.end)


def _intent_label(name: str) -> str:
    if not (own := name[len(INTENT) :].strip()):
        raise InputError(f"the intent's name after {name} is blank")
    if ROLE in own:
        raise InputError(f"{name.partition(ROLE)[0]:.40} is an intent, and only slots have roles")
    return INTENT + own


def _shown(utterance: str, span: SlotSpan) -> str:
    return f"{span.name:.40} at {utterance[span.start : span.end][:40]!r}"
