"""Completes the lexicon that a model stores, and tells the user how its slots will be resolved."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from loras_keras.errors import printable
from loras_keras.parsing.data.collector import capped
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.lexicon import Lexicon, merged
from loras_keras.parsing.data.trees.tree import meanings
from loras_keras.parsing.networks.known_values import pattern_fault
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.training.lookup_tables import add_synonyms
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
        add_synonyms(lexicon, values)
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
