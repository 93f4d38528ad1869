"""Import on first use, so that a command waits only for the libraries that it needs."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def public_names(
    package: str, homes: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, from each public name's module below it."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find, lambda: sorted(homes)


def deferred(module: str, name: str, *first: Any, **keywords: Any) -> Callable[..., Any]:
    """As `functools.partial` of that module's function, for a table that help texts read."""
    return lambda *rest: getattr(import_module(module), name)(*first, *rest, **keywords)
