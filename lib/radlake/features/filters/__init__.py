"""Image filters: one module each, found by name. A user's own subclasses `Filter`."""

import inspect
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from radlake.errors import StudyError
from radlake.features.blocks import ParamsError, check_keys, unpinned, validate
from radlake.features.filters.base import Derived, Filter
from radlake.registry import Registry

__all__ = ["FILTERS", "Derived", "Filter", "load_filter", "register"]

_BUILT_IN = {
    "Original": "original:Original",
    "Wavelet": "wavelet:Wavelet",
    "LoG": "log:LoG",
    "Square": "pointwise:Square",
    "SquareRoot": "pointwise:SquareRoot",
    "Logarithm": "pointwise:Logarithm",
    "Exponential": "pointwise:Exponential",
    "Gradient": "gradient:Gradient",
    "LBP2D": "lbp2d:LBP2D",
    "LBP3D": "lbp3d:LBP3D",
    "mean": "mean:Mean",
    "laplacian_of_gaussian": "laplacian_of_gaussian:LaplacianOfGaussian",
    "laws": "laws:Laws",
    "gabor": "gabor:Gabor",
    "separable_wavelet": "separable_wavelet:SeparableWavelet",
    "simoncelli": "simoncelli:Simoncelli",
    "riesz": "riesz:Riesz",
}
FILTERS: Registry[type[Filter]] = Registry(
    "filter", "radlake.filters", {name: f"{__name__}.{where}" for name, where in _BUILT_IN.items()}
)
_BELONGS = {
    "ibsi": "is one of IBSI 2's filters; list it under `filters` in parameters with `standard: ibsi`",
    "pyradiomics": "is one of PyRadiomics' image types; IBSI's filters are "
    + ", ".join(name for name in _BUILT_IN if name.islower()),
}


def register(name: str, kind: type[Filter]) -> None:
    """Make a subclass of `Filter` available by name, in this process and on its Spark workers."""
    FILTERS.register(name, kind)
    FILTERS.find(name)


def find_filter(name: str, *, where: str, standard: str) -> tuple[str, type[Filter]]:
    """Return a filter's name as the registry spells it, and its class.

    Raises:
        ParamsError: If there is none, or it belongs to the other convention.
    """
    try:
        name = FILTERS.check(unpinned(FILTERS, str(name)))
        kind = FILTERS.find(name)
    except (ValueError, StudyError) as error:
        raise ParamsError(f"{where}: {error}") from error
    if not (inspect.isclass(kind) and issubclass(kind, Filter)):
        raise ParamsError(f"{where}: '{name}' must be a subclass of radlake.features.filters.Filter")
    if name in FILTERS.built_in and kind.standard not in (None, standard):
        raise ParamsError(f"{where}: '{name}' {_BELONGS[str(kind.standard)]}")
    return name, kind


def load_filter(
    name: str, options: Mapping[str, Any], *, where: str, standard: str, **general: Any
) -> Filter:
    """Build a filter from an entry of a parameter file.

    Args:
        name: A built-in's, or a user's own as the registry takes it.
        options: The entry's own keys.
        where: The entry's place in the file, for messages.
        standard: The file's convention, `pyradiomics` or `ibsi`.
        general: Settings of the whole file, such as `by_slice`; a filter takes those that it has.

    Raises:
        ParamsError: Naming the filter or the option that cannot be used.
    """
    name, kind = find_filter(name, where=where, standard=standard)
    known = kind.spellings()
    check_keys(options, known, where)
    built = validate(kind, {key: general[key] for key in known if key in general} | dict(options), where)
    built._code = None if name in FILTERS.built_in else str(FILTERS.version(name))
    return built


def check_image_names(filters: Iterable[Filter], where: str) -> None:
    """Refuse names that would make two features' names equal, or hard to split into image and feature."""
    for name, count in Counter(name for each in filters for name in each.image_names()).items():
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9+-]*", name):
            raise ParamsError(f"{where}: name the image '{name}' with letters, digits and hyphens only")
        if count > 1:
            raise ParamsError(
                f"{where}: {count} images are called '{name}'; give IBSI's filters each a `label`, and your "
                "own each a `name`"
            )
