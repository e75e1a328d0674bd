"""Putting off an import that a dependency makes at once but seldom uses."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


def defer_import(name: str) -> None:
    """`import NAME` then costs nothing until one of its names is used.

    importlib's LazyLoader will not do: the import statement itself makes it load the module.
    """

    def load(attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]
        return getattr(import_module(name), attribute)

    stand_in = ModuleType(name)
    vars(stand_in)["__getattr__"] = load
    sys.modules.setdefault(name, stand_in)
