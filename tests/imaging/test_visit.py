from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from radlake.imaging import steps
from radlake.imaging.geometry import Grid
from radlake.imaging.options import Preprocessing
from radlake.imaging.resampling import reorient
from radlake.imaging.series import Series
from radlake.imaging.visit import preprocess_visit
from radlake.imaging.volume import Volume
from tests.imaging import heads, phantom

RANDOM = np.random.default_rng(5)
T2_MOVE, CT_MOVE = heads.random_move(RANDOM, 6, 8), heads.random_move(RANDOM, 10, 15)
THICK = phantom.grid((2, 2, 5))


@pytest.fixture(scope="module")
def t1():
    return Series("T1wce", phantom.scan("T1wce"))


@pytest.fixture(scope="module")
def t2():
    return Series("T2w", phantom.scan("T2w", THICK, T2_MOVE), transforms={"target": T2_MOVE})


@pytest.fixture(scope="module")
def ct():
    return Series("CT", phantom.scan("CT", move=CT_MOVE), regions={"GTV": phantom.tumour(move=CT_MOVE)})


def prepare(*series, **settings):
    """Return the results, and the names of the costly steps that ran."""
    ran = []

    def run(step, *arguments):
        ran.append(step.__name__)
        return steps.directly(step, *arguments)

    return preprocess_visit(series, Preprocessing(**settings), run=run), ran


def figures(result):
    return {(each.step, each.figure): each.value for each in result.figures}


def test_with_every_step_off_volumes_pass_untouched(t2, ct):
    (mr, planning), ran = prepare(t2, ct)
    assert (mr.image, planning.image, planning.regions) == (t2.image, ct.image, ct.regions)
    assert not (ran or mr.regions or mr.figures)


def test_reorienting_turns_masks_with_the_image(t1):
    turned = Series("T1w", reorient(t1.image, "PIR"), regions={"GTV": reorient(phantom.tumour(), "PIR")})
    [result], _ = prepare(turned, reorient=True)
    np.testing.assert_array_equal(result.image.array, t1.image.array)
    np.testing.assert_array_equal(result.regions["GTV"].array, phantom.tumour().array)


def test_sequences_and_planning_regions_reach_the_target(t1, t2, ct):
    (second, planning, first), _ = prepare(replace(t2, transforms={}), ct, t1, register=True)
    assert first.image is t1.image
    assert Grid.of(second.image) == Grid.of(second.regions["GTV"]) == Grid.of(t1.image)
    assert heads.dice(second.regions["GTV"], phantom.tumour()) > 0.93
    assert second.image.array[phantom.tumour().array > 0].mean() == pytest.approx(900, rel=0.07)
    assert figures(second)["register", "sharpness"] > 0.05
    assert planning.image is ct.image


def test_what_is_supplied_is_used_instead_and_the_image_is_interpolated_once(t1, t2, ct):
    wm = phantom.mask([phantom.WHITE], THICK, T2_MOVE)
    companions = {
        "brain_mask": phantom.brain(THICK, T2_MOVE),
        "wm": wm.with_array(wm.array * np.float32(0.4)),
    }
    linked = {"target": T2_MOVE, "planning_ct": T2_MOVE @ np.linalg.inv(CT_MOVE)}
    supplied = replace(t2, companions=companions, transforms=linked)
    (first, second, _), ran = prepare(t1, supplied, ct, register=True, brain_extraction=True)
    assert ran == ["final_image"]
    once = heads.itk_resample(t2.image, t1.image, T2_MOVE, sitk.sitkBSpline).array
    np.testing.assert_allclose(second.image.array, once.clip(0, t2.image.array.max()), atol=0.05)
    assert heads.dice(first.regions["GTV"], phantom.tumour()) > 0.93
    assert heads.dice(first.companions["brain_mask"], phantom.brain()) > 0.98
    assert first.companions["wm"].array.max() == pytest.approx(0.4)


def test_series_that_share_one_registration_object_are_still_registered_to_each_other(t1, t2, ct):
    linked = {"planning_ct": np.linalg.inv(CT_MOVE)}
    _, ran = prepare(replace(t1, transforms=linked), replace(t2, transforms=linked), ct, register=True)
    assert ran.count("registration") == 1


