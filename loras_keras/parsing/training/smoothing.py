"""Makes the loss from `lk.losses` that the smoothing settings describe."""

import logging
import warnings
from collections.abc import Collection, Sequence

import numpy as np

from loras_keras.callbacks import alpha_schedule
from loras_keras.errors import InputError
from loras_keras.losses import UniformSmoothing
from loras_keras.losses.smoothing_loss import SmoothingLoss
from loras_keras.methods import METHODS, make_loss, takes
from loras_keras.ops.embeddings import HardLabelWarning
from loras_keras.parsing.backbones.loading import preset_of
from loras_keras.parsing.networks.parser_network import ParserNetwork, Target
from loras_keras.parsing.settings import Settings

logger = logging.getLogger(__name__)

# The settings that only some losses take, and the names of their arguments.
_ARGUMENTS = {"rank": "rank", "eta": "eta", "label_dropout": "dropout"}
_OF_CLUSTERS = ("clusters", "beta")


def uses_clusters(settings: Settings) -> bool:
    """Such a method gives each cluster of utterances its own α, and uniform noise."""
    return takes(settings.smoothing, "alphas")


def choose_support(settings: Settings) -> str:
    supports = getattr(METHODS.named(_method(settings)), "supports", UniformSmoothing.supports)
    if settings.support not in (None, *supports):
        raise InputError(
            f"the setting support should be {supports[0]!r} for {settings.smoothing} smoothing, "
            f"got {settings.support!r}"
        )
    return settings.support or supports[0]


def make_smoothing(
    settings: Settings, network: ParserNetwork, targets: Sequence[Target]
) -> SmoothingLoss:
    """Offers the loss what the parser knows. It takes what its signature names."""
    num_classes = network.noise_classes().size

    def class_counts() -> np.ndarray:
        classes = np.concatenate([network.target_classes(target) for target in targets])
        return np.bincount(classes, minlength=num_classes)

    offered = {
        "num_classes": num_classes,
        "prior": class_counts,
        "alpha": settings.alpha,
        "seed": settings.seed,
        **{argument: getattr(settings, setting) for setting, argument in _ARGUMENTS.items()},
    }
    # The parser gives its own notice, for the classes that a step really has.
    with warnings.catch_warnings(action="ignore", category=HardLabelWarning):
        return make_loss(_method(settings), offered, dtype="float32")


def warn_of_unused(settings: Settings, named: Collection[str]) -> None:
    """Tells the user which of the settings that they `named` will do nothing, or little."""
    used = {name: takes(settings.smoothing, argument) for name, argument in _ARGUMENTS.items()}
    used["label_rate"] = used["rank"]
    used |= dict.fromkeys(_OF_CLUSTERS, uses_clusters(settings))
    if unused := [name for name in named if not used.get(name, True)]:
        logger.warning(
            f"Smoothing {settings.smoothing} does not use {' or '.join(unused)}. "
            "Choose the method with --smoothing."
        )
    network = settings.network or preset_of(settings.backbone).network
    if settings.boundary_alpha and network != "span_parser":
        logger.warning("Only the network span_parser uses boundary_alpha.")
    if "patience" in named and settings.trains_on_all_rows:
        logger.warning(
            "A run that trains on all rows has none to stop by, so patience is not used."
        )
    elif "patience" in named and settings.anneals:
        logger.warning(
            f"While α is annealed, patience counts only the last {1 - alpha_schedule.END:.0%} of "
            "the epochs. To stop earlier, name a method without a final_alpha: --smoothing uniform."
        )


def _method(settings: Settings) -> str:
    return "uniform" if uses_clusters(settings) else settings.smoothing
