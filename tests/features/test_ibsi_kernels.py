"""IBSI's kernels against their definitions written out plainly, and against SciPy."""

import itertools

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage, special
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from radlake.errors import Refusal
from radlake.features import mesh
from radlake.features.grid import extract_grid
from radlake.features.ibsi import autocorrelation, peaks
from radlake.features.params import Discretization, load_params
from radlake.features.single import extract_features
from radlake.imaging.volume import Volume
from radlake.normalize.maps import Affine
from tests.features.oracle import differences, ellipsoid, lesion, texture

SPACING = (1.3, 0.9, 2.1)


def ibsi(image, mask, **settings):
    return extract_features(image, mask, {"standard": "ibsi"} | settings)


def ragged(seed):
    """Make a scan, and a region that has holes and islands and meets the image's edge."""
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(5, 15, 3))
    image = Volume(texture(rng, shape), SPACING)
    return image, image.with_array(
        np.uint8(ndimage.gaussian_filter(rng.normal(size=shape), 1) > 0.1 * (seed % 3 - 1))
    )


@pytest.mark.parametrize("seed", range(6))
def test_morphology_and_peaks_equal_their_definitions(seed, monkeypatch):
    monkeypatch.setattr(autocorrelation, "PAIRS_PER_BOX_VOXEL", np.inf if seed % 2 else 0)
    monkeypatch.setattr(autocorrelation, "SLAB_VOXELS", 1000)
    image, mask = ragged(seed)
    found = ibsi(image, mask, features=["morph", "loc"], intensity_range=[200])
    everywhere = np.argwhere(np.ones_like(mask.array)) * SPACING[::-1]
    kept = ((mask.array > 0) & (image.array >= 200)).ravel()
    points, values = everywhere[kept], image.array.ravel()[kept]
    weights, centred = (
        1 / (cdist(points, points) + np.diag(np.full(len(points), np.inf))),
        values - values.mean(),
    )
    scale = weights.sum() * (centred @ centred)
    spheres = cdist(points, everywhere) <= 6.2035049
    means = spheres @ image.array.ravel() / spheres.sum(axis=1)
    hull = ConvexHull(mesh.vertices(np.pad(mask.array > 0, 1)) * SPACING[::-1])
    outline = everywhere[mask.array.ravel() > 0]
    expected = {
        "morph_moran_i": len(values) * (centred @ weights @ centred) / scale,
        "morph_geary_c": (len(values) - 1) * (weights * (values[:, None] - values) ** 2).sum() / (2 * scale),
        "morph_com": np.linalg.norm(outline.mean(axis=0) - values @ points / values.sum()),
        "morph_pca_maj_axis": 4 * np.sqrt(np.linalg.eigvalsh(np.cov(outline.T)).max()),
        "morph_vol_dens_conv_hull": found["morph_volume"] / hull.volume,
        "morph_area_dens_conv_hull": found["morph_area_mesh"] / hull.area,
        "morph_diam": cdist(hull.points[hull.vertices], hull.points[hull.vertices]).max(),
        "loc_peak_loc": means[values.argmax()],
        "loc_peak_glob": means.max(),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-9, abs=3e-7)


