"""What both engines refuse before they start, and how they explain their results.

A refusal gives the cause and the remedy. One scan raises `radlake.errors.Refusal`; a study stores the reason
and carries on. These are refused:

- An empty region, or one of a single voxel or line, also after resampling or resegmentation.
  `minimumROIDimensions: 1` allows a line.
- A mask of probabilities, a mask that leaves the image, or a colour image.
- NaN or infinite voxels in the region, or near enough for resampling or a filter to read them.
- Over 65,535 bins, or for texture over 4,096 occupied grey levels in any derived image.
- A resampled box of over 67 million voxels, or in a study a region that needs more than `worker_memory_gb`.
- Over 268 million pairs of neighbours, which is 20 million voxels at distance 1.
- A distance or wavelet level above 16.

An undefined feature is NaN (null in a study), with a reason that one scan logs as a warning and a study
stores:

- LoG features, when the image has fewer than 4 voxels, or is no longer than sigma, along some axis.
  PyRadiomics leaves them out.
- GLCM and GLRLM features, when no two voxels of the region are neighbours.
- RobustMeanAbsoluteDeviation of two voxels.

3D texture on voxels more than three times as long as they are wide is flagged in the same way.

Only the voxels around the region are converted, so memory follows the region. On a 512 × 512 × 400 CT held in
memory with its mask, a process peaked at 0.71 GB for a 150 ml region on the scan's own grid, and at 0.94 GB
for 1.4 litres at 1 mm (`pytest -m slow -s tests/features/test_resources.py`, x86-64 Linux).
"""

import numpy as np

from radlake.errors import Refusal
from radlake.features.families.base import IbsiTexture, PyRadiomicsTexture
from radlake.features.params import Params
from radlake.features.region import Region
from radlake.imaging.field import Floats
from radlake.imaging.geometry import bounding_box
from radlake.imaging.volume import Volume

ANISOTROPY = 3.0
"""The ratio of a voxel's longest side to its shortest beyond which three-dimensional texture is flagged."""


def checked_region(image: Volume, mask: Volume) -> Region:
    """Find the mask's region on the image's own grid.

    Raises:
        Refusal: If the sizes differ, or the region is empty or holds non-finite voxels.
    """
    if image.array.ndim != 3 or image.array.dtype.kind not in "fiu":
        raise Refusal("the image must have three dimensions and one real number a voxel; convert it to grey")
    if image.array.shape != mask.array.shape:
        raise Refusal(
            f"the mask has {mask.array.shape[::-1]} voxels and the image {image.array.shape[::-1]}; put the "
            "mask on the image's grid"
        )
    box = bounding_box(mask.array)
    region = Region(box, mask.array[box] != 0, tuple(map(float, image.spacing_mm[::-1])))
    if not region.count:
        raise Refusal("the region has 0 voxels; check the mask and its label")
    finite = np.isfinite(image.array[box]) if image.array.dtype.kind == "f" else np.True_
    bad = 0 if finite.all() else np.count_nonzero(region.inside & ~finite)
    if bad:
        raise Refusal(
            f"{bad} of the region's {region.count} voxels are NaN or infinite; correct the image or leave "
            "them out of the mask"
        )
    return region


def explain_undefined(values: Floats, params: Params) -> str | None:
    """Say why some of the features are NaN, if any are."""
    undefined = np.isnan(values)
    if not undefined.any():
        return None
    columns = list(zip(params.columns(), undefined.tolist(), strict=True))
    measured = {image for (image, _, _), is_undefined in columns if not is_undefined}
    reasons = [
        f"{image} is undefined: the image is under 4 voxels, or under sigma, along an axis"
        if image.startswith("log-sigma") and image not in measured
        else family.why_undefined(feature)
        for (image, family, feature), is_undefined in columns
        if is_undefined
    ]
    return "; ".join(dict.fromkeys(reasons))


def flag_anisotropy(region: Region, params: Params) -> str | None:
    """Flag texture that treats a step between thick slices like a step within one."""
    sides = [side for side, size in zip(region.spacing_mm, region.inside.shape, strict=True) if size > 1]
    textured = any(isinstance(family, PyRadiomicsTexture | IbsiTexture) for family in params.measured)
    in_3d = any(not image_type.settings.force_2d for image_type in params.image_types)
    if textured and in_3d and max(sides) > ANISOTROPY * min(sides):
        voxel = " × ".join(f"{side:.3g}" for side in region.spacing_mm[::-1])
        remedy = "resampledPixelSpacing or force2D" if params.ibsi is None else "spacing_mm or by_slice"
        return f"3D texture on voxels of {voxel} mm; set {remedy}"
    return None
