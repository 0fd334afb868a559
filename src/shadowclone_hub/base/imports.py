"""Importing the few modules of the MCP SDK that a server uses, and not the rest."""

import importlib.util
import sys
from typing import Any


def spare_unused_sdk_modules() -> None:
    """Its packages' `__init__` files import its client and a cipher library, a ninth of a hub's
    memory. For a command, before it imports the SDK; a program that embeds a hub is left alone."""
    _defer_init("mcp")
    _defer_init("mcp.server")


def _defer_init(package: str) -> None:
    """Its `__init__` then runs only if something asks the package itself for a name."""
    if package in sys.modules or not (spec := importlib.util.find_spec(package)):
        return
    module = sys.modules[package] = importlib.util.module_from_spec(spec)

    def finish_and_get(name: str) -> Any:
        assert spec.loader
        del module.__getattr__
        spec.loader.exec_module(module)
        return getattr(module, name)

    parent, _, name = package.rpartition(".")
    if parent:
        setattr(sys.modules[parent], name, module)
    module.__getattr__ = finish_and_get  # type: ignore[method-assign]
