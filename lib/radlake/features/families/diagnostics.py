"""IBSI's diagnostic values, which show where two programs' image processing parts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from radlake.features.families.base import Family

if TYPE_CHECKING:
    from radlake.features.measure import Sample


def _along_axes(*names: str) -> list[str]:
    return [f"{name}_{axis}" for name in names for axis in "xyz"]


_INTENSITIES = ("mean_int", "min_int", "max_int")
_OF_IMAGE = [*_along_axes("img_dim", "vox_dim"), *_INTENSITIES]
_OF_REGION = [
    *_along_axes("int_mask_dim", "int_mask_bb_dim", "morph_mask_bb_dim"),
    *("int_mask_vox_count", "morph_mask_vox_count"),
    *(f"int_mask_{name}" for name in _INTENSITIES),
]


class Diagnostics(Family):
    """The image before and after resampling, and the masks before it, after it and after resegmentation."""

    name = "diagnostics"
    standard = "ibsi"
    reads = "image"
    features = (
        *(f"{name}_{step}_img" for step in ("init", "interp") for name in _OF_IMAGE),
        *(f"{name}_{step}_roi" for step in ("init", "interp", "reseg") for name in _OF_REGION),
    )

    def full_name(self, feature: str) -> str:
        """IBSI's tags have no family before them."""
        return feature

    def measure(self, sample: Sample) -> Mapping[str, float]:
        """Describe each step, which takes resampling the whole image."""
        from radlake.features.ibsi.diagnostics import diagnose

        return dict(zip(self.features, diagnose(sample.source.scan, sample.setting.map), strict=True))
