"""Completes the lexicon that a model stores, and tells the user how its slots will be resolved."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from loras_keras.errors import InputError, printable
from loras_keras.parsing.data.collector import capped
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.lexicon import ANY_ENTITY, Lexicon, merged
from loras_keras.parsing.data.trees.tree import meanings
from loras_keras.parsing.networks.known_values import pattern_fault
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.training.auto_backbone import main_language
from loras_keras.parsing.values import KINDS
from loras_keras.parsing.values.context import locale_of
from loras_keras.parsing.values.resolving import infer_kind

logger = logging.getLogger(__name__)


def fit_lexicon(
    training: Sequence[Example], settings: Settings, earlier: Lexicon | None
) -> Lexicon:
    """The settings win over the files, those over an `earlier` model, and all over inference."""
    kinds = {slot: kind.strip().lower() for slot, kind in (settings.kinds or {}).items()}
    declared = Lexicon(kinds=kinds, language=settings.language)
    lexicon = merged([declared, *(row.lexicon for row in training), earlier])
    values: dict[str, list[str]] = defaultdict(list)
    for row in training:
        for node in row.tree.slots:
            for name, _ in meanings(node.label):
                values[name].append(row.utterance[node.start : node.end])
    for slot, kind in lexicon.kinds.items():
        KINDS.named(kind)
        if slot in kinds and slot not in values:
            known = ", ".join(capped(sorted(values))) or "none"
            raise InputError(
                f"a kind is given for {slot!r}, which is no slot; the slots are {known}"
            )
    if values:
        lexicon.language = lexicon.language or main_language([row.utterance for row in training])
        locale_of(lexicon.language)
        _add_synonyms_as_values(lexicon, values)
        _infer_kinds(lexicon, values)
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


def _infer_kinds(lexicon: Lexicon, values: dict[str, list[str]]) -> None:
    shown = []
    for slot, own in sorted(values.items()):
        is_declared = slot in lexicon.kinds
        has_pattern = lexicon.entity_of(slot) in lexicon.patterns  # as codes have
        if not is_declared and not has_pattern and (kind := infer_kind(own, str(lexicon.language))):
            lexicon.kinds[slot] = kind
        if slot in lexicon.kinds:
            shown.append(f"{slot} as {lexicon.kinds[slot]}{'' if is_declared else ' (inferred)'}")
    if shown:
        logger.info(
            f"Resolving {printable(', '.join(shown))}, in the language {lexicon.language}. "
            "--kind SLOT=KIND changes that."
        )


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
