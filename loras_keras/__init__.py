"""Label smoothing and calibration for Keras 3, and a semantic parser that uses them."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from loras_keras import registration
from loras_keras.errors import InputError
from loras_keras.moved_modules import MovedModules
from loras_keras.parsing.parse import Parse, Slot

if TYPE_CHECKING:
    from loras_keras import calibration, callbacks, data, layers, losses, metrics, structural
    from loras_keras.classifier.attached import attach
    from loras_keras.comparison.compare import compare
    from loras_keras.comparison.result import Comparison
    from loras_keras.label_errors.find import find_label_errors
    from loras_keras.label_errors.result import LabelErrors
    from loras_keras.parsing.evaluation.diff import diff
    from loras_keras.parsing.evaluation.evaluate import evaluate
    from loras_keras.parsing.evaluation.report.page import report
    from loras_keras.parsing.evaluation.threshold import choose_threshold
    from loras_keras.parsing.parser import Parser
    from loras_keras.parsing.serving.export import export
    from loras_keras.parsing.training.cross_validation import cross_validate
    from loras_keras.parsing.training.train import train

__version__ = "0.2.0"
__all__ = [
    "Comparison",
    "InputError",
    "LabelErrors",
    "Parse",
    "Parser",
    "Slot",
    "attach",
    "calibration",
    "callbacks",
    "choose_threshold",
    "compare",
    "cross_validate",
    "data",
    "diff",
    "evaluate",
    "export",
    "find_label_errors",
    "layers",
    "losses",
    "metrics",
    "report",
    "structural",
    "train",
]

# The modules of the names that are imported on first use.
_OF_LIBRARY = {
    "attach": "classifier.attached",
    "compare": "comparison.compare",
    "Comparison": "comparison.result",
    "find_label_errors": "label_errors.find",
    "LabelErrors": "label_errors.result",
}
_OF_PARSER = {
    "choose_threshold": "parsing.evaluation.threshold",
    "cross_validate": "parsing.training.cross_validation",
    "diff": "parsing.evaluation.diff",
    "evaluate": "parsing.evaluation.evaluate",
    "export": "parsing.serving.export",
    "Parser": "parsing.parser",
    "report": "parsing.evaluation.report.page",
    "train": "parsing.training.train",
}
_WITHOUT_TENSORFLOW = "Parser", "evaluate"


def _import(module: str) -> Any:
    return importlib.import_module(f"{__name__}.{module}")


def __getattr__(name: str) -> Any:
    if name in _WITHOUT_TENSORFLOW:
        _import("parsing.requirements").check_runtime()
    elif name in _OF_PARSER:
        _import("parsing.requirements").check_requirements()
    if module := (_OF_LIBRARY | _OF_PARSER).get(name):
        return getattr(_import(module), name)
    if name in __all__:
        return _import(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    """Leaves out the parser where it cannot load, so that `help` works there too."""
    try:
        _import("parsing.requirements").check_requirements()
    except (ImportError, InputError):
        return [name for name in __all__ if name not in _OF_PARSER]
    return __all__


sys.meta_path.append(MovedModules())
registration.register()
