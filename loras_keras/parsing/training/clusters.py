"""Structural smoothing for the parser: clusters of utterances, and their overlap in intent."""

import logging
import warnings
from collections.abc import Sequence

import numpy as np
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.errors import InputError
from loras_keras.parsing.networks.parser_network import Encoded, ParserNetwork, Target
from loras_keras.parsing.settings import Settings
from loras_keras.structural import StructuralSmoother
from loras_keras.structural.clusterers import clusters_for

logger = logging.getLogger(__name__)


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
    points = network.in_batches(_mean_of_tokens, targets)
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


def _mean_of_tokens(encoded: Encoded) -> Tensor:
    total = ops.sum(ops.where(encoded.copyable[..., None], encoded.states, 0), axis=1)
    return total / ops.sum(ops.cast(encoded.copyable, total.dtype), axis=1, keepdims=True)
