import numpy as np
import pytest
from scipy.interpolate import interp1d
from scipy.stats import gaussian_kde
from skimage.exposure import match_histograms
from sklearn.mixture import GaussianMixture

from radlake.errors import Refusal, StudyError
from radlake.normalize import Affine, Map, Scan, Standard, fit_map, learn_standard, segment_tissues
from radlake.normalize.options import Normalization
from radlake.normalize.peaks import mode
from radlake.normalize.registry import MATCHING_METHODS, NORMALIZATIONS, TISSUE_METHODS
from tests.normalize import phantom
from tests.normalize.phantom import BRAIN, LESION, MASKS, MEANS, volume

SEQUENCES = list(MEANS)
TISSUES = {tissue: volume(mask) for tissue, mask in MASKS.items()}


def fit(scan, method, *, standard=None, **keys):
    return fit_map(scan, Normalization(method=method, **keys), region=volume(LESION), standard=standard)


def fit_any(scan, method):
    reference = [phantom.scan(scan.sequence, seed=5)]
    return fit(
        scan, method, standard=learn_standard(reference, method) if method in MATCHING_METHODS else None
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("over", ["image", "foreground", "brain", "region"])
def test_zscore_and_rescale_standardize_the_chosen_voxels(over, dtype):
    array = (phantom.image().array / 2.5).astype(dtype)
    chosen = {"image": array >= 0, "foreground": array > array.mean(), "brain": BRAIN, "region": LESION}[over]
    scan = Scan(volume(array.copy()), brain_mask=volume(BRAIN))
    scores, unit = (fit(scan, method, over=over)(array)[chosen] for method in ("zscore", "rescale"))
    assert (scores.mean(), scores.std(), unit.min(), unit.max()) == pytest.approx((0, 1, 0, 1), abs=1e-12)
    assert unit.min() == 0  # A hair below would shift every grey level of a fixed bin width by one.
    fractions = np.linspace(0, 1, 14)
    quantiles = scan.sample(over, volume(LESION)).quantiles(fractions)
    assert quantiles == pytest.approx(np.quantile(array[chosen].astype(float), fractions))
    assert np.array_equal(scan.image.array, array)


def test_auto_takes_the_brain_if_known_and_else_the_foreground():
    stripped = phantom.image()
    in_air = volume(stripped.array + 5)
    assert Scan(in_air, brain_mask=volume(BRAIN)).sample().size == BRAIN.sum()
    assert Scan(in_air, tissues=TISSUES).sample().size == BRAIN.sum()
    assert (Scan(stripped).sample().over, Scan(stripped).sample().size) == ("brain", BRAIN.sum())
    assert Scan(in_air).sample().over == "foreground"


@pytest.mark.parametrize("sequence", SEQUENCES)
@pytest.mark.parametrize("method", ["kde", "gmm", "whitestripe", "wm"])
def test_white_matter_is_found_in_every_sequence(method, sequence):
    fitted = fit(phantom.scan(sequence), method)
    found = -fitted.offset / fitted.slope if method == "whitestripe" else 1 / fitted.slope
    assert found == pytest.approx(MEANS[sequence]["wm"], rel=0.02)


@pytest.mark.parametrize("method", ["kde", "gmm"])
def test_an_enhancing_tumour_is_not_taken_for_white_matter(method):
    image = phantom.image("T1wce")
    tumour = MASKS["wm"] & (np.arange(32) > 23)[:, None, None]
    tumour |= LESION
    image.array[tumour] += np.random.default_rng(1).normal(500, 60, tumour.sum())
    assert 0.04 < tumour.sum() / BRAIN.sum() < 0.15
    found = 1 / fit(Scan(image, "T1wce"), method).slope
    assert MEANS["T1wce"]["gm"] < found < 1.02 * MEANS["T1wce"]["wm"]


def test_kde_peak_is_that_of_scipys_density():
    scan = phantom.scan("T2w")
    grid = np.linspace(330, 370, 201)
    peak = grid[gaussian_kde(scan.image.array[BRAIN])(grid).argmax()]
    assert 1 / fit(scan, "kde").slope == pytest.approx(peak, abs=1)


def test_gmm_equals_scikit_learn_and_zeroes_dark_voxels():
    scan = phantom.scan(noise=35)
    mixture = GaussianMixture(3, random_state=0).fit(scan.image.array[BRAIN][:, None])
    fitted = fit(scan, "gmm")
    white = 1 / fitted.slope
    assert white == pytest.approx(mixture.means_.max(), rel=2e-3)
    assert fitted(np.array([-1, 0.09, 0.11, 2]) * white) == pytest.approx([0, 0, 0.11, 2])
    assert fitted.affine is None


def test_whitestripe_standardizes_a_tenth_of_the_brain_around_the_peak():
    scan = phantom.scan()
    values = scan.image.array[BRAIN].astype(float)
    centre = np.mean(values < 1 / fit(scan, "kde").slope)
    low, high = np.quantile(values, [centre - 0.05, centre + 0.05])
    stripe = fit(scan, "whitestripe")(values[(values > low) & (values < high)])
    assert (stripe.mean(), stripe.std()) == pytest.approx((0, 1), abs=1e-9)


@pytest.mark.parametrize("sequence", SEQUENCES)
@pytest.mark.parametrize("method", TISSUE_METHODS)
def test_tissue_variants_follow_the_papers_formulas(method, sequence):
    scan = Scan(phantom.image(sequence), sequence, tissues=TISSUES)
    means = {tissue: scan.image.array[mask].mean(dtype=float) for tissue, mask in MASKS.items()}
    tissue, _, other = method.partition("-")
    fitted = fit(scan, method)
    if other == "mode":
        assert means[tissue] - 1 / fitted.slope == pytest.approx(MEANS[sequence]["wm"], abs=3)
        assert fitted.offset == 0
        assert ("negative" in (fitted.flag or "")) == (fitted.slope < 0)
        assert ("unstable" in (fitted.flag or "")) == (tissue == "wm")
    else:
        anchors = sorted([means[tissue], means.get(other, 0)])
        assert fitted(anchors) == pytest.approx([0, 1], abs=1e-9)


def test_a_tissue_at_the_mode_is_refused():
    image = phantom.image()
    peak, weights = mode(Scan(image).sample()), np.zeros(BRAIN.shape)
    distances = image.array.astype(float) - peak
    for side in (distances, -distances):  # Balance the nearest voxel on each side of the mode.
        nearest = side[side > 0].min()
        weights.flat[np.argmax(side == nearest)] = 1 / nearest
    with pytest.raises(Refusal, match=r"wm mean minus the mode is .* too near zero"):
        fit(Scan(image, tissues={"wm": volume(weights)}), "wm-mode")


def test_fuzzy_c_means_recovers_the_tissues_and_serves_other_sequences():
    t1 = phantom.scan(seed=99)
    maps = segment_tissues(t1.image, t1.brain_mask)
    assert np.allclose(sum(each.array for each in maps.values()), BRAIN)
    t2 = phantom.scan("T2w")
    for tissue, mask in MASKS.items():
        assert np.mean((maps[tissue].array > 0.5) != mask) < 1e-3
        assert t2.tissue_mean(tissue) == pytest.approx(np.average(t2.image.array, weights=maps[tissue].array))


def test_nyul_averages_landmarks_and_extrapolates():
    percentiles = [1, *range(10, 100, 10), 99]
    scans = [phantom.scan(seed=seed, noise=noise, gain=seed + 1) for seed, noise in enumerate([10, 20, 30])]
    landmarks = [np.percentile(scan.image.array[BRAIN].astype(float), percentiles) for scan in scans]
    targets = np.mean([interp1d(own[[0, -1]], [1, 100])(own) for own in landmarks], axis=0)
    standard = learn_standard(scans, {"method": "nyul", "output_range": [1, 100]})
    expected = interp1d(landmarks[1], targets, fill_value="extrapolate")(scans[1].image.array)
    assert np.allclose(fit(scans[1], "nyul", standard=standard)(scans[1].image.array), expected)


def test_tied_landmarks_are_merged_and_flagged():
    scan = phantom.scan()
    standard = learn_standard([scan], {"method": "nyul", "over": "image"})
    fitted = fit(scan, "nyul", over="image", standard=standard)
    assert fitted.flag == "7 of the 11 landmarks are tied, and were merged"
    assert (np.diff(fitted(np.linspace(-50, 600, 99))) > 0).all()


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_histogram_matching_equals_scikit_image_on_the_typical_template(dtype):
    reference = [phantom.scan(seed=seed, noise=noise) for seed, noise in enumerate([25, 55, 40])]
    template = reference[2].image.array[BRAIN].astype(float)
    low, high = np.percentile(template, [1, 99])
    standard = learn_standard(reference, {"method": "histogram-matching", "output_range": [low, high]})
    array = (phantom.image(seed=7, noise=45).array ** 2 / 100).astype(dtype)
    fitted = fit(Scan(volume(array), brain_mask=volume(BRAIN)), "histogram-matching", standard=standard)
    error = np.abs(fitted(array[BRAIN]) - match_histograms(array[BRAIN].astype(float), template))
    assert np.percentile(error, 99) < 0.005 * (high - low)
    assert fitted(1e6) == pytest.approx(template.max())


@pytest.mark.parametrize("method", tuple(NORMALIZATIONS.built_in)[1:])
def test_every_method_cancels_gain_and_survives_json(method):
    plain, doubled = phantom.scan("FLAIR"), phantom.scan("FLAIR", gain=4)
    fitted = fit_any(plain, method)
    assert np.allclose(fit_any(doubled, method)(doubled.image.array), fitted(plain.image.array))
    stored = Map.from_json(fitted.to_json())
    assert (stored, stored.flag) == (fitted, fitted.flag)
    assert fitted(plain.image.array).dtype == np.float64


def test_a_map_does_not_depend_on_the_methods_fitted_before_it():
    shared = phantom.scan("T2w")
    together = {method: fit_any(shared, method) for method in reversed(tuple(NORMALIZATIONS.built_in))}
    assert together == {
        method: fit_any(phantom.scan("T2w"), method) for method in tuple(NORMALIZATIONS.built_in)
    }


@pytest.mark.parametrize("method", tuple(NORMALIZATIONS.built_in)[1:])
def test_zero_spread_is_refused(method):
    flat = Scan(volume(BRAIN * 7.0), "T1w", brain_mask=volume(BRAIN))
    with pytest.raises(Refusal, match="voxels of the brain are 7, which leaves no spread"):
        fit_any(flat, method)


@pytest.mark.parametrize("padding", [-3024, -1000])
def test_ct_needs_an_explicit_request_and_its_padding_is_left_out(padding):
    array = np.where(BRAIN, phantom.image().array - 400, padding).astype(np.int16)
    scan = Scan(volume(array), modality="CT")
    assert fit(scan, "none") == Affine(1)
    with pytest.raises(Refusal, match="allow_ct: true"):
        fit(scan, "zscore")
    scores = fit(scan, "zscore", over="image", allow_ct=True)(array[BRAIN])
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=1e-12)
    assert np.array_equal(scan.sample("image").values, np.sort(array[BRAIN]))
    assert scan.sample("foreground").size == (array > array[BRAIN].mean()).sum()


