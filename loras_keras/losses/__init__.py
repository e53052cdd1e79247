"""Label smoothing as Keras losses."""

import inspect
from typing import Any

import keras

from loras_keras.losses.confusion_smoothing import ConfusionSmoothing
from loras_keras.losses.fixed_noise import (
    BinarySmoothing,
    MaxSuppression,
    PriorSmoothing,
    StructuralSmoothing,
    UniformSmoothing,
)
from loras_keras.losses.loras import LoRAS
from loras_keras.losses.robust_smoothing import RobustSmoothing
from loras_keras.methods import METHODS, make_loss, takes
from loras_keras.ops.arguments import invalid

__all__ = [
    "BinarySmoothing",
    "ConfusionSmoothing",
    "LoRAS",
    "MaxSuppression",
    "PriorSmoothing",
    "RobustSmoothing",
    "StructuralSmoothing",
    "UniformSmoothing",
    "get",
]

_FROM_THE_DATA = {
    "prior": "a count for each class, such as `np.bincount(y)`",
    "alphas": "the `alphas_` of a fitted `StructuralSmoother`",
}


def get(identifier: Any, num_classes: int | None = None, **arguments: Any) -> keras.losses.Loss:
    """Returns a loss for a name, a config or a loss, like `keras.losses.get`.

    Args:
        identifier: One of the names `none`, `uniform`, `loras`, `confusion`, `max_suppression`,
            `prior`, `robust` and `structural`; a config from `keras.losses.serialize`; or a loss,
            which is returned as it is.
        num_classes: The number of classes, for a named method that needs it. By default the loss
            reads it from the model's output.
        **arguments: For the class of a named method, such as `alpha` or `from_logits`.

    Returns:
        The loss. A name or a config gives a new one in each call.

    Example:

    >>> loss = lk.losses.get("confusion", alpha=0.2)
    >>> type(loss).__name__, loss.alpha
    ('ConfusionSmoothing', 0.2)
    """
    if not isinstance(identifier, str):
        if arguments:
            raise invalid("identifier", f"a name, since {[*arguments]} are given", identifier)
        return keras.losses.get(identifier)
    if identifier.strip().lower() not in METHODS:
        raise invalid("identifier", f"a config, a loss or one of {', '.join(METHODS)}", identifier)
    for name, description in _FROM_THE_DATA.items():
        if takes(identifier, name) and name not in arguments:
            raise ValueError(f"The method {identifier!r} needs `{name}`: pass {description}.")
    inspect.signature(METHODS.named(identifier)).bind_partial(**arguments)  # names a wrong one
    return make_loss(identifier, {"num_classes": num_classes}, **arguments)
