"""Structural smoothing for the parser: clusters of utterances, and their overlap in intent."""

import logging
import warnings
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.errors import InputError
from loras_keras.parsing.networks.parser_network import ParserNetwork, Target
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.training.batches import collate
from loras_keras.structural import StructuralSmoother
from loras_keras.structural.clusterers import clusters_for

logger = logging.getLogger(__name__)

_BATCH = 64


def with_clusters(
    targets: Sequence[Target], network: ParserNetwork, settings: Settings
) -> tuple[list[Target], list[float]]:
    """Returns the targets with a `cluster` each, and each cluster's α as a multiple of `alpha`."""
    intents, labels = np.unique([target["actions"][0] for target in targets], return_inverse=True)
    count = settings.clusters or clusters_for(len(targets))
    if len(intents) < 2:
        logger.warning("With one root intent nothing overlaps, so the smoothing is uniform.")
        return list(targets), []
    if count > len(targets):
        raise InputError(f"the setting clusters is {count}, for only {len(targets)} training rows")
    if settings.alpha > (top := 1 - 1 / len(intents)) - 1e-3:
        raise InputError(f"with {len(intents)} root intents, alpha should be well below {top:.2f}")
    points = _mean_states(targets, network)
    smoother = StructuralSmoother(
        count, settings.alpha, settings.beta, seed=settings.seed, verbose=False
    )
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        smoother.fit(points, labels)
    for warning in caught:
        logger.warning("%s", warning.message)
    logger.info(smoother.report().partition("\n\n")[0])
    pairs = zip(targets, smoother.predict(points).astype(np.int32), strict=True)
    ratios = smoother.alphas_ / settings.alpha if settings.alpha else np.ones(count)
    return [{**target, "cluster": np.array(cluster)} for target, cluster in pairs], ratios.tolist()


def _mean_states(targets: Sequence[Target], network: ParserNetwork) -> np.ndarray:
    """Returns the mean encoder state of each utterance's tokens, before any training."""
    signature = tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)

    @tf.function(input_signature=signature, autograph=False)
    def encode(ids: Tensor, lengths: Tensor) -> Tensor:
        encoded = network.read(ids, lengths)
        total = ops.sum(ops.where(encoded.copyable[..., None], encoded.states, 0), axis=1)
        return total / ops.cast(lengths[:, None], total.dtype)

    order = np.argsort([len(target["ids"]) for target in targets], kind="stable")
    parts = []
    for first in range(0, len(order), _BATCH):
        batch = collate(
            [targets[i] for i in order[first : first + _BATCH]], network.tokenizer.pad_id
        )
        parts.append(encode(batch["ids"], batch["lengths"]).numpy())
    return np.concatenate(parts)[np.argsort(order)]
