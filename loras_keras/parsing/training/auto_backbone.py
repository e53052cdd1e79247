"""Chooses a backbone for the data: by the shape of its trees, and by its language."""

import logging
from collections import Counter
from collections.abc import Sequence

import py3langid

from loras_keras.errors import InputError
from loras_keras.parsing.backbones.loading import family_of, preset_of
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.grammars import learn_grammar
from loras_keras.parsing.networks import NETWORKS, choose_network
from loras_keras.parsing.settings import AUTO, Settings

logger = logging.getLogger(__name__)

_FOR_ENGLISH, _FOR_OTHER_LANGUAGES, _FOR_ANY_TREE = "compact", "multilingual", "bart-fast"
_MOST_FOREIGN = 0.25
_CLEAR_LEAD = 8.0  # over English, in log-likelihood; `hello` alone is taken for Breton
_MOST_SAMPLES = 1000


def with_backbone(settings: Settings, training: Sequence[Example]) -> Settings:
    """Replaces `auto`, and says why."""
    if settings.backbone != AUTO:
        return settings
    backbone, reason = _choose(settings.network, training)
    logger.info(f"Chose the backbone {backbone}, because {reason}. --backbone names another.")
    return settings.model_copy(update={"backbone": backbone})


def _choose(network: str | None, training: Sequence[Example]) -> tuple[str, str]:
    family, grammar = family_of(_FOR_ENGLISH), learn_grammar(training)
    assert family
    if network and NETWORKS.named(network).has_decoder:
        return _FOR_ANY_TREE, f"the network {network} needs a decoder"
    try:
        choose_network(network or preset_of(_FOR_ENGLISH).network, family, grammar, training)
    except InputError:
        return _FOR_ANY_TREE, "the trees are nested, or otherwise more than one tag for each word"
    languages = _foreign_languages([row.utterance for row in training])
    if sum(languages.values()) <= _MOST_FOREIGN:
        return _FOR_ENGLISH, "the trees are flat and the rows are in English"
    other = max(languages, key=languages.__getitem__)
    return _FOR_OTHER_LANGUAGES, f"the trees are flat and many rows are not in English ({other})"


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
