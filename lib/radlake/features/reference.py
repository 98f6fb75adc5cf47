"""The same grid through PyRadiomics itself, one cell at a time: `extraction.engine: pyradiomics`.

`extraction.engine: pyradiomics` runs PyRadiomics itself, once for every normalization and discretization. It
follows only its own convention, and has no linear mask interpolation and none of your own filters or
families. Install it on Python 3.11 with a C compiler:

```sh
pip install numpy setuptools wheel
pip install --no-build-isolation '.[pyradiomics]'    # in a checkout
```
"""

import logging
from typing import Any

import numpy as np

from radlake.errors import Refusal, StudyError
from radlake.features.binning import discretize
from radlake.features.cells import Cells, Extracted, IntensityMap
from radlake.features.checks import checked_region, explain_undefined
from radlake.features.memory import check_memory
from radlake.features.params import Discretization, ImageType, Params
from radlake.features.texture import check_grey_levels
from radlake.imaging.volume import Volume


def extract_grid(
    image: Volume, mask: Volume, params: Params, cells: Cells, *, memory_bytes: int | None = None
) -> list[Extracted | Refusal]:
    """Do what `radlake.features.grid.extract_grid` does, by normalizing and extracting each cell directly.

    Raises:
        StudyError: If PyRadiomics is not installed, or leaves out an image type for want of a package.
    """
    try:
        check_memory(image, mask, checked_region(image, mask), params, memory_bytes)
    except Refusal as refusal:
        return [refusal] * len(cells)
    answers: list[Extracted | Refusal] = []
    for intensity_map, bins in cells:
        try:
            answers.append(_extract(image, mask, params, intensity_map, bins))
        except ValueError as error:
            answers.append(error if isinstance(error, Refusal) else Refusal(f"PyRadiomics refused: {error}"))
    return answers


def _extract(
    image: Volume, mask: Volume, params: Params, intensity_map: IntensityMap | None, bins: Discretization
) -> Extracted:
    radiomics = _import_pyradiomics()
    extractor = radiomics.featureextractor.RadiomicsFeatureExtractor(_document(params, bins))
    voxels = image.array.astype(np.float64)
    scan = image.with_array(voxels if intensity_map is None else intensity_map(voxels)).to_sitk()
    labels = image.with_array((mask.array != 0).astype(np.uint8)).to_sitk()
    # Loading ahead of extraction lets the grey levels be counted before any matrix is allocated.
    scan, labels = extractor.loadImage(scan, labels, **extractor.settings)
    kept = labels
    if params.region.resegment_range is not None:
        kept = radiomics.imageoperations.resegmentMask(scan, labels, **extractor.settings)
    intensities, region = Volume.from_sitk(scan), Volume.from_sitk(kept)
    checked_region(intensities, region)
    binned = discretize(intensities.array[region.array != 0], bins)
    check_grey_levels(binned)
    extractor.settings.update(normalize=False, resampledPixelSpacing=None, preCrop=False)
    found = extractor.execute(scan, labels)
    names = params.feature_names()
    for name in names:
        if name not in found and not name.startswith("log-sigma"):
            raise StudyError(
                f"PyRadiomics gave no {name}; LBP2D needs scikit-image, and LBP3D needs trimesh and a SciPy "
                "older than 1.17"
            )
    values = np.array([float(found.get(name, np.nan)) for name in names])
    return Extracted(values, binned.occupied, explain_undefined(values, params))


def _import_pyradiomics() -> Any:
    try:
        import radiomics.featureextractor
    except ImportError as error:
        raise StudyError(
            "`extraction.engine: pyradiomics` needs PyRadiomics; install numpy, setuptools and wheel, "
            "then run `pip install --no-build-isolation 'radlake[pyradiomics]'`"
        ) from error
    radiomics.logger.setLevel(logging.ERROR)
    return radiomics


def _document(params: Params, bins: Discretization) -> dict[str, Any]:
    """Write the parameters as PyRadiomics reads them."""
    setting = _keys(params.region) | _keys(params.general)
    setting.update(label=1, additionalInfo=False, binCount=None, interpolator=params.region.interpolator)
    return {
        "setting": setting,
        "imageType": {image_type.kind: _own_keys(image_type, bins) for image_type in params.image_types},
        "featureClass": {family: list(names) for family, names in params.families},
    }


def _own_keys(image_type: ImageType, general: Discretization) -> dict[str, Any]:
    bins = image_type.bins(general)
    keys = image_type.settings.model_dump(mode="json", by_alias=True)
    return keys | {"binCount": bins.count, "binWidth": bins.width or keys["binWidth"]}


def _keys(block: Any) -> dict[str, Any]:
    keys: dict[str, Any] = block.model_dump(mode="json", by_alias=True, exclude_none=True)
    return keys
