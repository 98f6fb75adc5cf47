"""The normalizations, by name."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from radlake.keys import NONE
from radlake.registry import Registry

if TYPE_CHECKING:
    from radlake.normalize.maps import Map

Method: TypeAlias = Callable[..., "Map"]
"""Called as `method(sample, scan, **options)`."""

TISSUE_METHODS = ("csf", "gm", "wm", "csf-gm", "wm-csf", "wm-gm", "csf-mode", "wm-mode", "gm-mode")
PEAK_METHODS = ("kde", "gmm", "whitestripe")
MATCHING_METHODS = ("nyul", "histogram-matching")

NORMALIZATIONS: Registry[Method] = Registry(
    "normalization",
    "radlake.normalizations",
    {
        NONE: "radlake.normalize.maps:Affine",
        **{name: f"radlake.normalize.{name}:fit" for name in ("zscore", "rescale", *PEAK_METHODS)},
        **dict.fromkeys(MATCHING_METHODS, "radlake.normalize.matching:Standard"),
        **dict.fromkeys(TISSUE_METHODS, "radlake.normalize.anchors:fit"),
    },
)


def register(name: str, method: Method) -> None:
    """Make a function available as a normalization in this process, and on the Spark workers it uses.

    Args:
        name: What studies call it.
        method: Takes a `Sample`, a `Scan` and the normalization's `options`, and returns an `Affine` or
            a `Piecewise`. It raises `Refusal` for a scan that it cannot handle.
    """
    NORMALIZATIONS.register(name, method)
