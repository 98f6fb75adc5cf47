"""N4 bias correction (Tustison et al., 2010), fitted to a sample of the voxels.

N4 is fitted to about 12,000 voxels with four levels of 20 iterations. The mean log intensity is kept.

radlake's own N4 gives SimpleITK's field within 0.1%. That can still move a voxel into the next bin, so a
freeze and a stored model record which one they were made with, and later scans get the same.
"""

import numpy as np
import SimpleITK as sitk
from scipy.interpolate import make_interp_spline

from radlake.errors import Refusal
from radlake.imaging.field import Array
from radlake.imaging.geometry import Grid
from radlake.imaging.n4 import log_bias
from radlake.imaging.options import N4
from radlake.imaging.remembering import remembered
from radlake.imaging.resampling import UNMOVED, Matrix, regrid, resample_mask, shape_at, shrink
from radlake.imaging.separable import along
from radlake.imaging.volume import Volume

VOXEL_MM = 2.0
SAMPLES = 12_000
"""About this many voxels are fitted, whatever the size of the body part."""
MIN_SAMPLES = 100
ITERATIONS = (20, 20, 20, 20)
"""For meshes of 1, 2, 4 and 8 spans. Many more would begin to flatten the anatomy."""
TOLERANCE = 1e-4
FOREGROUND = 0.1


def fit_bias(
    image: Volume, mask: Volume | None = None, transform: Matrix = UNMOVED, *, n4: N4 = "radlake"
) -> tuple[Volume, float]:
    """Estimate the logarithm of the bias field, on a coarse grid over the image's field of view.

    The field averages zero over the fitted voxels, so that correction keeps the intensity scale.

    Args:
        image: An MR image.
        mask: The tissue to fit, on any grid; by default, whatever is not air.
        transform: Takes points of the image to the mask.
        n4: Whose iterations to run.

    Returns:
        The field, and its standard deviation over the fitted voxels.
    """
    fine = remembered(shrink, image, VOXEL_MM)
    tissue = fine.array > max(FOREGROUND * np.median(fine.array[fine.array >= fine.array.mean()]), 0)
    if mask is not None:
        tissue &= resample_mask(mask, Grid.of(fine), transform).array > 0
    if tissue.sum() < MIN_SAMPLES or min(tissue.shape) < 2:
        raise Refusal("it has too little tissue, or only one slice")
    step_mm = (tissue.sum() * fine.voxel_ml * 1000 / SAMPLES) ** (1 / 3)
    grid = regrid(fine, tuple(np.clip(shape_at(fine, step_mm), 2, tissue.shape).tolist()))
    # Picking voxels, where averaging would mix tissues, keeps the histogram's peaks that N4 sharpens.
    rows = ((_centres(new) * old).astype(int) for old, new in zip(tissue.shape, grid.shape, strict=True))
    picked = np.ix_(*rows)
    fitted = tissue[picked]
    field = _n4(grid.filled(fine.array[picked]), fitted, n4)
    field -= field[fitted].mean()
    return grid.filled(np.clip(field, field[fitted].min(), field[fitted].max())), float(field[fitted].std())


def remove_bias(image: Volume, log_field: Volume) -> Volume:
    """Divide an image by the field that `fit_bias` gave for it."""
    field = log_field.array
    for axis in (2, 1, 0):
        spline = make_interp_spline(_centres(field.shape[axis]), np.eye(field.shape[axis]), k=1)
        field = along(spline(_centres(image.array.shape[axis])), field, axis)
    gain = np.negative(field, dtype=np.float32)
    return image.with_array(np.multiply(image.array, np.exp(gain, out=gain), out=gain, dtype=np.float32))


def _centres(size: int) -> Array:
    return (np.arange(size) + 0.5) / size


def _n4(small: Volume, fitted: Array, n4: N4) -> Array:
    values = small.array[fitted]
    if not values.size or np.ptp(values) <= 1e-5 * values.max():
        return np.zeros(fitted.shape, np.float32)
    if n4 == "simpleitk":
        return _simpleitk(small, fitted)
    return log_bias(small.array, fitted, iterations=ITERATIONS, tolerance=TOLERANCE).astype(np.float32)


def _simpleitk(small: Volume, fitted: Array) -> Array:
    image = small.to_sitk()
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetNumberOfWorkUnits(1)  # The order of its sums, and so the result, depends on this number.
    n4.SetMaximumNumberOfIterations(ITERATIONS)
    n4.SetConvergenceThreshold(TOLERANCE)
    n4.Execute(image, small.with_array(fitted.astype(np.uint8)).to_sitk())
    return np.asarray(sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(image)))
