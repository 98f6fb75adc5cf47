import numpy as np
import pytest

from radlake.errors import Refusal
from radlake.imaging.bias import fit_bias, remove_bias
from radlake.imaging.volume import Volume
from tests.imaging import heads, phantom


def corrected(image, mask=None):
    return remove_bias(image, fit_bias(image, mask)[0]).array


def test_a_known_field_is_removed_from_a_synthetic_head_and_the_scale_is_kept():
    head, brain = phantom.scan("T1w"), phantom.brain()
    inside = brain.array > 0
    biased = heads.shaded(head, inside, np.random.default_rng(0))
    result = corrected(biased, brain)
    assert heads.share_removed(result, head.array, inside) > 0.8
    assert np.median(result[inside]) == pytest.approx(np.median(biased.array[inside]), rel=0.1)


def assert_as_simpleitk(image, mask=None):
    (ours, our_spread), (theirs, spread) = (fit_bias(image, mask, n4=n4) for n4 in ("radlake", "simpleitk"))
    np.testing.assert_allclose(ours.array, theirs.array, atol=1e-3)
    assert our_spread == pytest.approx(spread, rel=1e-3)


@pytest.mark.parametrize("slices", [slice(None), slice(37, 39)], ids=["head", "two slices"])
def test_the_field_is_simpleitks(slices):
    head = heads.shaded(phantom.scan("T2w"), phantom.brain().array > 0, np.random.default_rng(1))
    assert_as_simpleitk(head.with_array(head.array[slices]))


@pytest.mark.slow
@pytest.mark.parametrize("sequence", ["T1W", "T2W", "FLAIR"])
def test_the_field_of_a_raw_head_is_simpleitks(data, sequence):
    assert_as_simpleitk(heads.patient01(data, sequence), heads.patient01_mask(data, "brainmask", sequence))


def test_a_flat_image_is_left_as_it_is():
    flat = Volume(np.full((20, 20, 20), 7, np.int16), (2.0, 2.0, 2.0))
    np.testing.assert_array_equal(corrected(flat), flat.array)


@pytest.mark.parametrize("array", [np.zeros((20, 20, 20)), np.ones((1, 90, 90))])
def test_too_little_tissue_is_refused(array):
    with pytest.raises(Refusal, match="too little tissue, or only one slice"):
        fit_bias(Volume(array))


@pytest.mark.slow
def test_a_known_field_is_removed_from_a_real_brain(data):
    random, inside = np.random.default_rng(0), heads.patient07(data, "T1").array > 0
    against_original, against_corrected = [], []
    for sequence in ("T1", "T1POST", "T2", "FLAIR"):
        image = heads.patient07(data, sequence)
        result, within = corrected(heads.shaded(image, inside, random)), inside & (image.array > 0)
        against_original.append(heads.share_removed(result, image.array, within))
        against_corrected.append(heads.share_removed(result, corrected(image), within))
    print(np.round(against_original, 3), np.round(against_corrected, 3))
    # The first measure also counts, as error, whatever shading N4 finds in the original itself.
    assert np.mean(against_original) >= 0.8
    assert min(against_corrected) >= 0.8
