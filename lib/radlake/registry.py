"""Finds the method behind a name in a study file, whether it is built in or a user's own."""

from __future__ import annotations

import hashlib
import importlib
import inspect
import marshal
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, NamedTuple, TypeVar, cast

from radlake.errors import StudyError, suggestion
from radlake.keys import digest

Method = TypeVar("Method")


class Own(NamedTuple):
    """A user's method, and the hash of its code."""

    method: Any
    code_key: str


LOADED: dict[tuple[str, str], Own] = {}
"""The users' methods that this process has loaded, by entry point group and name."""
RECEIVED: dict[tuple[str, str], Own] = {}
"""On a Spark worker, which may be unable to import them: those that the driver had loaded."""
FILES: dict[str, tuple[str, bytes]] = {}
"""The path and source of each user's file that this process has run, by the name of its module."""


def label_of(name: str) -> str:
    """Return what tables call a method: its name without the file or module."""
    return name.rpartition(":")[2]


@dataclass(frozen=True)
class Registry(Generic[Method]):
    """The methods of one kind. Each is imported only when it is asked for.

    A user's method is named by registration or an entry point, or as `module:name` or `file.py:name`.

    Attributes:
        kind: What messages call such a method, such as `normalization`.
        group: The entry point group through which installed packages add methods.
        built_in: Where each of radlake's own methods is, as `module:attribute`.
    """

    kind: str
    group: str
    built_in: Mapping[str, str]
    registered: dict[str, Method] = field(default_factory=dict)

    def names(self) -> list[str]:
        """List the methods that a bare name finds."""
        received = [name for group, name in RECEIVED if group == self.group and ":" not in name]
        installed = _installed(self.group, tuple(sys.path))
        return list(dict.fromkeys([*self.built_in, *self.registered, *installed, *received]))

    def check(self, name: str, folder: Path | None = None) -> str:
        """Return a name as `find` takes it: a built-in in its own case, a file's path absolute.

        Args:
            name: As the user wrote it.
            folder: Where a relative path starts; by default the working folder.

        Raises:
            ValueError: If no method has that name.
        """
        if spelled := {known.lower(): known for known in self.built_in}.get(name.lower()):
            return spelled
        module, _, attribute = name.rpartition(":")
        if module.endswith(".py"):
            file = (folder or Path.cwd()) / Path(module.replace("\\", "/")).expanduser()
            return f"{os.path.normpath(file)}:{attribute}"
        if not module and name not in self.names():
            raise ValueError(
                f"unknown {self.kind} '{name}'; {suggestion(name, self.names())} "
                f"(a {self.kind} of your own is written module:name or file.py:name)"
            )
        return name

    def register(self, name: str, method: Method) -> None:
        """Make a method available under a name, in this process and on the Spark workers that it uses."""
        if name.lower() in map(str.lower, self.built_in) or ":" in name:
            raise StudyError(f"'{name}' is built in or holds a colon; register the method under another name")
        self.registered[name] = method

    def find(self, name: str) -> Method:
        """Return a method.

        Raises:
            StudyError: If there is none of that name, or a user's cannot be loaded.
        """
        return cast(Method, _load(self.built_in[name]) if name in self.built_in else self._own(name).method)

    def version(self, name: str) -> int | str:
        """Return what keys hold of a method: a built-in's `version`, or the hash of a user's code."""
        return getattr(self.find(name), "version", 1) if name in self.built_in else self._own(name).code_key

    def _own(self, name: str) -> Own:
        if (self.group, name) in RECEIVED:
            return RECEIVED[self.group, name]
        try:
            self.check(name)
        except ValueError as error:
            raise StudyError(str(error)) from None
        try:
            if name in self.registered:
                method = self.registered[name]
            else:
                method = _load(name) if ":" in name else entry_points(group=self.group)[name].load()
        except Exception as error:
            raise StudyError(
                f"{self.kind} '{name}' cannot be loaded ({type(error).__name__}: {error}); "
                "check its name, and that its module is installed or given as file.py:name"
            ) from error
        LOADED[self.group, name] = own = Own(method, _code_key(method))
        return own


@cache
def _installed(group: str, import_path: tuple[str, ...]) -> list[str]:
    """Name a group's entry points. Reading every package's metadata is slow, so it is done once a path."""
    return sorted(entry_points(group=group).names)


def _code_key(method: Any) -> str:
    """Hash a function, class or object with the file around it, so that editing either changes the hash."""
    if inspect.isfunction(method):
        file = Path(method.__code__.co_filename)
        if method.__module__ in FILES:  # The file may have been moved or edited since it was run.
            code = FILES[method.__module__][1]
        else:
            code = file.read_bytes() if file.is_file() else marshal.dumps(method.__code__)
        captured = [repr(cell.cell_contents) for cell in method.__closure__ or ()]
        return digest(hashlib.sha256(code).hexdigest(), method.__qualname__, captured)
    kind = method if inspect.isclass(method) else type(method)
    parts = vars(kind) | getattr(method, "__dict__", {})
    functions = (getattr(part, "__func__", part) for part in parts.values())
    # What `dataclass` generates has no file, and says nothing about the method.
    written = [each for each in functions if inspect.isfunction(each) and not each.__name__.startswith("__")]
    plain = {
        name: part for name, part in parts.items() if isinstance(part, str | int | float) and name[0] != "_"
    }
    return digest(kind.__qualname__, plain, sorted(map(_code_key, written)))


def _load(address: str) -> Any:
    module, _, attribute = address.rpartition(":")
    return getattr(
        _run_file(module) if module.endswith(".py") else importlib.import_module(module), attribute
    )


def _run_file(file: str) -> ModuleType:
    return run_source(file, Path(file).read_bytes())


def run_source(file: str, source: bytes) -> ModuleType:
    """Run a user's file as a module that is named after its content, unless that has been done."""
    name = f"radlake_user_{hashlib.sha256(source).hexdigest()}"
    if name not in sys.modules:
        sys.modules[name] = loaded = ModuleType(name)
        try:
            exec(compile(source, file, "exec"), vars(loaded))
        except BaseException:
            del sys.modules[name]
            raise
        FILES[name] = file, source
    return sys.modules[name]
