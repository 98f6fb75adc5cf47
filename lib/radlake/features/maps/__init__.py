"""Voxel maps: each feature computed in a window around every voxel of the region, as PyRadiomics does.

`radlake features --maps FOLDER` writes `original_glcm_JointEntropy.nrrd` and so on, replacing files of those
names. Each map covers the region's box and the window's radius, in its place in the patient.

Every built-in class but shape has maps, on every image type. A window without neighbouring voxels has NaN for
GLCM and GLRLM features. Studies and `extract_features` compute no maps, and `standard: ibsi` has none.

The limits are 4 million voxels, 69 billion pairs of neighbours over all windows, 1,024 grey levels for
texture, and for `extract_maps` 2 GiB of maps.

The values are PyRadiomics', except where its own maps fail:

- Where a window lacks a direction, PyRadiomics leaves the whole batch of MCC at `initValue`, and gives NaN
  for JointAverage. radlake averages the directions that have pairs.
- For Imc2, PyRadiomics drops a direction when rounding makes its square negative. radlake counts it as 0.
- On a 2D image PyRadiomics' first-order maps raise an error. radlake computes them.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from radlake.errors import Refusal
from radlake.features.binning import discretize
from radlake.features.checks import checked_region
from radlake.features.families.base import PyRadiomicsTexture
from radlake.features.maps.firstorder import first_order_maps
from radlake.features.maps.texture import texture_maps
from radlake.features.maps.windows import Windows
from radlake.features.params import ImageType, Params, ParamsError, ParamsSource
from radlake.features.preparation import prepare, require_finite
from radlake.features.region import Region
from radlake.features.resampling import Cropping, Resampling, plan_sampling
from radlake.features.single import Case, open_case
from radlake.formats.opening import Image
from radlake.imaging.field import Array, Box, Field, Floats, grow, relative_to
from radlake.imaging.volume import Volume

MAX_HELD_BYTES = 2**31


def extract_maps(image: Image, mask: Image, params: Params | ParamsSource = None) -> dict[str, sitk.Image]:
    """Compute the maps that PyRadiomics 3.0.1 would with `voxelBased=True`, under its names.

    Each covers the region's box and the window's radius around it. The arguments are those of
    `extract_features`; the window is set under `voxelSetting`.

    Raises:
        Refusal: If the input cannot be used, or the maps would take more than 2 GiB.

    Examples:
        >>> import numpy as np, SimpleITK as sitk
        >>> image = sitk.GetImageFromArray(np.arange(125.0).reshape(5, 5, 5))
        >>> maps = extract_maps(image, image >= 0, {"featureClass": {"firstorder": ["Maximum"]}})
        >>> maps["original_firstorder_Maximum"][2, 2, 2]
        93.0
    """
    with open_case(image, mask, params) as case:
        return dict(voxel_maps(case, held_bytes=MAX_HELD_BYTES))


def write_maps(case: Case, folder: Path) -> list[Path]:
    """Write each map as `NAME.nrrd` as soon as it is computed, and return the files."""
    files = []
    for name, image in voxel_maps(case):
        folder.mkdir(parents=True, exist_ok=True)
        files.append(folder / f"{name}.nrrd")
        try:
            sitk.WriteImage(image, files[-1], useCompression=True, compressionLevel=1)
        except RuntimeError as error:
            raise Refusal(
                f"{files[-1]} cannot be written; check the folder's permissions and the free space"
            ) from error
    return files


def voxel_maps(case: Case, *, held_bytes: float = math.inf) -> Iterator[tuple[str, sitk.Image]]:
    """Yield each map with its feature's name. Size and cost are checked before any is computed."""
    scan, params = case.scan, case.params
    _check_families(params)
    sampling = plan_sampling(scan, checked_region(scan, case.region), params)
    sampling.region.check(params.region)
    with np.errstate(all="ignore"):  # Non-finite voxels are found in the results and refused there.
        prepared = prepare(Field(scan.array), sampling, params)
    image, region = prepared.image, prepared.region
    box = grow(region.box, params.voxel.radius, image.shape)
    centres = np.zeros([side.stop - side.start for side in box], bool)
    centres[relative_to(region.box, box)] = region.inside
    read = region if params.voxel.masked else Region(box, np.ones_like(centres), region.spacing_mm)
    count = sum(family.is_per_image for _, family, _ in params.columns())
    if count * centres.size * 8 > held_bytes:
        raise Refusal(
            f"{count:,} maps of {centres.size:,} voxels exceed the limit of {held_bytes / 2**30:g} GiB; list "
            "fewer features, or write them to a folder with `radlake features --maps`"
        )
    members = centres if params.voxel.masked else read.inside
    windows = [Windows(centres, members, params.voxel.radius, each.settings) for each in params.image_types]
    grid = _grid(scan, sampling, box)
    for image_type, own_windows in zip(params.image_types, windows, strict=True):
        derived = image_type.filter.derive(image, read)
        for image_name, (values, _) in zip(image_type.image_names(), derived, strict=True):
            if values is None:
                raise Refusal(f"the image is too small for {image_name}; remove that sigma")
            require_finite(values, image_name)
            for name, at_centres in _features(values, own_windows, image_type, params, region.spacing_mm):
                voxels = np.full(centres.shape, params.voxel.background)
                voxels[centres] = at_centres
                result = grid.with_array(voxels).to_sitk()
                yield f"{image_name}_{name}", result[:, :, 0] if params.planar else result


def _features(
    values: Array, windows: Windows, image_type: ImageType, params: Params, spacing_mm: tuple[float, ...]
) -> Iterator[tuple[str, Floats]]:
    """Yield the wanted features of one derived image. Its bins are those of all that the windows read."""
    binned, settings = discretize(values, image_type.bins(params.discretization)), image_type.settings
    for family in params.image_families:
        if isinstance(family, PyRadiomicsTexture):
            found = texture_maps(family, binned, windows, settings, spacing_mm)
        else:
            found = first_order_maps(values, binned, windows, settings.voxel_shift, math.prod(spacing_mm))
        yield from ((family.full_name(name), found[name]) for name in family.wanted)


def _check_families(params: Params) -> None:
    if params.ibsi is not None:
        raise ParamsError(
            "voxel maps follow PyRadiomics' convention; use parameters without `standard: ibsi`"
        )
    if not params.image_families:
        raise ParamsError("featureClass holds only shape, which has no voxel maps; add another class")
    for family in params.measured:
        if family.code:
            raise ParamsError(f"your own feature family '{family.name}' has no voxel maps; remove it")


def _grid(scan: Volume, sampling: Cropping | Resampling, box: Box) -> Volume:
    """Place a box of the working image in the patient."""
    first = np.array([side.start for side in box[::-1]])
    if isinstance(sampling, Cropping):
        first += [side.start for side in sampling.box[::-1]]
    working = scan if isinstance(sampling, Cropping) else sampling.target
    origin = working.origin_mm + np.reshape(working.direction, (3, 3)) @ (first * working.spacing_mm)
    return Volume(scan.array, working.spacing_mm, tuple(origin.tolist()), working.direction)
