"""Each change, measured on a synthetic image whose answer is known."""

import numpy as np
import pytest
from scipy import ndimage

from radlake.errors import Refusal
from radlake.extract.methods import Measuring, Normalizing
from radlake.extract.perturbed import PerturbedRegion, Perturbing
from radlake.features.options import Extraction
from radlake.imaging.derived import DerivedRegion
from radlake.imaging.perturbation_options import Strength
from radlake.imaging.perturbations import Perturbation
from radlake.imaging.scanner import noise_level
from radlake.imaging.turning import gather_turned
from radlake.imaging.volume import Volume
from radlake.normalize.fitting import as_normalization, fit_map
from radlake.normalize.scan import Scan

SPACING = (0.8, 1.0, 2.0)
Z, Y, X = ((np.indices((30, 60, 76)).T - [15, 30, 38]) * SPACING[::-1]).T
RADIUS = np.sqrt(X**2 + Y**2 + Z**2)
BALL = RADIUS <= 14
TEXTURE = 500 + 2_000 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=X.shape), 2)
OFF = dict.fromkeys(Strength.model_fields, 0)
FAMILIES = {"shape": ["VoxelVolume", "Sphericity"], "firstorder": ["Mean", "Variance"], "glcm": ["Contrast"]}


class Case:
    def __init__(self, image=TEXTURE, mask=BALL, *, methods=("none",), setting=None, **more):
        self.scan = Scan(Volume(image, SPACING), more.pop("sequence", "T2w"))
        self.mask, derived = self.scan.image.with_array(mask.astype(np.uint8)), more.pop("derived", {})
        self.entries, self.strength = list(map(as_normalization, methods)), Strength(**OFF | more)
        params = {"featureClass": FAMILIES, "setting": setting or {}}
        self.what = Measuring.of(Extraction(params=params, bin_counts=32), self.entries)
        perturbing, name = Perturbing(30, self.strength, 0, derived), next(iter(derived), "ball")
        masks = {name: Volume(RADIUS <= 18), "ball": self.mask}
        self.region = PerturbedRegion(self.scan, "c0ffee", name, masks, self.what, perturbing)

    def values(self, feature, label="none"):
        place = [name.rpartition("_")[2] for name in self.what.params.feature_names()].index(feature)
        found = [each[label, "count:32"] for each in self.region.features(Normalizing(self.entries))]
        return np.array([np.nan if isinstance(each, Refusal) else each[place] for each in found])

    def volumes(self, seed=0):
        return self.region.volumes(Perturbation.drawn(np.random.default_rng(seed), self.strength))


@pytest.mark.parametrize("order", [1, 3])
def test_interpolation_is_scipys(order):
    rng, source = np.random.default_rng(0), TEXTURE[:9, :12, :15].astype(np.float32)
    depths, rows, columns = rng.uniform(0, 8, 5), rng.uniform(0, 11, (6, 7)), rng.uniform(0, 14, (6, 7))
    held = ndimage.spline_filter(source, output=np.float32, mode="mirror") if order == 3 else source
    found = gather_turned(held.transpose(1, 2, 0).copy(), depths, rows, columns, order == 3)
    places = np.broadcast_arrays(depths[:, None, None], rows, columns)
    np.testing.assert_allclose(
        found, ndimage.map_coordinates(source, places, order=order, mode="mirror"), 1e-5
    )


@pytest.mark.parametrize("setting", [{}, {"force2D": True, "force2Ddimension": 2}])
def test_with_every_change_off_the_features_are_the_scans_own(setting):
    case = Case(methods=["none", "zscore", {"method": "rescale", "over": "region"}], setting=setting)
    found = next(case.region.features(Normalizing(case.entries)))
    for entry in case.entries:
        (bins,) = case.what.bins[entry.label]
        cell = fit_map(case.scan, entry, region=case.mask), bins
        (expected,) = case.what.extract(case.scan.image, case.mask, [cell])
        np.testing.assert_allclose(found[entry.label, bins.label], expected.values, rtol=0.01)


