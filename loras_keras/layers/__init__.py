"""Label smoothing as Keras layers, output layers, and temperature scaling."""

from loras_keras.layers.confusion_smoothing import ConfusionSmoothing
from loras_keras.layers.copy_head import CopyHead
from loras_keras.layers.fused_head import FusedHead
from loras_keras.layers.loras import LoRAS
from loras_keras.layers.structural_smoothing import StructuralSmoothing
from loras_keras.layers.temperature_scaling import TemperatureScaling
from loras_keras.layers.uniform_smoothing import UniformSmoothing

__all__ = [
    "ConfusionSmoothing",
    "CopyHead",
    "FusedHead",
    "LoRAS",
    "StructuralSmoothing",
    "TemperatureScaling",
    "UniformSmoothing",
]
