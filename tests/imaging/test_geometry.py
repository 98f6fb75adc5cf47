from itertools import permutations

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from radlake.errors import Refusal
from radlake.imaging.geometry import Grid, align_mask, bounding_box, check_size
from radlake.imaging.volume import Volume

OBLIQUE = tuple(Rotation.from_euler("xyz", [20, -10, 35], degrees=True).as_matrix().ravel())


@pytest.fixture
def mask():
    array = np.zeros((14, 16, 18), np.uint8)
    array[5:9, 6:11, 6:13] = np.random.default_rng(0).integers(0, 2, (4, 5, 7))
    return Volume(array, (0.7, 1.1, 2.0), (4.0, -9.0, 30.0), OBLIQUE)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_flips_axis_order_cropping_and_rounding_change_no_voxel(mask, order):
    turned = sitk.Flip(sitk.PermuteAxes(mask.to_sitk()[2:16, 3:14, 1:12], order), [True, False, True])
    turned.SetOrigin(np.round(turned.GetOrigin(), 2).tolist())
    placed = align_mask(Volume.from_sitk(turned), mask)
    assert np.array_equal(placed.array, mask.array)
    assert Grid.of(placed) == Grid.of(mask)


@pytest.mark.parametrize("spacing", [(0.5, 0.5, 0.9), (1.3, 1.7, 2.3)])
def test_other_grids_match_itk_nearest_neighbour(mask, spacing):
    image = Volume(np.zeros((90, 120, 120), np.int16), spacing, (-15.0, -30.0, 10.0))
    expected = sitk.Resample(mask.to_sitk(), image.to_sitk(), sitk.Transform(), sitk.sitkNearestNeighbor)
    placed = align_mask(mask, image).array
    assert placed.any()
    assert np.array_equal(placed, sitk.GetArrayFromImage(expected))


@pytest.mark.parametrize("shift", [8.0, 500.0])
def test_position_decides_between_equal_arrays(shift):
    image = Volume(np.ones((4, 4, 10), np.uint8))
    with pytest.raises(Refusal, match=rf"outside the image.*x {shift:.1f} to .* image x -0.5 to 9.5"):
        align_mask(Volume(image.array, origin_mm=(shift, 0.0, 0.0)), image)


def test_clipping_keeps_the_overlap_but_refuses_none():
    image = Volume(np.ones((4, 4, 10), np.uint8))
    assert align_mask(Volume(image.array, origin_mm=(8.0, 0.0, 0.0)), image, clip=True).array.sum() == 32
    with pytest.raises(Refusal, match="outside"):
        align_mask(Volume(image.array, origin_mm=(80.0, 0.0, 0.0)), image, clip=True)


def test_bounding_box(mask):
    assert bounding_box(mask.array) == tuple(slice(at.min(), at.max() + 1) for at in np.nonzero(mask.array))
    assert mask.array[bounding_box(mask.array * 0)].size == 0


@pytest.mark.parametrize(("shape", "itemsize"), [((2**10,) * 3, 1), ((512, 512, 1024), 8), ((0, 4, 4), 1)])
def test_size_limits(shape, itemsize):
    with pytest.raises(Refusal, match="an image must hold"):
        check_size(shape, itemsize)
