"""Derived regions, against SciPy's distance transform and against distances in patient coordinates."""

from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from radlake.errors import Refusal, StudyError
from radlake.extract.derived import derive
from radlake.extract.scans import PreparedScan
from radlake.imaging.distance import distance_to
from radlake.imaging.resampling import positions
from radlake.imaging.volume import Volume
from radlake.study.file import study_from

SHAPE = (14, 40, 46)
Z, Y, X = np.indices(SHAPE)
TUMOUR = (((Z - 6) / 3.2) ** 2 + ((Y - 20) / 9) ** 2 + ((X - 22) / 12) ** 2 < 1) | (
    (Z < 2) & (Y < 9) & (X < 7)
)
OBLIQUE = tuple(Rotation.from_euler("xyz", [25, -40, 10], degrees=True).as_matrix().ravel())


def study(**regions):
    return study_from({"name": "s", "lake": "lake", "sources": [], "regions": regions}, Path.cwd())


def made(regions, *, grid=None, image=None, brain=None, sequence="T1w", **masks):
    grid = grid or Volume(np.ones(SHAPE))
    volumes = {"image": grid if image is None else grid.with_array(image)}
    volumes |= {} if brain is None else {"brain_mask": grid.with_array(brain)}
    roles = {role: role for role in volumes}
    volumes |= {name: grid.with_array(mask.astype(np.uint8)) for name, mask in masks.items()}
    scan = PreparedScan("scan", sequence, "none", None, roles, {name: name for name in masks})
    found = derive(scan, volumes.__getitem__, study(tumour=[1], core=[2], **regions).derived_regions)
    return {name: mask if isinstance(mask, Refusal) else mask.array > 0 for name, mask in found}


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.7, 0.9, 3.3)])
@pytest.mark.parametrize(("low", "high"), [(0, 5), (2, 7.5), (-3, 0), (-6, -2), (-2, 4), (0, 50)])
def test_a_ring_is_what_a_distance_transform_gives_on_an_oblique_grid(spacing, low, high):
    grid = Volume(np.ones(SHAPE), spacing, (-20, 31, 7), OBLIQUE)
    found = made({"rim": {"from": "tumour", "ring_mm": [low, high]}}, grid=grid, tumour=TUMOUR)["rim"]
    outside, inside = (ndimage.distance_transform_edt(each, spacing[::-1]) for each in (~TUMOUR, TUMOUR))
    points = [positions(grid.with_array(each)) for each in (TUMOUR, ~TUMOUR)]
    np.testing.assert_allclose(KDTree(points[0]).query(points[1])[0], outside[~TUMOUR])
    np.testing.assert_allclose(KDTree(points[1]).query(points[0])[0], inside[TUMOUR])
    outside, inside = outside.round(3), inside.round(3)
    expected = np.where(TUMOUR, (inside > -high) & (inside <= -low), (outside > low) & (outside <= high))
    np.testing.assert_array_equal(found, expected)


def test_distances_to_faces_are_those_to_the_nearest_voxel_as_a_box():
    spacing = np.array([3.3, 0.9, 0.7])
    some = np.argwhere(~TUMOUR)[::97]
    gaps = np.maximum(np.abs(some[:, None] - np.argwhere(TUMOUR)) - 0.5, 0) * spacing
    found = distance_to(TUMOUR, spacing, 60, to_faces=True)[tuple(some.T)]
    np.testing.assert_allclose(found, np.linalg.norm(gaps, axis=2).min(axis=1), rtol=1e-5)


def test_unions_differences_and_rings_build_on_each_other_in_any_order():
    core = TUMOUR & (X > 25)
    regions = {
        "whole": {"from": ["shell", "rim"]},
        "shell": {"from": "tumour", "minus": "core"},
        "rim": {"from": "tumour", "ring_mm": [0, 2], "by_slice": True},
    }
    found = made(regions, tumour=TUMOUR, core=core)
    rim = np.array([each.any() & (ndimage.distance_transform_edt(~each) <= 2) for each in TUMOUR]) & ~TUMOUR
    np.testing.assert_array_equal(found["whole"], (TUMOUR & ~core) | rim)


def test_a_ring_keeps_to_the_brain_the_intensities_and_what_was_measured():
    rim = {"from": "tumour", "ring_mm": [0, 4]}
    regions = {"all": rim, "brain": rim | {"within": "brain"}, "bright": rim | {"intensity_range": [20, 30]}}
    image = np.where(Y < 28, X + 1, 0)
    whole = made({"all": rim}, image=image, sequence="CT", tumour=TUMOUR)["all"]
    found = made(regions, image=image, brain=X < 30, tumour=TUMOUR)
    assert (whole & (Y >= 28)).any()
    np.testing.assert_array_equal(found["all"], whole & (Y < 28))
    np.testing.assert_array_equal(found["brain"], found["all"] & (X < 30))
    np.testing.assert_array_equal(found["bright"], found["all"] & (X >= 19) & (X <= 29))


def test_a_region_that_cannot_be_made_is_refused_alone():
    regions = {
        "deep": {"from": "tumour", "ring_mm": [-50, -30]},
        "brain": {"from": "tumour", "within": "brain"},
        "shell": {"from": "tumour", "minus": "core"},
        "rim": {"from": "tumour", "ring_mm": [0, 1]},
    }
    found = made(regions, tumour=TUMOUR)
    assert "it has 0 voxel(s) of 1 × 1 × 1 mm" in str(found["deep"])
    assert "limited to the brain, and there is no mask" in str(found["brain"])
    assert "derived from 'core', which this scan lacks" in str(found["shell"])
    assert found["rim"].any()


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        ({"rim": {"from": "tumor", "ring_mm": [0, 5]}}, "rim is derived from 'tumor', which is no .*tumour"),
        ({"rim": {"from": "rim", "ring_mm": [0, 5]}}, r"rim is derived from itself \(rim from rim\)"),
        ({"a": {"from": "tumour", "minus": "b"}, "b": {"from": "a"}}, "is derived from itself"),
        ({"rim": {"from": "tumour", "ring_mm": [5, 0]}}, "ring_mm needs the lower number"),
        ({"rim": {"from": "tumour", "ring_mm": [0, 500]}}, "regions.rim.ring_mm.*50"),
        ({"rim": {"ring_mm": [0, 5]}}, "regions.rim.*from"),
    ],
)
def test_a_wrong_definition_stops_with_the_study_file(regions, message):
    with pytest.raises(StudyError, match=message):
        study(tumour=[1], **regions)
