"""Finds the function behind a method's name, whether built in or a user's."""

from __future__ import annotations

import hashlib
import importlib
import inspect
import marshal
import sys
from collections.abc import Callable
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from radlake.errors import StudyError
from radlake.keys import digest
from radlake.normalize import anchors, gmm, kde, rescale, whitestripe, zscore
from radlake.normalize.maps import Map
from radlake.study.normalization import BUILT_IN, ENTRY_POINT_GROUP, REGISTERED, TISSUE_METHODS

Method = Callable[..., Map]
"""Called as `method(sample, scan, **options)`."""

_BUILT_IN: dict[str, Method] = {
    "zscore": zscore.fit,
    "rescale": rescale.fit,
    "kde": kde.fit,
    "gmm": gmm.fit,
    "whitestripe": whitestripe.fit,
    **{variant: partial(anchors.fit, variant=variant) for variant in TISSUE_METHODS},
}


def register(name: str, method: Method) -> None:
    """Make a function available as a normalization in this process, and on the Spark workers it uses.

    Args:
        name: What studies call it.
        method: Takes a `Sample`, a `Scan` and the normalization's `options`, and returns an `Affine` or
            a `Piecewise`. It raises `Refusal` for a scan that it cannot handle.
    """
    if name.lower() in BUILT_IN or ":" in name:
        raise StudyError(f"'{name}' is built in or holds a colon; register the method under another name")
    REGISTERED[name] = method


def find_method(name: str) -> Method:
    """Return the function of any method but `none` and the matching methods.

    Raises:
        StudyError: If a user's function cannot be loaded.
    """
    if found := _BUILT_IN.get(name) or REGISTERED.get(name):
        return found
    module, _, function = name.rpartition(":")
    try:
        method: Method = (
            getattr(_import(module), function)
            if module
            else entry_points(group=ENTRY_POINT_GROUP)[name].load()
        )
    except Exception as error:
        raise StudyError(
            f"normalization '{name}' cannot be loaded ({type(error).__name__}: {error}); "
            "check its name, and that its module is installed or given as file.py:function"
        ) from error
    return method


def code_key(method: Method) -> str:
    """Hash a user's function with the file around it, so that editing either refits its maps."""
    if not inspect.isfunction(method):
        raise StudyError(
            f"a normalization must be a plain function, not {method!r}; set values with 'options'"
        )
    file = Path(method.__code__.co_filename)
    code = file.read_bytes() if file.is_file() else marshal.dumps(method.__code__)
    captured = [repr(cell.cell_contents) for cell in method.__closure__ or ()]
    return digest(hashlib.sha256(code).hexdigest(), method.__qualname__, captured)


def _import(module: str) -> ModuleType:
    if not module.endswith(".py"):
        return importlib.import_module(module)
    source = Path(module).read_bytes()
    name = f"radlake_user_{hashlib.sha256(source).hexdigest()}"
    if name not in sys.modules:
        loaded = ModuleType(name)
        sys.modules[name] = loaded
        try:
            exec(compile(source, module, "exec"), vars(loaded))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