@pytest.mark.parametrize("semi_axes", [(8, 8, 8), (5, 9, 9), (9, 6, 6), (6, 9, 7)])
def test_the_enclosing_ellipsoids_area_is_near_the_sum_of_the_manuals_series(semi_axes):
    image = Volume(texture(np.random.default_rng(0), (21, 21, 21)))
    found = ibsi(image, image.with_array(ellipsoid((21,) * 3, (10,) * 3, semi_axes)), features=["morph"])
    axes = np.array([found[f"morph_pca_{name}_axis"] / 2 for name in ("maj", "min", "least")])
    exact = 4 * np.pi * axes[0] * axes[1] * special.elliprg(*(axes / axes[0]) ** 2)
    assert found["morph_area_mesh"] / found["morph_area_dens_aee"] == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_zones_and_their_distances_equal_scipys(seed):
    image, mask = ragged(seed)
    found = ibsi(image, mask, features=["szm", "dzm"], intensity_range=[220], bin_width=60)
    levels = np.where((mask.array > 0) & (image.array >= 220), (image.array - 220) // 60 + 1, 0)
    depth, zones = ndimage.distance_transform_cdt(np.pad(mask.array, 1), "taxicab")[1:-1, 1:-1, 1:-1], []
    for level in np.unique(levels)[1:]:
        labels, count = ndimage.label(levels == level, np.ones((3, 3, 3)))
        zones += [
            (level, np.sum(labels == zone), depth[labels == zone].min()) for zone in range(1, count + 1)
        ]
    grey, size, distance = np.array(zones).T
    assert found["szm_lzhge_3D"] == pytest.approx(np.mean(grey**2 * size**2))
    assert found["dzm_ldhge_3D"] == pytest.approx(np.mean(grey**2 * distance**2))
    assert found["dzm_z_perc_3D"] == pytest.approx(len(zones) / np.count_nonzero(levels))


def test_distance_and_coarseness_follow_the_manual():
    image, mask = ragged(0)
    found = ibsi(
        image, mask, features=["cm", "ngl"], intensity_range=[0], bin_width=30, distance=2, coarseness=1
    )
    points, levels = np.argwhere(mask.array), image.array[mask.array > 0] // 30 + 1
    steps, gaps = np.abs(points[:, None] - points), np.abs(levels[:, None] - levels)
    on_a_direction = (steps.max(axis=2) == 2) & (steps != 1).all(axis=2)
    assert found["cm_contrast_3D_comb"] == pytest.approx(np.mean(gaps[on_a_direction] ** 2))
    assert found["ngl_hde_3D"] == pytest.approx(
        np.mean(((steps.max(axis=2) <= 2) & (gaps <= 1)).sum(axis=1) ** 2)
    )


@pytest.mark.parametrize(("method", "order"), [("nearest", 0), ("linear", 1), ("spline", 3)])
def test_resampling_equals_scipys_on_a_centred_grid_with_the_edge_repeated(method, order):
    image, mask = ragged(1)
    found = ibsi(image, mask, features=["stat"], spacing_mm=0.83, interpolation=method)
    axes = []
    for size, side in zip(image.array.shape, SPACING[::-1], strict=True):
        count = np.ceil(size * side / 0.83)
        axes.append((np.arange(count) - (count - 1) / 2) * 0.83 / side + (size - 1) / 2 + 20)
    voxels, shares = (
        ndimage.map_coordinates(
            np.pad(each.array * 1.0, 20, "edge"), np.meshgrid(*axes, indexing="ij"), order=degree
        )
        for each, degree in ((image, order), (mask, 1))
    )
    values = voxels[shares >= 0.5 - 1e-6]
    assert (found["stat_mean"], found["stat_energy"]) == pytest.approx((values.mean(), values @ values))


def test_a_spacing_stored_in_single_precision_gives_the_same_grid():
    image, mask = (each.array[:10, :20, :20] for each in lesion())
    exact, stored = (
        ibsi(Volume(image, (side,) * 3), Volume(mask, (side,) * 3), spacing_mm=2, features=["stat"])
        for side in (0.8, float(np.float32(0.8)))
    )
    assert stored == pytest.approx(exact, rel=1e-4)


def test_an_image_of_two_dimensions_is_measured_as_a_slice():
    image, mask = (each.array[9] for each in lesion())
    flat = ibsi(sitk.GetImageFromArray(image), sitk.GetImageFromArray(mask), spacing_mm=0.7)
    stacked = ibsi(
        Volume(np.stack([image] * 3)),
        Volume(np.stack([mask * 0, mask, mask * 0])),
        spacing_mm=0.7,
        by_slice=True,
    )
    assert flat == pytest.approx(
        {name: value for name, value in stacked.items() if not name.startswith(("morph", "loc"))}
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"outlier_sigmas": 2, "diagnostics": True},
        {"ivh_bin_width": 3, "by_slice": True},
        {"intensity_range": [-300, 350]},
    ],
)
def test_shared_work_equals_direct_extraction(settings):
    image, mask = lesion()
    filters = [
        "original",
        {"filter": "mean", "support": 3},
        {"filter": "laplacian_of_gaussian", "sigma_mm": 1},
    ]
    params = load_params({"standard": "ibsi", "spacing_mm": 1.2, "filters": filters} | settings)
    cells = list(
        itertools.product(
            [Affine(0.37, -95.2), Affine(-1.9, 411.3)], [Discretization(count=16), Discretization(width=7)]
        )
    )
    for (line, bins), shared in zip(cells, extract_grid(image, mask, params, cells), strict=True):
        (direct,) = extract_grid(image.with_array(line(image.array)), mask, params, [(None, bins)])
        assert not differences(
            *(dict(zip(params.feature_names(), each.values, strict=True)) for each in (shared, direct))
        )


def test_undefined_features_are_nan_with_a_reason():
    mask = np.zeros((7, 7, 7), np.uint8)
    mask[3, ::2, ::2] = 1
    params = load_params(
        {"standard": "ibsi", "features": ["morph", "stat", "ivh", "cm", "ngt"], "aggregations": "3D_avg"}
    )
    (result,) = extract_grid(
        Volume(np.zeros(mask.shape)), Volume(mask), params, [(None, params.discretization)]
    )
    undefined = {
        name for name, value in zip(params.feature_names(), result.values, strict=True) if np.isnan(value)
    }
    assert {name for name in undefined if not name.startswith(("cm", "ngt"))} == {
        *("morph_com", "morph_vol_dens_aee", "morph_area_dens_aee", "morph_moran_i", "morph_geary_c"),
        *("stat_cov", "stat_qcod"),
    }
    assert len(undefined) == 7 + 25 + 5
    assert "morph_moran_i is undefined: all intensities are equal" in result.reason
    assert "ngt is undefined: no two voxels of the region are neighbours" in result.reason


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (autocorrelation, "MAX_BOX_VOXELS", "Moran's I and Geary's C are limited"),
        (peaks, "MAX_ROWS", "leave out loc"),
    ],
)
def test_costly_features_are_refused_beyond_their_limits(monkeypatch, module, limit, message):
    monkeypatch.setattr(module, limit, 1000)
    with pytest.raises(Refusal, match=message):
        ibsi(*lesion())
