"""Names that a package imports on first use, so that one family's users do not wait for the others."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def on_first_use(namespace: dict[str, Any], homes: dict[str, str]) -> Callable[[str], Any]:
    """Return a package's `__getattr__`, given its globals and the submodule that holds each name."""
    package = namespace["__name__"]

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        namespace[name] = getattr(import_module(f"{package}.{homes[name]}"), name)
        return namespace[name]

    namespace["__dir__"] = lambda: sorted({*namespace, *homes})
    return find
