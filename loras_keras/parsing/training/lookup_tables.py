"""Decides which spellings a slot's lookup table holds, and which of them are everyday words."""

import re
from collections.abc import Iterator, Mapping, Sequence

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.lexicon import ANY_ENTITY, Lexicon, key_of
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer

_WORD = re.compile(r"\w+")
_LONGEST_PHRASE = 4  # in words
_NO_WORDS = {"▁", "[UNK]", "<unk>"}  # SentencePiece may make a token of the space before a word


def add_synonyms(lexicon: Lexicon, marked: Mapping[str, Sequence[str]]) -> None:
    """Adds the synonyms' spellings to the tables of the slots, given each slot's `marked` values.

    A synonym without an entity belongs to the slots that have had one of its spellings. Canonical
    values stay out: they are what the application gets, and often a code such as `NO`.
    """
    for slot, own in marked.items():
        entity = lexicon.entity_of(slot)
        listed = lexicon.values.get(entity, [])
        canonicals = {lexicon.canonical(slot, value) for value in (*own, *listed)}
        shared = {t: c for t, c in lexicon.synonyms.get(ANY_ENTITY, {}).items() if c in canonicals}
        synonyms = lexicon.synonyms.get(entity, {}) | shared
        spellings = (text for text, canonical in synonyms.items() if text != key_of(canonical))
        if known := [*listed, *spellings]:
            lexicon.values[entity] = list(dict.fromkeys(known))


def everyday_values(
    lexicon: Lexicon, training: Sequence[Example], tokenizer: Tokenizer
) -> list[str]:
    """Returns the listed values that people also write without meaning them, such as `Nice`.

    They are those that a training row leaves unmarked, and those that are one token. A vocabulary
    has a token for every common word, and the encoder needs little help with a name that has one.
    """
    values = sorted({value for listed in lexicon.values.values() for value in listed})
    if not values:
        return []
    unmarked = {phrase for row in training for phrase in _unmarked_phrases(row)}
    everyday = {value for value in values if tuple(_WORD.findall(value.lower())) in unmarked}
    words = [value for value in values if " " not in value]
    for word, row in zip(words, tokenizer.rows(words), strict=True):
        if sum(tokenizer.vocabulary[i] not in _NO_WORDS for i in row.ids[1:-1]) == 1:
            everyday.add(word)
    return sorted(everyday)


def _unmarked_phrases(row: Example) -> Iterator[tuple[str, ...]]:
    spans, start = sorted((slot.start, slot.end) for slot in row.tree.slots), 0
    for end, after in [*spans, (len(row.utterance), 0)]:
        words = _WORD.findall(row.utterance[start:end].lower())
        for size in range(1, _LONGEST_PHRASE + 1):
            yield from (tuple(words[i : i + size]) for i in range(len(words) - size + 1))
        start = max(start, after)
