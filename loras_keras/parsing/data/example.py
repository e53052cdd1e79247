"""One labelled utterance."""

from dataclasses import dataclass, field

from loras_keras.parsing.data.trees.tree import Tree


@dataclass(frozen=True, slots=True)
class Example:
    """An utterance and its parse tree.

    Attributes:
        utterance: The text as written.
        tree: Its tree. A slot's value is `utterance[slot.start:slot.end]`.
        split: `"train"`, `"valid"`, `"test"`, or `None` where the data does not say.
        origin: The file and line, for messages.
    """

    utterance: str
    tree: Tree
    split: str | None = None
    origin: str = field(default="", compare=False, repr=False)
