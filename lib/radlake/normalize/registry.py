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

_REINHOLD = (
    "Reinhold JC et al. Evaluating the impact of intensity normalization on MR image synthesis. "
    "Proc SPIE 2019;10949:109493H."
)
_DESCRIPTIONS = {
    "zscore": ("z-score", None),
    "rescale": ("rescaling", None),
    "kde": ("the kernel-density white-matter peak", _REINHOLD),
    "gmm": ("the Gaussian-mixture white-matter mean", _REINHOLD),
    "whitestripe": (
        "WhiteStripe",
        "Shinohara RT et al. Statistical normalization techniques for magnetic resonance imaging. "
        "Neuroimage Clin 2014;6:9-19.",
    ),
    "nyul": (
        "Nyúl-Udupa landmark matching",
        "Nyúl LG, Udupa JK, Zhang X. New variants of a method of MRI scale standardization. "
        "IEEE Trans Med Imaging 2000;19:143-150.",
    ),
    "histogram-matching": ("histogram matching", None),
    **{name: (f"{name.upper().replace('MODE', 'mode')} tissue scaling", None) for name in TISSUE_METHODS},
}


def described(name: str) -> tuple[str | None, str | None]:
    """Return what completes "normalized by …", and its reference: a user's `sentence` and `citation`."""
    if name in _DESCRIPTIONS:
        return _DESCRIPTIONS[name]
    method = NORMALIZATIONS.find(name)
    return getattr(method, "sentence", None), getattr(method, "citation", None)


def register(name: str, method: Method) -> None:
    """Make a function available as a normalization in this process, and on the Spark workers it uses.

    Args:
        name: What studies call it.
        method: Takes a `Sample`, a `Scan` and the normalization's `options`, and returns an `Affine` or
            a `Piecewise`. It raises `Refusal` for a scan that it cannot handle.
    """
    NORMALIZATIONS.register(name, method)
