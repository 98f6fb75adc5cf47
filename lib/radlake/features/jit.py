"""How the engine's loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, fastmath: set[str]) -> Function:
    options: dict[str, Any] = {"error_model": "numpy", "nogil": True, "fastmath": fastmath}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the package's folder nor the user's cache folder is writable.
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile a function on first use, keeping the written order of its arithmetic."""
    return _compile(function, set())


def vector_kernel(function: Function) -> Function:
    """Compile a function whose sums may be reordered, so that they use vector instructions."""
    return _compile(function, {"reassoc", "contract", "nsz"})
