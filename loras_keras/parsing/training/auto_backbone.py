"""Chooses a backbone and a network for the data: by the shape of its trees, and by its language."""

import logging
from collections import Counter
from collections.abc import Sequence

import py3langid

from loras_keras.errors import InputError
from loras_keras.parsing.backbones.bert import Bert
from loras_keras.parsing.backbones.loading import preset_of
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.grammars import learn_grammar
from loras_keras.parsing.grammars.grammar import Grammar
from loras_keras.parsing.networks import NETWORKS, choose_network
from loras_keras.parsing.settings import AUTO, Settings

logger = logging.getLogger(__name__)

_FOR_INTENTS, _FOR_SLOTS = "sentence_tagger", "span_parser"
_FOR_ENGLISH = {_FOR_INTENTS: "compact", _FOR_SLOTS: "e5-small"}
_FOR_OTHER_LANGUAGES, _WITH_DECODER = "multilingual", "bart-fast"
_MOST_FOREIGN = 0.25
_CLEAR_LEAD = 8.0  # over English, in log-likelihood; `hello` alone is taken for Breton
_MOST_SAMPLES = 1000


def with_backbone(settings: Settings, training: Sequence[Example]) -> Settings:
    """Replaces `auto` by a backbone and its network, and says why."""
    if settings.backbone != AUTO:
        return settings
    grammar = learn_grammar(training)
    network, reason = _network(settings, grammar, training)
    if network is None or NETWORKS.named(network).has_decoder:
        backbone = _WITH_DECODER
    elif (language := main_language([row.utterance for row in training])) == "en":
        backbone = _FOR_ENGLISH.get(network, _FOR_ENGLISH[_FOR_INTENTS])
        reason += ", and the rows are in English"
    else:
        backbone = _FOR_OTHER_LANGUAGES
        reason += f", and many rows are not in English ({language})"
    if not settings.network and network == preset_of(backbone).network:
        network = None
    named = f" and the network {network}" if network and not settings.network else ""
    logger.info(
        f"Chose the backbone {backbone}{named}, because {reason}. --backbone names another."
    )
    return settings.model_copy(update={"backbone": backbone, "network": network})


def _network(
    settings: Settings, grammar: Grammar, training: Sequence[Example]
) -> tuple[str | None, str]:
    """Returns the network and the reason for it. None stands for the decoder's own."""
    if settings.network:
        return settings.network, f"it suits the network {settings.network}"
    if not grammar.intents:
        return None, "the trees are logical forms"
    if not grammar.has_slots:
        return _FOR_INTENTS, "there are no slots"
    if settings.ensemble and not _fault(_FOR_INTENTS, grammar, training):
        return _FOR_INTENTS, "the setting ensemble is the sentence tagger's"
    if fault := _fault(_FOR_SLOTS, grammar, training):
        return None, fault
    return _FOR_SLOTS, "there are slots"


def _fault(network: str, grammar: Grammar, training: Sequence[Example]) -> str | None:
    """Says why a network cannot write the trees."""
    try:
        choose_network(network, Bert, grammar, training)
    except InputError as error:
        return str(error).partition(";")[0]
    return None


def main_language(utterances: Sequence[str]) -> str:
    others = _foreign_languages(utterances)
    return max(others, key=others.__getitem__) if sum(others.values()) > _MOST_FOREIGN else "en"


def _foreign_languages(utterances: Sequence[str]) -> dict[str, float]:
    """Returns the share of the text that is clearly in each language other than English."""
    sample = [text.lower() for text in utterances[:: 1 + len(utterances) // _MOST_SAMPLES]]
    sizes = Counter[str]()
    for text in sample:
        scores = dict(py3langid.rank(text))
        best = max(scores, key=scores.__getitem__)
        sizes[best if scores[best] > scores["en"] + _CLEAR_LEAD else "en"] += len(text.encode())
    return {code: size / sizes.total() for code, size in sizes.items() if code != "en"}
