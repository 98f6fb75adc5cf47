"""PyRadiomics as the tests' and benchmarks' reference, and small synthetic cases to compare on.

Given the same pixel type, the tests require PyRadiomics 3.0.1's values within a relative 1e-6, mesh features
included, or within 1e-9 for features that are zero but for rounding. They cover:

- all 1,130 features of two brain tumours, a breast lesion and 24 sarcomas;
- PyRadiomics' seven example parameter files;
- its published baselines for brain1, brain2 and breast1. The 3D shape baseline is held to 0.5%, because
  PyRadiomics 3.0.1 itself differs from it;
- seeded random images with flat, thin, holed, disconnected, speckled and border-touching regions.

The marching-cubes triangles were chosen to reproduce PyRadiomics' areas and volumes. These habits of
PyRadiomics are kept too:

- Resampled voxels that fall beyond the image are 0, which filters carry into a region near the border.
- With `resegmentShape: false`, shape is measured on the drawn mask cut to the resegmented region's bounding
  box.
- Where rounding decides a value, as when an integer image is resampled exactly onto its own voxels, the image
  goes through ITK's resampler. That is slower, as are interpolators other than `sitkBSpline`.

One is not: a flat image stays flat through resampling and LoG, where PyRadiomics bins rounding noise.
"""

import copy
import logging
import warnings
from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from radlake.features.single import extract_features
from radlake.imaging.volume import Volume
from tests.features.recorded import fingerprint, recorded

FILTERED = {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [2.0, 3.0, 4.0]}}
"""With every feature class, the 1,130 features."""
CLASSES = dict.fromkeys(["shape", "firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm"])
ROUNDING = 1e-9
"""The absolute tolerance, for features that are zero but for rounding."""


def extractor(params):
    """Build PyRadiomics' extractor, without diagnostics, skipping the test if it is not installed."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module = pytest.importorskip("radiomics.featureextractor")
        logging.getLogger("radiomics").setLevel(logging.CRITICAL)
        built = module.RadiomicsFeatureExtractor(
            copy.deepcopy(params) if isinstance(params, dict) else str(params)
        )
    built.addProvenance(False)
    return built


def execute(image, mask, params, **options):
    """Run PyRadiomics itself."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        inputs = (each if isinstance(each, sitk.Image) else str(each) for each in (image, mask))
        return extractor(params).execute(*inputs, **options)


def pyradiomics(image, mask, params, *, live=False):
    """Return PyRadiomics' features: as recorded for a synthetic case, or `live` for any other."""
    ask = partial(execute, image, mask, params)
    answer = ask() if live else recorded([fingerprint(image), fingerprint(mask), params], ask)
    return {name: np.asarray(value).item() for name, value in answer.items()}


def differences(found, expected, *, rtol=1e-6):
    """Return the features that differ, with both values. NaN equals NaN."""
    # A square root turns rounding error of 1e-16 into 1e-8.
    roots = ("_MCC", "_Imc2", "AxisLength", "_Flatness", "_Elongation")
    names = list(expected)
    atol = [2e-7 if name.endswith(roots) else ROUNDING for name in names]
    close = np.isclose([found[name] for name in names], list(expected.values()), rtol, atol, equal_nan=True)
    return {name: (found[name], expected[name]) for name, same in zip(names, close, strict=True) if not same}


def assert_parity(image, mask, params, *, live=False):
    """Require PyRadiomics' names, order and values, and return the features."""
    found, expected = extract_features(image, mask, params), pyradiomics(image, mask, params, live=live)
    assert list(found) == list(expected), set(found) ^ set(expected)
    different = differences(found, expected)
    assert not different, different
    return found


def texture(rng, shape, dtype=np.float64):
    """Make a smooth random field with noise on it, of about 300 ± 80."""
    smooth = ndimage.gaussian_filter(rng.normal(size=shape), 1.5)
    return (300 + 70 * smooth / smooth.std() + rng.normal(0, 30, shape)).astype(dtype)


def ellipsoid(shape, centre, semi_axes):
    axes = np.ogrid[tuple(map(slice, shape))]
    distance = sum(((axis - c) / r) ** 2 for axis, c, r in zip(axes, centre, semi_axes, strict=True))
    return (distance <= 1).astype(np.uint8)


def lesion(seed=0, dtype=np.float64):
    """Return a synthetic scan with unequal voxel sides, and an ellipsoid in it."""
    image = Volume(
        texture(np.random.default_rng(seed), (19, 30, 27), dtype), (0.9, 1.1, 1.7), (-3.3, 7.1, 20.5)
    )
    return image, image.with_array(ellipsoid(image.array.shape, (9, 14, 12), (4, 7, 6)))


def as_sitk(*volumes):
    return [volume.to_sitk() for volume in volumes]
