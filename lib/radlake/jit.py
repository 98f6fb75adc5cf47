"""How radlake's inner loops are compiled and cached."""

import gc
import hashlib
import inspect
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])
PATIENCE_S = 60
"""How long to wait for another process to compile a kernel, before compiling it too."""


def _name_after_imported_kernels(function: Callable[..., Any]) -> None:
    """Put the source of imported kernels into the cache's name; Numba watches only a function's own file."""
    kernels = [value.py_func for value in function.__globals__.values() if is_jitted(value)]
    files = sorted({inspect.getfile(each) for each in kernels} - {inspect.getfile(function)})
    if files:
        source = b"".join(Path(file).read_bytes() for file in files)
        function.__qualname__ += f"_{hashlib.sha256(source).hexdigest()[:8]}"


def _take_turns(dispatcher: Any) -> None:
    """Let one process compile a kernel, while the others that need it wait and then read the cache."""
    compile_or_load = dispatcher.compile

    def in_turn(signature: Any) -> Any:
        name = f"{dispatcher.py_func.__module__}.{dispatcher.py_func.__name__}.lock"
        # Numba's own lock comes first, or two threads could each hold the lock that the other waits for.
        with global_compiler_lock, ExitStack() as held:
            with suppress(OSError, NotImplementedError):
                held.enter_context(FileLock(Path(dispatcher.stats.cache_path, name), timeout=PATIENCE_S))
            if gc.isenabled():  # Searching the compiler's many objects for garbage takes a tenth of its time.
                gc.disable()
                held.callback(gc.enable)
            return compile_or_load(signature)

    dispatcher.compile = in_turn


def _compile(function: Function, **options: Any) -> Function:
    _name_after_imported_kernels(function)
    options |= {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache folder is writable.
        return cast(Function, numba.njit(**options)(function))
    if is_jitted(compiled):
        _take_turns(compiled)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile a function on first use, keeping the written order of its arithmetic."""
    return _compile(function, fastmath=False)


def vector_kernel(function: Function) -> Function:
    """Compile a function whose sums may be reordered, so that they use vector instructions.

    Callers inline it. Otherwise a cached caller runs a copy that was reordered once more, and the last
    digits differ between a machine's first run and its later ones.
    """
    return _compile(function, fastmath={"reassoc", "contract", "nsz"}, forceinline=True)
