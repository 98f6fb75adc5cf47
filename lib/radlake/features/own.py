"""How a parameter file names a user's own filters and families: by a path, or by their code's hash."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from radlake.features.families import FAMILIES
from radlake.features.filters import FILTERS
from radlake.registry import Registry


def located(document: Any, folder: Path) -> Any:
    """Make the paths of a parameter file's `file.py:Class` methods absolute."""
    return _renamed(document, lambda name, registry: registry.check(name, folder) if ".py:" in name else name)


def pinned(document: Any) -> Any:
    """Name each of a user's own methods by the hash of its code, and by no file, as a stored model does."""

    def pin(name: str, registry: Registry[Any]) -> str:
        if "@" in name.rpartition(":")[2] or registry.check(name) in registry.built_in:
            return name
        return f"{name.rpartition('.py:')[2]}@{registry.version(name)}"

    return _renamed(document, pin)


def renamed(document: Any, rename: Callable[[str], str]) -> Any:
    """Rename the filters and families of a parameter file of either convention, leaving what is malformed."""
    return _renamed(document, lambda name, _: rename(name))


def _renamed(document: Any, rename: Callable[[str, Registry[Any]], str]) -> Any:
    if not isinstance(document, Mapping):
        return document
    copy = dict(document)
    blocks: dict[str, Registry[Any]] = {
        "imageType": FILTERS,
        "filters": FILTERS,
        "featureClass": FAMILIES,
        "features": FAMILIES,
    }
    for key, registry in blocks.items():
        block = copy.get(key)
        if isinstance(block, list | tuple):
            copy[key] = [_entry(entry, registry, rename) for entry in block]
        elif isinstance(block, Mapping) and key != "filters":
            copy[key] = {rename(str(name), registry): own for name, own in block.items()}
    return copy


def _entry(entry: Any, registry: Registry[Any], rename: Callable[[str, Registry[Any]], str]) -> Any:
    if isinstance(entry, Mapping) and "filter" in entry:
        return {**entry, "filter": rename(str(entry["filter"]), registry)}
    return rename(entry, registry) if isinstance(entry, str) else entry
