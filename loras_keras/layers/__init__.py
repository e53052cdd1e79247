"""Label smoothing as Keras layers, and the parser's output layer."""

from loras_keras.layers.copy_head import CopyHead
from loras_keras.layers.loras import LoRAS
from loras_keras.layers.uniform_smoothing import UniformSmoothing

__all__ = ["CopyHead", "LoRAS", "UniformSmoothing"]
