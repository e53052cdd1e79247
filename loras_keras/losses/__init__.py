"""Label smoothing as Keras losses."""

from loras_keras.losses.confusion_smoothing import ConfusionSmoothing
from loras_keras.losses.fixed_noise import (
    BinarySmoothing,
    MaxSuppression,
    PriorSmoothing,
    StructuralSmoothing,
    UniformSmoothing,
)
from loras_keras.losses.lookup import get
from loras_keras.losses.loras import LoRAS
from loras_keras.losses.robust_smoothing import RobustSmoothing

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
