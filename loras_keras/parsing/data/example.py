"""One labelled utterance."""

from dataclasses import dataclass, field
from itertools import zip_longest

from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.data.trees.tree import Tree


@dataclass(frozen=True, slots=True)
class Example:
    """An utterance and its parse tree.

    Attributes:
        utterance: The text as written.
        tree: The intent and its slots. A slot's value is `utterance[slot.start:slot.end]`.
        split: `"train"`, `"valid"`, `"test"`, or `None` where the data does not say.
        origin: The file and line that the example came from, which messages name.
        lexicon: The synonyms, lookup tables and patterns of the files that were read with it,
            which `lk.train` stores in the model. Its contents are private.

    Example:

    >>> example = lk.data.read("demo")[0]
    >>> example.utterance
    'the herb bed needs doing at dawn'
    >>> example.tree.name, example.split, example.origin
    ('BOOK_GARDENER', 'train', 'demo/train:1')
    """

    utterance: str
    tree: Tree
    split: str | None = None
    origin: str = field(default="", compare=False, repr=False)
    lexicon: Lexicon | None = field(default=None, compare=False, repr=False)

    def __setstate__(self, state: list[object]) -> None:
        """Earlier releases pickled no lexicon."""
        for name, value in zip_longest(self.__slots__, state):
            object.__setattr__(self, name, value)
