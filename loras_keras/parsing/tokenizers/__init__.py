"""Tokenizers in core TensorFlow ops, by the name under which a model folder stores them."""

from typing import TYPE_CHECKING

from loras_keras.utils.registry import Registry

if TYPE_CHECKING:
    from loras_keras.parsing.tokenizers.tokenizer import Tokenizer

TOKENIZERS: "Registry[type[Tokenizer]]" = Registry(
    "tokenizer",
    {
        "byte_pairs": f"{__name__}.byte_pairs:BytePairs",
        "word_pieces": f"{__name__}.word_pieces:WordPieces",
        "unigram": f"{__name__}.unigram:Unigram",
    },
)
