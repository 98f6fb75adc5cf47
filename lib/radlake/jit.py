"""How radlake's inner loops are compiled and cached."""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])


def _name_after_imported_kernels(function: Callable[..., Any]) -> None:
    """Put the source of imported kernels into the cache's name; Numba watches only a function's own file."""
    kernels = [value.py_func for value in function.__globals__.values() if is_jitted(value)]
    files = sorted({inspect.getfile(each) for each in kernels} - {inspect.getfile(function)})
    if files:
        source = b"".join(Path(file).read_bytes() for file in files)
        function.__qualname__ += f"_{hashlib.sha256(source).hexdigest()[:8]}"


def _compile(function: Function, **options: Any) -> Function:
    _name_after_imported_kernels(function)
    options |= {"error_model": "numpy", "nogil": True}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the package's folder nor the user's cache folder is writable.
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile a function on first use, keeping the written order of its arithmetic."""
    return _compile(function, fastmath=False)


def vector_kernel(function: Function) -> Function:
    """Compile a function whose sums may be reordered, so that they use vector instructions.

    Callers inline it. Otherwise a cached caller runs a copy that was reordered once more, and the last
    digits differ between a machine's first run and its later ones.
    """
    return _compile(function, fastmath={"reassoc", "contract", "nsz"}, forceinline=True)
