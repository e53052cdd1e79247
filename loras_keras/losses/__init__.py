"""Label smoothing as Keras losses."""

from loras_keras.losses import attached  # noqa: F401 (registers the model that `attach` returns)
from loras_keras.losses.loras import LoRAS
from loras_keras.losses.uniform_smoothing import UniformSmoothing

__all__ = ["LoRAS", "UniformSmoothing"]
