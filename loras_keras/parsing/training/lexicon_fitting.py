"""Completes the lexicon that a model stores, and tells the user how its slots will be resolved."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from loras_keras.errors import printable
from loras_keras.parsing.data.collector import capped
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.lexicon import ANY_ENTITY, Lexicon, merged
from loras_keras.parsing.data.trees.tree import meanings
from loras_keras.parsing.networks.known_values import pattern_fault
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.training.slot_kinds import check_kinds, choose_language, infer_kinds
from loras_keras.parsing.values.inference import Mention

logger = logging.getLogger(__name__)


def fit_lexicon(
    training: Sequence[Example], settings: Settings, earlier: Lexicon | None
) -> Lexicon:
    """The settings win over the files, those over an `earlier` model, and all over inference."""
    kinds = {slot: kind.strip().lower() for slot, kind in (settings.kinds or {}).items()}
    declared = Lexicon(kinds=kinds, language=settings.language)
    lexicon = merged([declared, *(row.lexicon for row in training), earlier])
    mentions = _mentions(training)
    values = {slot: [mention.value for mention in own] for slot, own in mentions.items()}
    check_kinds(lexicon, kinds, values)
    if values:
        lexicon.language = choose_language(lexicon.language, [row.utterance for row in training])
        _add_synonyms_as_values(lexicon, values)
        of_files = {slot for row in training if row.lexicon for slot in row.lexicon.kinds}
        infer_kinds(lexicon, mentions, settled={*kinds, *(lexicon.kinds.keys() - of_files)})
    _drop_bad_patterns(lexicon)
    used = set(map(lexicon.entity_of, values))
    if unused := sorted({*lexicon.values, *lexicon.patterns} - used):
        logger.warning(
            f"No example marks a slot {printable(', '.join(capped(unused)))}, so the lookup tables "
            "and patterns of those names are not used. Mark a few of their values."
        )
    return lexicon


def warn_of_changes(lexicon: Lexicon, stored: Lexicon) -> None:
    """A run is identified by its rows and settings, which leave the lexicon out."""
    parts = {"synonyms", "values", "patterns"}
    if lexicon.model_dump(include=parts) != stored.model_dump(include=parts):
        logger.warning(
            "The data's synonyms, lookup tables or patterns are not the model's. Pass --overwrite "
            "to train with them."
        )


def _add_synonyms_as_values(lexicon: Lexicon, values: dict[str, list[str]]) -> None:
    """A synonym without an entity belongs to the slots that have had one of its spellings."""
    for slot, own in values.items():
        entity = lexicon.entity_of(slot)
        canonicals = {
            lexicon.canonical(slot, value) for value in own + lexicon.values.get(entity, [])
        }
        shared = [
            text for text, c in lexicon.synonyms.get(ANY_ENTITY, {}).items() if c in canonicals
        ]
        if known := [*lexicon.values.get(entity, []), *lexicon.synonyms.get(entity, {}), *shared]:
            lexicon.values[entity] = list(dict.fromkeys(known))


def _mentions(training: Sequence[Example]) -> dict[str, list[Mention]]:
    mentions = defaultdict(list)
    for row in training:
        for node in row.tree.slots:
            text, start, end = row.utterance, node.start, node.end
            for name, _ in meanings(node.label):
                mentions[name].append(Mention(text[:start], text[start:end], text[end:]))
    return mentions


def _drop_bad_patterns(lexicon: Lexicon) -> None:
    for patterns in lexicon.patterns.values():
        for pattern, origin in list(patterns.items()):
            if fault := pattern_fault(pattern):
                del patterns[pattern]
                logger.warning(
                    printable(
                        f"{origin}: the pattern is not used ({fault:.100}). Write it in RE2's "
                    )
                    + "syntax, which has no look-arounds or back-references."
                )
            else:
                patterns[pattern] = ""  # a model holds no paths of the machine that trained it
