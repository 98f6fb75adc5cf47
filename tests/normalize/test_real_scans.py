import json
from pathlib import Path

import numpy as np
import pytest

from radlake.errors import Refusal
from radlake.formats.volumes import read_volume
from radlake.normalize import fit_map, learn_standard, normalize_image, read_scan
from radlake.normalize.options import Normalization
from radlake.normalize.registry import MATCHING_METHODS
from tests.normalize import ms_brain


def test_maps_agree_with_intensity_normalization(data):
    stored = json.loads(Path(__file__).with_name("intensity_normalization.json").read_text())
    differences = ms_brain.differences(ms_brain.fit_patient(ms_brain.patient_files(data)), stored["found"])
    assert {
        method: value for method, value in differences.items() if value >= ms_brain.TOLERANCES[method]
    } == {}


def test_a_head_with_its_skull_is_not_taken_for_a_brain(data):
    head = read_scan(data / "ms-brain/longitudinal/raw/patient01/study1_T1W.nii.gz", sequence="T1w")
    with pytest.raises(Refusal, match="brain_extraction"):
        normalize_image(head, "whitestripe")


def test_matching_gives_20_to_80_levels_at_a_width_of_a_twentieth(data):
    files = sorted((data / "ibsi-sts/nifti").glob("*/MR_T1_image.nii.gz"))
    scans = [read_scan(file) for file in files]
    masks = [read_volume(file.with_name("MR_T1_mask.nii.gz")) for file in files]
    for entry in (
        Normalization(method=m, over=o) for m in MATCHING_METHODS for o in ("image", "auto", "region")
    ):
        standard = learn_standard(scans, entry, regions=masks)
        levels = []
        for scan, mask in zip(scans, masks, strict=True):
            matched = fit_map(scan, entry, region=mask, standard=standard)(scan.image.array[mask.array > 0])
            levels.append(np.unique(matched // 0.05).size)
        assert 20 <= np.median(levels) <= 80, entry.label
