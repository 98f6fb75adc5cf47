"""Feature families: one module each, found by name. A user's own subclasses `Family`.

| Class | By default | Only when listed by name |
|---|--:|---|
| `shape` | 14 | Compactness1, Compactness2, SphericalDisproportion |
| `shape2D` | 9 | SphericalDisproportion |
| `firstorder` | 18 | StandardDeviation |
| `glcm` | 24 | |
| `gldm` | 14 | |
| `glrlm` | 16 | |
| `glszm` | 16 | |
| `ngtdm` | 5 | |

Shape is computed once, and the other 93 features on every derived image. Without a `featureClass` block you
get every class but `shape2D`, or for a 2D image every class but `shape`. On a 3D image `shape2D` is computed
only with `force2D: true`, and then a region thicker than one slice is refused.
"""

import inspect
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from radlake.errors import StudyError
from radlake.features.blocks import ParamsError, check_keys, unpinned
from radlake.features.families.base import Family
from radlake.registry import Registry

__all__ = ["FAMILIES", "Family", "families_of", "load_family", "register"]

_BUILT_IN = {
    "shape": "morphology:Shape",
    "shape2D": "shape2d:Shape2D",
    "firstorder": "statistics:FirstOrder",
    "glcm": "cooccurrence:Glcm",
    "gldm": "dependence:Gldm",
    "glrlm": "run_length:Glrlm",
    "glszm": "size_zone:Glszm",
    "ngtdm": "tone_difference:Ngtdm",
    "diagnostics": "diagnostics:Diagnostics",
    "morph": "morphology:Morphology",
    "loc": "local_intensity:LocalIntensity",
    "stat": "statistics:IntensityStatistics",
    "ih": "histogram:IntensityHistogram",
    "ivh": "volume_histogram:VolumeHistogram",
    "cm": "cooccurrence:Cooccurrence",
    "rlm": "run_length:RunLength",
    "szm": "size_zone:SizeZone",
    "dzm": "distance_zone:DistanceZone",
    "ngt": "tone_difference:ToneDifference",
    "ngl": "dependence:Dependence",
}
FAMILIES: Registry[type[Family]] = Registry(
    "feature family", "radlake.families", {name: f"{__name__}.{where}" for name, where in _BUILT_IN.items()}
)
_CONVENTIONS = {"ibsi": "IBSI", "pyradiomics": "PyRadiomics"}


def register(name: str, kind: type[Family]) -> None:
    """Make a subclass of `Family` available by name, in this process and on its Spark workers."""
    FAMILIES.register(name, kind)
    FAMILIES.find(name)


def families_of(standard: str) -> dict[str, type[Family]]:
    """Return one convention's built-in families, in its own order."""
    return {name: kind for name in _BUILT_IN if (kind := FAMILIES.find(name)).standard == standard}


def load_family(
    name: str, listed: Any, *, where: str, standard: str, aggregations: Sequence[str] = ()
) -> Family:
    """Build a family from an entry of a parameter file.

    Args:
        name: A built-in's, or a user's own as the registry takes it.
        listed: The features that the entry lists; none means all the usual ones.
        where: The entry's place in the file, for messages.
        standard: The file's convention, `pyradiomics` or `ibsi`.
        aggregations: IBSI's, for its texture families.

    Raises:
        ParamsError: Naming the family or the feature that cannot be used.
    """
    name, kind = _find(str(name), where, standard)
    where = f"{where}.{kind.name}"
    if listed and (not isinstance(listed, list | tuple) or not all(isinstance(each, str) for each in listed)):
        raise ParamsError(f"{where} must be a list of feature names, or empty for all of them")
    features = list(dict.fromkeys(listed or [each for each in kind.features if each not in kind.on_request]))
    for feature in features:
        if feature in kind.removed:
            raise ParamsError(f"{where}: {kind.removed[feature]}; remove it")
    check_keys(features, kind.features, where)
    return kind(
        kind.aggregated(features, aggregations), None if name in _BUILT_IN else str(FAMILIES.version(name))
    )


def distinct(families: Iterable[Family]) -> tuple[Family, ...]:
    """Refuse two families of one name, whose features could not be told apart."""
    listed = tuple(families)
    for name, count in Counter(family.name for family in listed).items():
        if count > 1:
            raise ParamsError(f"{count} feature families are called '{name}'; list it once, or rename one")
    return listed


def _find(name: str, where: str, standard: str) -> tuple[str, type[Family]]:
    try:
        name = FAMILIES.check(unpinned(FAMILIES, name))
        kind = FAMILIES.find(name)
    except (ValueError, StudyError) as error:
        raise ParamsError(f"{where}: {error}") from error
    if not (inspect.isclass(kind) and issubclass(kind, Family)):
        raise ParamsError(f"{where}: '{name}' must be a subclass of radlake.features.families.Family")
    if kind.standard not in (None, standard):
        raise ParamsError(
            f"{where}: '{name}' belongs to {_CONVENTIONS.get(str(kind.standard))}, and these parameters "
            f"follow {_CONVENTIONS[standard]}, whose families are {', '.join(families_of(standard))}"
        )
    if name not in _BUILT_IN:
        _check_own(kind, f"{where}: '{name}'")
    return name, kind


def _check_own(kind: type[Family], who: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", kind.name) or kind.name.lower() in map(str.lower, _BUILT_IN):
        raise ParamsError(f"{who} needs a `name` of letters and digits that no built-in family has")
    features = [] if isinstance(kind.features, str) else kind.features
    if not features or not all(re.fullmatch(r"\w+", str(each), re.ASCII) for each in features):
        raise ParamsError(f"{who} needs a list of `features`, named with letters, digits and underscores")
    if kind.reads not in ("mask", "image", "intensities", "grey levels", "both"):
        raise ParamsError(f"{who} reads '{kind.reads}'; use mask, image, intensities, grey levels or both")
