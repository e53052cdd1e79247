"""Lets pickled rows and parses from earlier releases load: they name modules that have moved."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_MOVED = {
    "data.example": "parsing.data.example",
    "data.logical_form": "parsing.data.trees.logical_form",
    "data.tree": "parsing.data.trees.tree",
    "models.parser": "parsing.parser",
}
_EMPTIED_PACKAGES = ("models",)
_PREFIX = "loras_keras."


class MovedModules:
    """A finder and loader for `sys.meta_path`."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        path = name.removeprefix(_PREFIX)
        if name == path or path not in (*_MOVED, *_EMPTIED_PACKAGES):
            return None
        return ModuleSpec(name, self, is_package=path in _EMPTIED_PACKAGES)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if moved := _MOVED.get(module.__name__.removeprefix(_PREFIX)):
            sys.modules[module.__name__] = importlib.import_module(_PREFIX + moved)