def test_noise_is_added_at_the_images_own_level():
    noisy = TEXTURE + np.random.default_rng(1).normal(0, 12, X.shape)
    assert noise_level(np.where(X < 0, 0, noisy)) == pytest.approx(12, rel=0.1)
    clean, first, second = (
        Case(noisy, noise=n).volumes(seed)[0].array for n, seed in ((0, 0), (1, 1), (1, 2))
    )
    assert (first - clean).std() == pytest.approx(12, rel=0.05)
    assert abs(np.corrcoef((first - clean).ravel(), (second - clean).ravel())[0, 1]) < 0.03


@pytest.mark.parametrize("setting", [{}, {"resampledPixelSpacing": [1.5, 1.5, 1.5]}])
def test_image_and_mask_turn_and_shift_together(setting):
    bar = (np.abs(X - 3) < 16) & (np.abs(Y) < 6) & (np.abs(Z) < 9)
    case = Case(1_000 + 10 * X, bar, setting=setting, rotation_degrees=20, shift_voxels=0.5)
    image, _ = case.volumes()
    slopes = [np.diff(image.array, axis=axis).mean() / image.spacing_mm[2 - axis] for axis in (1, 2)]
    angle = Perturbation.drawn(np.random.default_rng(0), case.strength).angle
    assert slopes == pytest.approx([-10 * np.sin(angle), 10 * np.cos(angle)], abs=0.01)
    np.testing.assert_allclose(case.values("Mean"), 1_000 + 10 * X[bar].mean(), atol=6)
    assert case.values("VoxelVolume").mean() == pytest.approx(bar.sum() * 1.6, rel=0.03)


def test_an_outline_moves_by_the_stated_distances():
    radii = np.cbrt(Case(grow_mm=3).values("VoxelVolume") * 3 / (4 * np.pi))
    assert 10.3 < radii.min() < 12 and 16 < radii.max() < 17.7
    case, reached = Case(RADIUS + 100, contour_mm=1.5), []
    for image, mask in map(case.volumes, range(10)):
        outline = (mask.array > 0) & ~ndimage.binary_erosion(mask.array)
        reached += (image.array[outline] - 100).tolist()
    assert np.mean(reached) == pytest.approx(13.6, abs=0.6)
    assert np.std(reached) == pytest.approx(1.6, abs=0.3)


def test_two_dimensional_features_keep_to_their_slices():
    case = Case(1_000 + Z, setting={"force2D": True}, grow_mm=2, shift_voxels=0.5)
    for image, _ in map(case.volumes, range(5)):
        assert set(image.array.round(1).ravel().tolist()) <= set((1_000 + Z[BALL]).tolist())


def test_a_normalization_undoes_a_gain_but_no_bias_field_and_ct_meets_neither():
    def spread(label, **changes):
        return Case(methods=["none", "zscore"], **changes).values("Mean", label).std()

    assert spread("none", gain=0.2) == pytest.approx(500 * np.log(1.2) / 3**0.5, rel=0.3)
    assert spread("zscore", gain=0.2) < 1e-3 < spread("zscore", contrast=0.2) < spread("zscore", bias=0.1)
    assert Case(sequence="CT", gain=0.2, contrast=0.2, bias=0.1).values("Mean").std() < 1e-9


def test_a_ring_follows_its_regions_contour_and_keeps_its_thickness():
    rim = DerivedRegion.model_validate({"from": "ball", "ring_mm": [0, 4]})
    case = Case(RADIUS + 100, derived={"rim": rim}, grow_mm=3)
    spans = np.array([np.percentile(i.array[m.array > 0], [1, 99]) for i, m in map(case.volumes, range(12))])
    assert np.ptp(spans[:, 0]) > 3 and np.ptp(np.diff(spans)) < 1


def test_the_same_scan_always_gets_the_same_perturbations_and_a_vanished_region_is_refused():
    first, second = (Case(mask=RADIUS <= 2.1, grow_mm=3, noise=1).values("Mean") for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert 3 < np.isnan(first).sum() < 20
