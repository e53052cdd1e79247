"""Summarises the noise that LoRAS has learned: where it goes, and the paper's Figures 2 and 4."""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr, softmax

from loras_keras.data import Example
from loras_keras.methods import takes
from loras_keras.parsing import storage
from loras_keras.parsing.networks.parser_network import Target
from loras_keras.parsing.parser import Parser
from loras_keras.parsing.training.batches import make_targets
from pipelines.common.params import Values

_LOWEST, _HIGHEST = 10, 5  # how many entropies Figure 2 shows; Figure 4 has ten of each
_ROWS_SAMPLED, _LABELS_SHOWN, _NEIGHBOURS = 40, 8, 3


def learned_noise(model: Parser, training: Sequence[Example]) -> Values | None:
    """Returns the noise among the training targets with the lowest and the highest entropy."""
    assert model.folder is not None
    if not takes(model.card.settings.smoothing, "eta"):
        return None
    network = model.network
    num_tokens, labels = network.noise_classes()
    words = [token.replace("Ġ", "") for token in network.tokenizer.vocabulary[:num_tokens]]
    names = [*words, *labels]
    targets = make_targets(training, network)
    classes = np.concatenate([network.target_classes(target) for target in targets])
    used, counts = np.unique(classes, return_counts=True)

    embeddings = np.array(storage.read_label_embeddings(model.folder), np.float64)
    entropies = np.array([entr(softmax(embeddings @ embeddings[i])).sum() for i in used])
    order = np.argsort(entropies, kind="stable")
    extremes = [*order[:_LOWEST], *order[-(_HIGHEST if words else _LOWEST) :]]
    shown = used[list(dict.fromkeys(extremes))]
    noise = softmax(embeddings[shown] @ embeddings.T, axis=1)
    # A tagger has no words among its classes, and its tags are of the kinds B, I and O.
    kinds = np.array(
        ["word" if i < num_tokens else "label" if words else names[i][0] for i in used]
    )
    return {
        "names": [names[i] for i in shown],
        "millionths": np.rint(1e6 * noise[:, shown]).astype(int).tolist(),
        "classes": len(names),
        "entropy": {kind: entropies[kinds == kind].mean() for kind in sorted(set(kinds.tolist()))},
        "movement": np.sqrt(np.mean((embeddings[used] - 1) ** 2)),
        "shares": _shares(model, embeddings, targets),
        "neighbours": {
            names[i]: [names[j] for j in _nearest(embeddings, i)]
            for i in used[np.argsort(-counts * (used >= num_tokens), kind="stable")[:_LABELS_SHOWN]]
        },
    }


def _shares(model: Parser, embeddings: np.ndarray, targets: Sequence[Target]) -> Values:
    """Returns the mean share of a training step's noise on its label and on its other candidates.

    Only the second changes what the network learns. The rest is on words that it cannot write.
    """
    network, settings, generator = model.network, model.card.settings, np.random.default_rng(0)
    classes, shares = network.noise_classes(), []
    for index in generator.permutation(len(targets))[:_ROWS_SAMPLED]:
        labels = network.target_classes(targets[index])
        is_candidate = np.full(classes.size, network.num_candidates(0) == classes.size)
        is_candidate[classes.num_tokens :] = True
        if classes.num_tokens:
            is_candidate[targets[index]["ids"][1:-1]] = True
        is_kept = generator.random(embeddings.shape) >= settings.label_dropout
        kept = embeddings * is_kept / (1 - settings.label_dropout)
        covered = is_candidate | (settings.support == "vocabulary")
        noise = softmax(np.where(covered, kept[labels] @ kept.T, -np.inf), axis=1)
        on_label = noise[np.arange(len(labels)), labels]
        shares.append(np.c_[on_label, noise @ is_candidate - on_label])
    return dict(zip(("label", "other_candidates"), np.concatenate(shares).mean(0), strict=True))


def _nearest(embeddings: np.ndarray, label: int) -> np.ndarray:
    order = np.argsort(-embeddings @ embeddings[label], kind="stable")
    return order[order != label][:_NEIGHBOURS]
