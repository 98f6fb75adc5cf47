"""The features of one scan, from files or SimpleITK images, without Spark."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from radlake.errors import Refusal
from radlake.features.cells import Extracted
from radlake.features.grid import extract_grid
from radlake.features.params import Params, ParamsSource, load_params
from radlake.formats.opening import Image, open_volume
from radlake.imaging.field import Array
from radlake.imaging.geometry import align_mask, bounding_box
from radlake.imaging.volume import Volume

LISTED_LABELS = 10

log = logging.getLogger(__name__)


class Case(NamedTuple):
    """A scan, its region on the same grid, and what to compute."""

    scan: Volume
    region: Volume
    params: Params

    def extract(self) -> Extracted:
        """Compute the features, keeping the scan's pixel type."""
        (result,) = extract_grid(*self, [(None, self.params.discretization)], keep_pixel_type=True)
        if isinstance(result, Refusal):
            raise result
        return result


def extract_features(image: Image, mask: Image, params: Params | ParamsSource = None) -> dict[str, float]:
    """Compute the features of one scan, under PyRadiomics 3.0.1's names and with its values, or IBSI's.

    The pixel type is kept, so resampling truncates an integer image. The mask is placed by its position in
    the patient. Undefined features are NaN, and the reason is logged as a warning. To resample the mask
    linearly, pass `radlake.features.params.load_params(source, mask_interpolation="linear")` as `params`.

    Args:
        image: A NIfTI, NRRD or MetaImage file, or an image in memory, of two or three dimensions.
        mask: Likewise. The region is where it equals the parameters' `label`. If they name none, that is 1,
            or the mask's only value besides 0.
        params: A PyRadiomics parameter file, the same as a mapping, or None for PyRadiomics' defaults.

    Raises:
        Refusal: If the image, mask or parameters cannot be used, with the cause and the remedy.

    Examples:
        >>> import numpy as np, SimpleITK as sitk
        >>> image = sitk.GetImageFromArray(np.arange(64.0).reshape(4, 4, 4))
        >>> features = extract_features(image, image >= 32)
        >>> len(features), features["original_firstorder_Mean"]
        (107, 47.5)
    """
    with open_case(image, mask, params) as case:
        result = case.extract()
    for remark in filter(None, (result.reason, result.flag)):
        log.warning(remark)
    return dict(zip(case.params.feature_names(), result.values.tolist(), strict=True))


@contextmanager
def open_case(
    image: Image,
    mask: Image,
    params: Params | ParamsSource,
    *,
    label: int | None = None,
    channel: int | None = None,
) -> Iterator[Case]:
    """Read what `extract_features` takes. Refusals raised within name the mask's file.

    `label` and `channel` take the place of the parameters' own.
    """
    scan = open_volume(image)
    if not isinstance(params, Params):
        params = load_params(params, planar=scan.array.shape[0] == 1 and _has_two_dimensions(image))
    labels = open_volume(mask, params.region.label_channel if channel is None else channel, labels=True)
    if label is None and "label" in params.region.model_fields_set:
        label = params.region.label
    try:
        yield Case(scan, align_mask(labels.with_array(_select(labels.array, label)), scan), params)
    except Refusal as refusal:
        if isinstance(mask, sitk.Image | Volume):
            raise
        raise Refusal(f"{mask}: {refusal}") from refusal


def _has_two_dimensions(source: Image) -> bool:
    if isinstance(source, sitk.Image | Volume):
        return isinstance(source, sitk.Image) and source.GetDimension() == 2
    header = sitk.ImageFileReader()
    header.SetFileName(os.fspath(source))
    header.ReadImageInformation()
    return bool(header.GetDimension() == 2)


def _select(labels: Array, wanted: int | None) -> Array:
    """Return an array that is non-zero at the wanted label; by default 1, or the only one."""
    drawn = labels[bounding_box(labels)]
    top = drawn.max(initial=0)
    is_binary = top != 0 and np.count_nonzero(drawn == top) == np.count_nonzero(drawn)
    found = np.array([top]) if is_binary else np.unique(drawn[drawn != 0])
    if len(found) == 0:
        raise Refusal("the mask has 0 voxels; draw the region, or give the mask that holds it")
    if not np.isfinite(found).all() or (len(found) > 1 and (found % 1).any()):
        raise Refusal("the mask holds fractions or NaN, not labels; threshold it first")
    if len(found) == 1 and wanted in (None, found[0]):
        return labels
    wanted = 1 if wanted is None else wanted
    if wanted not in found:
        listed = ", ".join(f"{label:g}" for label in found[:LISTED_LABELS])
        raise Refusal(f"the mask has no label {wanted} (found {listed}); set setting.label")
    selected: Array = (labels == wanted).view(np.uint8)
    return selected
