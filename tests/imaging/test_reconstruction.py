import numpy as np
import pytest
import SimpleITK as sitk

from radlake.imaging.geometry import Grid
from radlake.imaging.options import Preprocessing
from radlake.imaging.reconstruction import reconstruct
from radlake.imaging.series import Series
from radlake.imaging.slices import LayeredSlices, Slices
from radlake.imaging.visit import preprocess_visit
from tests.imaging import heads, phantom


def gain_db(truth, inside, *, thickness, voxel_mm):
    """How much closer the reconstruction is than the best stack, interpolated knowing its true motion."""
    random = np.random.default_rng(3)
    moves = [np.eye(4), heads.random_move(random, 4, 4), heads.random_move(random, 4, 4)]
    stacks = [heads.thick_stack(truth, axis, move, random, thickness) for axis, move in enumerate(moves)]
    rescaled = [
        stack.with_array(stack.array * gain) for stack, gain in zip(stacks[1:], (3, 0.5), strict=True)
    ]
    settings = Preprocessing(reconstruct=True, reconstruction_mm=voxel_mm)
    [result] = preprocess_visit([Series("T1w", stacks[0], stacks=rescaled)], settings)
    assert result.image.spacing_mm == pytest.approx((voxel_mm,) * 3)

    def misfit(image, move):
        return np.mean(
            (heads.itk_resample(image, truth, move, sitk.sitkBSpline).array - truth.array)[inside] ** 2
        )

    return 10 * np.log10(min(map(misfit, stacks, moves)) / misfit(result.image, np.eye(4)))


def test_moved_stacks_on_different_scales_beat_any_one_of_them():
    assert gain_db(phantom.scan("T1w"), phantom.brain().array > 0, thickness=3, voxel_mm=2.5) > 2


@pytest.mark.parametrize(("axis", "depth"), [(0, 12), (1, 12), (2, 12), (1, 1)])
def test_single_precision_slices_see_what_double_precision_ones_see(axis, depth):
    random = np.random.default_rng(axis)
    volume, values = (
        random.uniform(1, 2, shape).astype(np.float32) for shape in ((depth, 15, 18), (5, 6, 7))
    )
    to_volume = heads.random_move(random, 25, 1) @ np.eye(4)[:, [1, 2, 0, 3]]
    found = []
    for kind in (Slices, LayeredSlices):
        slices, spread = kind(values.shape, axis, 3, to_volume), np.zeros_like(volume)
        slices.spread(values, spread)
        found.append(np.r_[slices.average(volume).ravel(), spread.ravel()])
    assert 0 < np.count_nonzero(found[1][: values.size]) < values.size
    np.testing.assert_allclose(*found, atol=1e-4)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("layers", [2, 5])
def test_layers_whole_voxels_apart_are_summed_before_interpolation_with_the_same_result(axis, layers):
    random, shape, to_volume = np.random.default_rng(0), [8, 9, 10], np.eye(4)
    volume, shape[axis] = random.uniform(1, 2, (12, 13, 14)).astype(np.float32), 10 // layers
    values, to_volume[:3, 3] = random.uniform(1, 2, shape).astype(np.float32), (0.3, 1.6, 0)
    found = []
    for kind in (Slices, LayeredSlices):
        slices, spread = kind(values.shape, axis, layers, to_volume), np.zeros_like(volume)
        slices.spread(values, spread)
        found.append(np.r_[slices.average(volume).ravel(), spread.ravel()])
    np.testing.assert_allclose(*found, atol=1e-4)


@pytest.mark.parametrize("axis", range(3))
def test_spreading_tilted_slices_is_the_transpose_of_averaging_them_up_to_the_edges(axis):
    random = np.random.default_rng(axis)
    volume, values = (
        random.uniform(-1, 1, shape).astype(np.float32) for shape in ((9, 10, 11), (12, 12, 12))
    )
    slices, spread = Slices(values.shape, axis, 5, heads.random_move(random, 3, 2)), np.zeros_like(volume)
    slices.spread(values, spread)
    assert np.vdot(spread, volume) == pytest.approx(5 * np.vdot(slices.average(volume), values), abs=1e-3)


def test_both_precisions_reconstruct_the_same_volume():
    random, truth = np.random.default_rng(0), phantom.scan("T1w", phantom.grid((4, 4, 4)))
    stacks = [(heads.thick_stack(truth, axis, np.eye(4), random, 3), np.eye(4)) for axis in range(3)]
    single, double = (reconstruct(stacks, Grid.of(truth), double=each) for each in (False, True))
    np.testing.assert_allclose(single.volume.array, double.volume.array, atol=0.1)
    assert single.residual == pytest.approx(double.residual, rel=1e-3)


@pytest.mark.slow
def test_three_moved_5_mm_stacks_of_a_real_brain_gain_2_db(data):
    truth = heads.patient07(data, "T1")
    gain = gain_db(truth, truth.array > 0, thickness=5, voxel_mm=1)
    print(f"gain {gain:.1f} dB")
    assert gain >= 2


@pytest.mark.parametrize("which", [0, 1])
def test_voxels_that_are_not_finite_count_as_if_their_stack_had_ended_there(which):
    random, truth = np.random.default_rng(0), phantom.scan("T1w", phantom.grid((4, 4, 4)))
    whole = [heads.thick_stack(truth, axis, np.eye(4), random, 2) for axis in (0, 1)]

    def with_changed(array):
        stacks = [(each.with_array(array) if each is whole[which] else each, np.eye(4)) for each in whole]
        return reconstruct(stacks, Grid.of(truth)).volume.array

    holed = whole[which].array.copy()
    holed[..., 25:] = np.nan
    np.testing.assert_allclose(with_changed(holed), with_changed(holed[..., :25]), atol=0.5)
