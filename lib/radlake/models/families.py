"""Feature families, told from PyRadiomics', IBSI's and CaPTk's names."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import translate
from functools import cache

from radlake.features.ibsi.tags import TAGS

TEXTURE = ("glcm", "glrlm", "glszm", "gldm", "ngtdm", "gldzm", "lbp")
_FAMILIES = {
    **dict.fromkeys(("shape", "shape2d", "morphologic", "volumetric"), "shape"),
    **dict.fromkeys(("firstorder", "intensity", "histogram"), "firstorder"),
    **{family: family for family in TEXTURE},
}
_IBSI = {
    "morph": "shape",
    **dict.fromkeys(("loc", "stat", "ih", "ivh"), "firstorder"),
    **{"cm": "glcm", "rlm": "glrlm", "szm": "glszm", "dzm": "gldzm", "ngt": "ngtdm", "ngl": "gldm"},
}
_TAGS = frozenset(TAGS)
_TAG = re.compile(rf"(?:^|[_/.])(({'|'.join(_IBSI)})_\w+)$")


@cache
def family(feature: str) -> str:
    """Return shape, firstorder, a texture matrix such as glcm, or other."""
    if (tag := _TAG.search(feature)) and tag[1] in _TAGS:
        return _IBSI[tag[2]]
    words = re.split(r"[_/.]", feature.lower())
    return next((_FAMILIES[word] for word in words if word in _FAMILIES), "other")


def image_of(feature: str) -> str:
    """Name the image that a PyRadiomics or IBSI feature describes, such as wavelet-LLH; else original."""
    tag = _TAG.search(feature)
    own = re.match(rf"(.+?)_(?:shape|firstorder|{'|'.join(TEXTURE)})(?:2D)?_", feature)
    return (feature[: tag.start()] if tag and tag[1] in _TAGS else own and own[1]) or "original"


def matching(features: Iterable[str], wanted: Sequence[str]) -> list[str]:
    """Keep the features that fit a pattern or are in a wanted family; `texture` stands for all matrices."""
    words = {word.lower() for word in wanted}
    families = words | set(TEXTURE) if "texture" in words else words
    pattern = re.compile("|".join(translate(word) for word in words) or "(?!)")
    return [name for name in features if family(name) in families or pattern.match(name.lower())]
