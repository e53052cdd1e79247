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
_ENGLISH = ("en", "pcm")  # short and informal English is often taken for Nigerian Pidgin
_ENOUGH_ENGLISH = 0.75
_ROWS_AT_ONCE, _MOST_SAMPLES = 8, 200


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
    languages = _languages([row.utterance for row in training])
    if sum(languages.pop(code, 0) for code in _ENGLISH) >= _ENOUGH_ENGLISH:
        return _FOR_ENGLISH, "the trees are flat and the rows are in English"
    other = max(languages, key=languages.__getitem__)
    return _FOR_OTHER_LANGUAGES, f"the trees are flat and many rows are not in English ({other})"


def _languages(utterances: Sequence[str]) -> dict[str, float]:
    """Returns each language's share. One utterance is too short to judge, so several are joined."""
    firsts = range(0, len(utterances), max(_ROWS_AT_ONCE, len(utterances) // _MOST_SAMPLES))
    samples = (". ".join(utterances[first : first + _ROWS_AT_ONCE]).lower() for first in firsts)
    counts = Counter(py3langid.classify(sample)[0] for sample in samples)
    return {code: count / len(firsts) for code, count in counts.items()}
