"""Lets Keras load saved objects of ours after `import loras_keras`, which does not import Keras."""

import importlib
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

_MODULES = "layers", "losses", "metrics", "calibration"  # importing them registers the classes
NAMES = {
    "loras_keras": "Accuracy Attached Calibrated Conformal CopyHead IsotonicCalibration LabelNoise "
    "LossState PredictionSets VectorScaling",
    "loras_keras.layers": "ConfusionSmoothing FusedHead LoRAS StructuralSmoothing "
    "TemperatureScaling UniformSmoothing",
    "loras_keras.losses": "BinarySmoothing ConfusionSmoothing LoRAS MaxSuppression PriorSmoothing "
    "RobustSmoothing StructuralSmoothing UniformSmoothing",
    "loras_keras.metrics": "ExpectedCalibrationError NegativeLogLikelihood",
}


def register() -> None:
    if sys.modules.get("keras"):
        _import_classes()
    elif find_spec("keras"):  # the light runtime has none
        importlib.import_module("wrapt").register_post_import_hook(_add_stand_ins, "keras")


def _import_classes() -> None:
    for module in _MODULES:
        importlib.import_module(f"{__package__}.{module}")


def _add_stand_ins(keras: Any) -> None:
    """The classes cannot be imported here, since one of their own modules may be half imported."""
    objects = keras.saving.get_custom_objects()
    for package, names in NAMES.items():
        for name in (f"{package}>{name}" for name in names.split()):
            objects.setdefault(name, _StandIn(name, objects))


@dataclass(eq=False)
class _StandIn:
    """Holds a class's place among Keras's custom objects, until importing the class replaces it."""

    name: str
    objects: dict[str, Any]

    def from_config(self, config: dict[str, Any]) -> Any:
        _import_classes()
        return self.objects[self.name].from_config(config)
