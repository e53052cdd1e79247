"""The table in which the parts of one kind, such as backbone families, are found by name."""

import pkgutil
from collections import UserDict
from collections.abc import Mapping
from typing import Any, TypeVar

from loras_keras.errors import InputError

Part = TypeVar("Part")


class Registry(UserDict[str, Part]):
    """A dictionary of parts. An entry of the form `"module:name"` is imported on first use."""

    def __init__(self, kind: str, parts: Mapping[str, Any]) -> None:
        super().__init__(parts)
        self.kind = kind

    def __getitem__(self, name: str) -> Part:
        part = self.data[name]
        return pkgutil.resolve_name(part) if isinstance(part, str) else part

    def register(self, name: str, part: Part) -> None:
        """Adds a part under a new name, which is in lower case."""
        if name in self or name != name.strip().lower():
            raise ValueError(f"a new {self.kind} needs an unused name in lower case, got {name!r}")
        self[name] = part

    def named(self, name: object) -> Part:
        """Returns the part that a user named, in any letter case."""
        if (key := str(name).strip().lower()) not in self:
            raise InputError(f"unknown {self.kind} {name!r}; use one of {', '.join(self)}")
        return self[key]

    def name_of(self, part: Part) -> str:
        return next(name for name in self if self[name] is part)