def test_non_finite_voxels_are_left_out():
    scan = phantom.scan()
    scan.image.array[16, 18, 5:8] = [np.nan, np.inf, -np.inf]
    assert scan.sample().size == BRAIN.sum() - 3
    assert 1 / fit(scan, "wm").slope == pytest.approx(MEANS["T1w"]["wm"], rel=0.02)


def shifted_t1():
    t1 = phantom.image()
    return Scan(type(t1)(t1.array, t1.spacing_mm, (3.0, 0.0, 0.0)), "T1w")


@pytest.mark.parametrize(
    ("scan", "method", "message"),
    [
        (
            Scan(volume(phantom.image().array + 5), "T1w"),
            "kde",
            "no mask of it; turn on preprocessing.brain_ext",
        ),
        (Scan(volume(phantom.image().array + 5), "T1w"), "wm", "no mask of it"),
        (Scan(phantom.image(), "cine"), "whitestripe", "cannot be located in a sequence called 'cine'"),
        (Scan(phantom.image("T2w"), "T2w"), "gm", "no gm map, and the visit has no T1-weighted scan"),
        (Scan(phantom.image("T2w"), "T2w", t1=shifted_t1()), "gm", "on another grid"),
        (Scan(phantom.image(), "T1w", tissues={"csf": volume(BRAIN & False)}), "csf", "the csf map is empty"),
        (Scan(phantom.image(), brain_mask=volume(BRAIN & False)), "zscore", "the brain has no voxels"),
        (Scan(volume(np.round(phantom.image().array / 60)), "T1w"), "whitestripe", "stripe .* has no spread"),
        (Scan(volume(BRAIN + 1.0 * MASKS["wm"]), "T1w"), "wm", "does not show three tissues"),
        (Scan(volume(BRAIN + 1.0 * MASKS["wm"]), "T1w"), "gmm", "do not form three classes"),
    ],
)
def test_a_missing_reference_is_refused_and_never_substituted(scan, method, message):
    with pytest.raises(Refusal, match=message):
        fit(scan, method)


def test_matching_needs_a_standard_of_its_own_method():
    standard = learn_standard([phantom.scan()], "nyul")
    assert Standard.from_json(standard.to_json()) == standard
    for given in (None, standard):
        with pytest.raises(StudyError, match="see learn_standard"):
            fit(phantom.scan(), "histogram-matching", standard=given)
