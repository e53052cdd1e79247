"""Summarises the noise that LoRAS has learned, for the paper's Figures 2 and 4."""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr, softmax

from loras_keras.data import Example
from loras_keras.parsing import storage
from loras_keras.parsing.trained_model import TrainedModel
from loras_keras.parsing.training.batches import make_targets
from pipelines.common.params import Values

_LOWEST, _HIGHEST = 10, 5  # how many entropies Figure 2 shows; Figure 4 has ten of each


def learned_noise(model: TrainedModel, training: Sequence[Example]) -> Values | None:
    """Returns the noise among the training targets with the lowest and the highest entropy."""
    assert model.folder is not None
    if model.card.settings.smoothing != "loras":
        return None
    network = model.network
    num_tokens, labels = network.noise_classes()
    words = [token.replace("Ġ", "") for token in network.tokenizer.vocabulary[:num_tokens]]
    names = [*words, *labels]
    targets = make_targets(training, network)
    used = np.unique(np.concatenate([network.target_classes(target) for target in targets]))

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
    }
