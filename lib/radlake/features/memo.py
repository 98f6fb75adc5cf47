"""Results that are kept for as long as the object that they were computed from."""

import copy
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
Owner = TypeVar("Owner")


def remembered(function: Function) -> Function:
    """Keep a function's results on its first argument; `functools.cache` would never free them."""

    @wraps(function)
    def recall(owner: Any, *arguments: Any, **options: Any) -> Any:
        results = owner.__dict__.setdefault("_remembered", {})
        key = (function, arguments, *options.items())
        found = results.get(key)
        if found is None:
            found = results[key] = function(owner, *arguments, **options)
        return found

    return cast(Function, recall)


def sharing_copy(owner: Owner) -> Owner:
    """Return a shallow copy; what either remembers from now on, the other does too."""
    owner.__dict__.setdefault("_remembered", {})
    return copy.copy(owner)