def test_a_scan_keeps_its_own_region(t1, t2):
    own, other = phantom.brain(THICK, T2_MOVE), phantom.tumour()
    (first, second), _ = prepare(
        replace(t1, regions={"GTV": other}), replace(t2, regions={"GTV": own}), register=True
    )
    assert first.regions["GTV"] is other
    assert heads.dice(second.regions["GTV"], phantom.brain()) > 0.98


@pytest.mark.parametrize(("target", "spacing_mm"), [("t2w", (2, 2, 5)), ("PD", (2.5, 2.5, 2.5))])
def test_the_target_is_the_one_named_or_else_the_finest(t1, t2, target, spacing_mm):
    (first, second), _ = prepare(t1, t2, register=True, target=target)
    assert first.image.spacing_mm == second.image.spacing_mm == spacing_mm
    assert np.corrcoef(first.image.array.ravel(), second.image.array.ravel())[0, 1] > 0.8


def test_a_failed_registration_refuses_that_scan_alone(t1):
    noise = Series("FLAIR", THICK.with_array(np.random.default_rng(0).random(THICK.array.shape)))
    (first, second), _ = prepare(t1, noise, register=True)
    assert first.refusal is None
    assert second.image is None
    assert second.refusal.startswith("registration to T1wce failed: no distinct match")


def test_a_constant_image_is_refused_as_blank(t1):
    flat = Series("FLAIR", Volume(np.full((30, 31, 33), 0.1, np.float32), (3.0, 3.0, 3.0)))
    assert "an image is blank" in prepare(t1, flat, register=True)[0][1].refusal


def test_a_supplied_transform_that_misses_the_target_is_refused(t1, t2):
    astray = replace(t2, transforms={"target": heads.random_move(np.random.default_rng(0), 0, 900)})
    (_, second), _ = prepare(t1, astray, register=True)
    assert "covers only 0% of the target" in second.refusal


def test_an_implausible_brain_refuses_the_scans_that_rely_on_it(t1, t2):
    stripped = replace(t1, image=t1.image.with_array(t1.image.array * phantom.brain().array))
    results, _ = prepare(stripped, t2, register=True, brain_extraction=True, brain_volume_ml=[200, 600])
    assert figures(results[0])["brain_extraction", "already_stripped"] == 1
    assert all(each.image is None and "outside 200 to 600 ml" in each.refusal for each in results)


@pytest.mark.parametrize("gap", ["cropped", "not finite"])
def test_voxels_that_a_scan_lacks_never_enter_its_masks(t1, gap):
    array = t1.image.array[:44] if gap == "cropped" else t1.image.array.copy()
    array[44:] = np.nan
    short = Series("T1w", t1.image.with_array(array), transforms={"target": np.eye(4)})
    whole = replace(t1, regions={"GTV": phantom.tumour()}, companions={"brain_mask": phantom.brain()})
    (first, second), _ = prepare(whole, short, register=True)
    assert (list(first.regions), list(second.regions)) == (["GTV"], [])
    assert "of the region drawn on T1wce lies in the field of view" in second.refused_regions["GTV"]
    np.testing.assert_array_equal(second.companions["brain_mask"].array[:44], phantom.brain().array[:44])
    assert not second.companions["brain_mask"].array[44:].any()


def test_stripping_keeps_the_brain_and_the_regions(t1):
    scalp = phantom.mask([phantom.SCALP])
    series = replace(t1, regions={"skin": scalp}, companions={"brain_mask": phantom.brain()})
    [result], _ = prepare(series, strip_skull=True)
    np.testing.assert_array_equal(result.image.array, t1.image.array * (scalp.array | phantom.brain().array))


def test_bias_correction_reaches_only_the_listed_mr_sequences(t1, t2, ct):
    (first, second, planning), ran = prepare(t1, t2, ct, bias_correction=["t2w", "CT"])
    assert ran == ["bias_field", "final_image"]
    assert (first.image, planning.image) == (t1.image, ct.image)
    assert Grid.of(second.image) == Grid.of(t2.image)


def test_stacks_are_reconstructed_straight_onto_the_target(t1, t2):
    coronal = phantom.scan("T2w", phantom.grid((2, 5, 2)), CT_MOVE)
    truth, inside = phantom.scan("T2w").array, phantom.brain().array > 0
    results = [
        prepare(t1, replace(t2, stacks=[coronal]), register=True, reconstruct=on, reconstruction_mm=2.5)[0][1]
        for on in (False, True)
    ]
    alone, merged = (np.std((each.image.array - truth)[inside]) for each in results)
    assert merged < 0.95 * alone
