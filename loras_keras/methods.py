"""The smoothing methods by name, for `lk.losses.get`, `lk.compare` and the parser.

Reading the names imports no Keras, so the command line can check one at once.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from loras_keras.utils.registry import Registry

METHODS: Registry[Callable[..., Any]] = Registry(
    "smoothing method",
    {
        "none": "loras_keras.losses.fixed_noise:no_smoothing",
        "uniform": "loras_keras.losses:UniformSmoothing",
        "loras": "loras_keras.losses:LoRAS",
        "confusion": "loras_keras.losses:ConfusionSmoothing",
        "max_suppression": "loras_keras.losses:MaxSuppression",
        "prior": "loras_keras.losses:PriorSmoothing",
        "robust": "loras_keras.losses:RobustSmoothing",
        "structural": "loras_keras.losses:StructuralSmoothing",
    },
)


def takes(method: str, argument: str) -> bool:
    """Says whether the loss of a method has an argument of that name."""
    return argument in inspect.signature(METHODS.named(method)).parameters


def default_of(method: str, argument: str) -> Any:
    return inspect.signature(METHODS.named(method)).parameters[argument].default


def make_loss(method: str, offered: Mapping[str, Any], **arguments: Any) -> Any:
    """Makes the loss of a method from `arguments`, and from those `offered` that it takes.

    An offered value that is costly can be a function, which is called only if it is needed.
    """
    taken = {
        name: value() if callable(value) else value
        for name, value in offered.items()
        if takes(method, name)
    }
    return METHODS.named(method)(**taken | arguments)
