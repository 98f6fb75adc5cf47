"""Intensity normalization: each method fits a small map to a scan. Nothing here needs Spark."""

from typing import TYPE_CHECKING

from radlake.exports import on_first_use

if TYPE_CHECKING:
    from radlake.normalize.fitting import fit_map
    from radlake.normalize.images import learn_standard, normalize_image, read_scan
    from radlake.normalize.maps import Affine, Map, Piecewise
    from radlake.normalize.matching import Standard
    from radlake.normalize.registry import register
    from radlake.normalize.sample import Sample
    from radlake.normalize.scan import Scan
    from radlake.normalize.tissues import segment_tissues

__all__ = [
    "Affine",
    "Map",
    "Piecewise",
    "Sample",
    "Scan",
    "Standard",
    "fit_map",
    "learn_standard",
    "normalize_image",
    "read_scan",
    "register",
    "segment_tissues",
]

__getattr__ = on_first_use(
    __name__,
    {
        "fitting": ("fit_map",),
        "images": ("learn_standard", "normalize_image", "read_scan"),
        "maps": ("Affine", "Map", "Piecewise"),
        "matching": ("Standard",),
        "registry": ("register",),
        "sample": ("Sample",),
        "scan": ("Scan",),
        "tissues": ("segment_tissues",),
    },
)
