"""Label smoothing as Keras losses."""

from loras_keras.losses import attached  # noqa: F401 (registers the model that `attach` returns)
from loras_keras.losses.binary_smoothing import BinarySmoothing
from loras_keras.losses.confusion_smoothing import ConfusionSmoothing
from loras_keras.losses.lookup import get
from loras_keras.losses.loras import LoRAS
from loras_keras.losses.max_suppression import MaxSuppression
from loras_keras.losses.prior_smoothing import PriorSmoothing
from loras_keras.losses.robust_smoothing import RobustSmoothing
from loras_keras.losses.structural_smoothing import StructuralSmoothing
from loras_keras.losses.uniform_smoothing import UniformSmoothing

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
