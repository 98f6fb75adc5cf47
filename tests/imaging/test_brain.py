import os
import sys

import numpy as np
import pytest
from scipy import ndimage

from radlake.errors import RadlakeError, Refusal
from radlake.imaging.brain import extract_brain, stripped_brain
from radlake.imaging.cut import minimum_cut
from radlake.imaging.hdbet import run_hd_bet
from radlake.imaging.morphology import VOXEL_MM, eroded, shallow_depth_mm
from radlake.imaging.resampling import reorient
from radlake.imaging.volume import Volume
from tests.imaging import heads, phantom


@pytest.mark.parametrize(("radius", "kept"), [(4, False), (12, True)])
def test_a_ball_survives_the_cut_when_its_reward_outweighs_its_surface(radius, kept):
    ball = np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0) < radius
    # Volume times reward equals area at a radius of 3 / reward = 7.5.
    cut = minimum_cut(np.ones(ball.shape), np.where(ball, 0.4, -1), ball, steps=200)
    assert cut.sum() == pytest.approx(ball.sum() * kept, rel=0.1)


def test_a_shaded_synthetic_head_is_segmented_on_its_own_grid():
    head = phantom.scan("T1wce")
    head = head.with_array(head.array * np.exp(heads.log_field(head.array.shape, np.random.default_rng(0))))
    found = reorient(extract_brain(reorient(head, "PIR")))
    assert heads.dice(found, phantom.brain()) > 0.93
    assert found.array[phantom.tumour().array > 0].all()


@pytest.mark.parametrize("sequence", ["T1W", "T2W", "FLAIR"])
def test_a_real_head_matches_its_published_mask(data, sequence):
    found = extract_brain(heads.patient01(data, sequence))
    assert heads.dice(found, heads.patient01_mask(data, "brainmask", sequence)) >= 0.94


def test_a_real_enhancing_tumour_stays_inside_the_mask(data):
    found = extract_brain(heads.read(data / "pyradiomics/brain1_image.nrrd"))
    assert found.array[heads.read(data / "pyradiomics/brain1_label.nrrd").array > 0].mean() > 0.99


def test_a_stripped_image_is_recognised(data):
    image = heads.patient07(data, "T1")
    assert heads.dice(stripped_brain(image), image) > 0.99


def test_part_of_a_head_on_a_blank_background_is_not_taken_for_a_stripped_brain():
    head = phantom.scan("T1w")
    blanked = head.array * (phantom.labels(head) != phantom.AIR)
    assert np.count_nonzero(blanked[30:]) * head.voxel_ml < 2000
    assert stripped_brain(head.with_array(blanked[30:])) is None
    assert stripped_brain(head.with_array((head.array * phantom.brain().array)[30:])) is not None


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (Volume(np.zeros((30, 30, 30))), "no brain was found"),
        (Volume(np.ones((1, 90, 90))), "nothing as large as a head"),
        (Volume(np.ones((9, 9, 9)), (1000.0, 1000.0, 1000.0)), "over 600 mm long"),
    ],
)
def test_what_is_no_head_is_refused(image, message):
    with pytest.raises(Refusal, match=message):
        extract_brain(image)


STAND_IN = """
import argparse, SimpleITK as sitk
parser = argparse.ArgumentParser()
for option in ("-i", "-o", "-device"):
    parser.add_argument(option)
for flag in ("--disable_tta", "--save_bet_mask", "--no_bet_image"):
    parser.add_argument(flag, action="store_true")
given = parser.parse_args()
assert given.device == "cpu", "no such device"
sitk.WriteImage(sitk.ReadImage(given.i) > 0.5, given.o.removesuffix(".nii.gz") + "_bet.nii.gz")
"""


def test_hd_bet_is_called_through_its_command_line(tmp_path, monkeypatch):
    image = Volume(np.random.default_rng(0).random((4, 5, 6)), (1.0, 2.0, 3.0), (7.0, 8.0, 9.0))
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    with pytest.raises(RadlakeError, match="no hd-bet command on the PATH"):
        run_hd_bet(image, device="cpu")
    (tmp_path / "hd-bet").write_text(f"#!{sys.executable}{STAND_IN}")
    (tmp_path / "hd-bet").chmod(0o755)
    np.testing.assert_array_equal(run_hd_bet(image, device="cpu").array, image.array > 0.5)
    with pytest.raises(RadlakeError, match=r"(?s)hd-bet made no mask.*no such device") as raised:
        run_hd_bet(image, device="cuda")
    assert not isinstance(raised.value, Refusal)


@pytest.mark.parametrize("share", [0.5, 0.999, 1])
@pytest.mark.parametrize("limit_mm", [3, 4, 12])
def test_shallow_depths_are_scipys(share, limit_mm):
    mask = np.random.default_rng(0).random((5, 30, 40)) < share
    expected = ndimage.distance_transform_edt(mask, sampling=VOXEL_MM)
    found = shallow_depth_mm(mask, limit_mm)
    np.testing.assert_array_equal(np.minimum(found, limit_mm), np.minimum(expected, limit_mm))
    np.testing.assert_array_equal(eroded(mask, limit_mm), expected > limit_mm)
