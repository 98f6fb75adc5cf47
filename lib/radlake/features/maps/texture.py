"""Texture features of many windows at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from radlake.errors import Refusal
from radlake.features import glcm, ngtdm, sizes
from radlake.features.binning import Binned
from radlake.features.families.base import PyRadiomicsTexture
from radlake.features.maps import counting
from radlake.features.maps.windows import Windows
from radlake.features.settings import ImageSettings
from radlake.features.texture import ADJACENT, closeness, lengths_of
from radlake.imaging.field import Floats

MAX_GREY_LEVELS = 1024


def texture_maps(
    family: PyRadiomicsTexture,
    binned: Binned,
    windows: Windows,
    settings: ImageSettings,
    spacing_mm: tuple[float, ...],
) -> dict[str, Floats]:
    """Return a class's wanted features, by name and window.

    Raises:
        Refusal: If the grey levels span more than `MAX_GREY_LEVELS`.
    """
    if binned.grey[-1] > MAX_GREY_LEVELS:
        raise Refusal(
            f"the region spans {binned.grey[-1]:,} grey levels, above the limit of {MAX_GREY_LEVELS:,} for "
            "texture maps; use a larger bin width or a bin count"
        )
    near, table = windows.neighbours(ADJACENT if family.name in ("glrlm", "glszm") else settings.distances)
    merged = settings.weighting is not None
    lengths, group = (
        lengths_of(near, spacing_mm, settings.weighting or "no_weighting"),
        len(table) if merged else 1,
    )
    ways: dict[str, tuple[Callable[..., None], tuple[Any, ...], list[str]]] = {
        "glcm": (
            counting.co_occurrences,
            (closeness(lengths), group, settings.symmetrical_glcm, "MCC" in family.wanted),
            glcm.NAMES.split(),
        ),
        "glrlm": (counting.runs, (lengths, group), sizes.NAMES.split()),
        "glszm": (counting.zones, (), sizes.NAMES.split()),
        "gldm": (counting.dependences, (settings.gldm_a,), sizes.NAMES.split()),
        "ngtdm": (counting.tones, (), list(ngtdm.NAMES)),
    }
    count, options, keys = ways[family.name]
    results = np.zeros((len(windows.centres), len(keys)))
    for part, ranks in windows.chunks(windows.spread(binned.ranks[:-1], 0)):
        count(ranks, binned.grey, table, *options, results[part])
    return {name: results[:, keys.index(family.table.pyradiomics[name])] for name in family.wanted}
