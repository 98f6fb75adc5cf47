import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from radlake.imaging import resampling
from radlake.imaging.geometry import Grid
from radlake.imaging.interpolation import gather_linear, scatter_linear
from radlake.imaging.volume import Volume
from tests.imaging.heads import carried, itk_resample, random_move

RANDOM = np.random.default_rng(0)
SOURCE = carried(
    Volume(RANDOM.uniform(1, 2, (9, 14, 17)).astype(np.float32), (1.0, 1.3, 3.0)), random_move(RANDOM, 20, 3)
)
TARGET = Volume(np.zeros((20, 16, 12)), (1.7, 1.1, 1.4), (-1.0, 0.5, 2.0))
MOVE = random_move(RANDOM, 10, 2)
PRECISIONS = pytest.mark.parametrize("double", [False, True])


@PRECISIONS
def test_linear_interpolation_matches_itk(double):
    found = resampling.resample_linear(SOURCE, Grid.of(TARGET), MOVE, double=double)
    np.testing.assert_allclose(found.array, itk_resample(SOURCE, TARGET, MOVE).array, atol=1e-5)


@PRECISIONS
def test_cubic_interpolation_matches_itk_within_the_range_of_the_source(double):
    expected = itk_resample(SOURCE, TARGET, MOVE, sitk.sitkBSpline).array.clip(0, SOURCE.array.max())
    found = resampling.resample_cubic(SOURCE, Grid.of(TARGET), MOVE, double=double)
    np.testing.assert_allclose(found.array, expected, atol=1e-4)


@PRECISIONS
def test_a_blank_background_stays_blank(double):
    stripped = SOURCE.with_array(np.pad(SOURCE.array[3:-3, 5:-5, 5:-5], ((3, 3), (5, 5), (5, 5))))
    found = resampling.resample_cubic(stripped, Grid.of(TARGET), MOVE, double=double).array
    assert found.any()
    assert not found[itk_resample(stripped, TARGET, MOVE).array == 0].any()


def test_small_lesions_keep_their_volume():
    array = np.zeros((12, 40, 40), np.uint8)
    array[3:9:3, 5:35:6, 5:35:6] = array[3:9:3, 6:36:6, 5:35:6] = 1
    lesions = Volume(array, (2.0, 2.0, 4.0))
    grid = Grid.of(Volume(np.zeros((48, 80, 80))))
    found = resampling.resample_mask(lesions, grid, MOVE)
    assert found.array.sum() * found.voxel_ml == pytest.approx(array.sum() * lesions.voxel_ml, rel=0.02)
    assert ndimage.label(found.array)[1] == 50


def test_a_mask_is_interpolated_wherever_it_reaches():
    mask = SOURCE.with_array(np.pad(np.ones((2, 3, 4), np.uint8), ((0, 7), (6, 5), (8, 5))))
    share = itk_resample(mask.with_array(mask.array.astype(np.float32)), TARGET, MOVE).array
    kept = resampling.resample_mask(mask, Grid.of(TARGET), MOVE).array > 0
    assert kept.sum() == round(share.sum()) > 0
    assert share[kept].min() > share[~kept].max()


def test_coverage_is_where_itk_finds_a_value():
    covered = resampling.coverage(SOURCE, Grid.of(TARGET), MOVE)
    assert 0.2 < covered.mean() < 0.9
    np.testing.assert_array_equal(covered, itk_resample(SOURCE, TARGET, MOVE).array > 0)


def test_scattering_is_the_transpose_of_gathering():
    matrix = resampling.index_map(SOURCE, Grid.of(TARGET), MOVE)
    values = np.random.default_rng(1).random(TARGET.array.shape, np.float32)
    gathered, scattered = np.zeros_like(values), np.zeros_like(SOURCE.array)
    gather_linear(SOURCE.array, matrix, gathered, (0, 0, 0))
    scatter_linear(scattered, matrix, values)
    assert np.vdot(gathered, values) == pytest.approx(np.vdot(scattered, SOURCE.array), rel=1e-4)


@PRECISIONS
def test_shrinking_matches_itk_and_leaves_coarse_axes_alone(double):
    volume = carried(Volume(SOURCE.array[:, :12, :16], (1.0, 1.0, 5.0)), MOVE)
    expected, found = (
        Volume.from_sitk(sitk.BinShrink(volume.to_sitk(), [2, 2, 1])),
        resampling.shrink(volume, 2, double=double),
    )
    np.testing.assert_allclose(found.array, expected.array, rtol=1e-6)
    np.testing.assert_allclose(Grid.of(found).affine, Grid.of(expected).affine, atol=1e-9)


def test_reorienting_keeps_every_voxel_in_its_place():
    sagittal = Volume(SOURCE.array, (1.0, 1.3, 3.0), (4.0, 5.0, 6.0), (0, 0, -1, 1, 0, 0, 0, -1, 0))
    turned = resampling.reorient(sagittal)
    assert (turned.direction, turned.spacing_mm) == ((1, 0, 0, 0, 1, 0, 0, 0, 1), (3.0, 1.0, 1.3))
    back = itk_resample(turned, sagittal, np.eye(4), sitk.sitkNearestNeighbor)
    np.testing.assert_array_equal(back.array, sagittal.array)
    assert resampling.reorient(turned) is turned


@pytest.mark.parametrize("shift_mm", [0, 0.5, 0.3, 500])
@pytest.mark.parametrize("degrees", [0, 1e-7, 30, 90, 180])
def test_coverage_is_where_interpolation_gives_a_value(degrees, shift_mm):
    source, grid = Volume(np.ones((9, 14, 17), np.float32)), Grid.of(Volume(np.zeros((12, 11, 20))))
    move = random_move(np.random.default_rng(0), degrees, 0, centre=(8.0, 7.0, 4.0))
    move[:3, 3] -= shift_mm
    whole = resampling.regrid(source, (1, 1, 1)).filled(np.ones((1, 1, 1)))
    expected = resampling.resample_linear(whole, grid, move).array > 0
    np.testing.assert_array_equal(resampling.coverage(source, grid, move), expected)
