"""Lets the steps of one visit share what each would work out from the same volume."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from radlake.imaging.volume import Volume

Result = TypeVar("Result")
Setting = TypeVar("Setting", bound=Hashable)

_RESULTS: ContextVar[WeakKeyDictionary[Volume, dict[Hashable, Any]]] = ContextVar("results")


@contextmanager
def remembering() -> Iterator[None]:
    """Keep the results of `remembered` meanwhile. No volume's voxels may be changed in place during this."""
    token = _RESULTS.set(WeakKeyDictionary())
    try:
        yield
    finally:
        _RESULTS.reset(token)


def remembered(function: Callable[[Volume, Setting], Result], volume: Volume, setting: Setting) -> Result:
    """Call a function, unless it has had this very volume and this setting since `remembering` began."""
    results = _RESULTS.get(WeakKeyDictionary()).setdefault(volume, {})
    if (function, setting) not in results:
        results[function, setting] = function(volume, setting)
    result: Result = results[function, setting]
    return result
