"""Decides in which language and as which kind each slot's values are resolved, and says so."""

import logging
from collections.abc import Collection, Mapping, Sequence

from loras_keras.errors import InputError, printable
from loras_keras.parsing.data.collector import capped
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.training.auto_backbone import main_language
from loras_keras.parsing.values import KINDS
from loras_keras.parsing.values.inference import Mention, infer_kind, with_direction
from loras_keras.parsing.values.locales import UNDETERMINED, locale_of, resolvable

logger = logging.getLogger(__name__)


def check_kinds(lexicon: Lexicon, declared: Collection[str], slots: Collection[str]) -> None:
    """Refuses an unknown kind, and a kind that the user `declared` for no slot."""
    for slot, kind in lexicon.kinds.items():
        KINDS.named(kind)
        if slot in declared and slot not in slots:
            known = ", ".join(capped(sorted(slots))) or "none"
            raise InputError(
                f"a kind is given for {slot!r}, which is no slot; the slots are {known}"
            )


def choose_language(given: str | None, utterances: Sequence[str]) -> str:
    """A `given` language must be known. A detected one never stops training."""
    if given:
        locale_of(given)
        return given
    detected = main_language(utterances)
    if (language := resolvable(detected)) == UNDETERMINED:
        logger.warning(
            f"The rows seem to be in the language {detected}, whose words cannot be resolved, so "
            "only values in plain digits will be. --set language=CODE names another language."
        )
    return language


def infer_kinds(
    lexicon: Lexicon, mentions: Mapping[str, Sequence[Mention]], settled: Collection[str]
) -> None:
    """Completes the lexicon's kinds. Those of the `settled` slots stay as they are.

    Any other kind came from a built-in entity such as `sys.date`, which has no direction yet.
    """
    language, shown = str(lexicon.language), []
    for slot, own in sorted(mentions.items()):
        given = kind = lexicon.kinds.get(slot)
        has_pattern = lexicon.entity_of(slot) in lexicon.patterns  # as codes have
        if not kind and not has_pattern:
            kind = infer_kind([mention.value for mention in own], language)
        if kind:
            lexicon.kinds[slot] = kind if slot in settled else with_direction(kind, own, language)
            is_given = lexicon.kinds[slot] == given
            shown.append(f"{slot} as {lexicon.kinds[slot]}{'' if is_given else ' (inferred)'}")
    if shown:
        logger.info(
            f"Resolving {printable(', '.join(shown))}, in the language {language}. "
            "--kind SLOT=KIND changes that."
        )
