"""MIRP 2.7 (Zwanenburg and Löck 2024) on sarcomas' CT, PET and MR, in three dimensions and by slice."""

import re

import numpy as np
import pytest

from radlake.features.single import extract_features
from tests.features.peers import run_peer

pytestmark = pytest.mark.slow

SETTINGS = {
    "CT": {
        "spacing_mm": [2, 2, 2],
        "round_intensities": True,
        "intensity_range": [-200, 200],
        "bin_width": 10,
    },
    "PET": {"spacing_mm": [3, 3, 3], "intensity_range": [0, None], "bin_width": 0.25, "ivh_bin_width": 0.25},
    "MR_T1": {"spacing_mm": [2, 2, 2], "outlier_sigmas": 3, "bin_count": 32},
}
SAMPLED = {"morph_moran_i", "morph_geary_c"}
"""MIRP estimates these from samples of the voxels."""
EXTRA_BIN = {"ivh_v10", "ivh_v90", "ivh_diff_v10_v90"}
"""With a bin width, MIRP's range ends one empty bin above the manual's."""
FLAT_SLICES = {f"cm_{name}_2D_{ending}" for name in ("inv_var", "info_corr1") for ending in ("avg", "comb")}
"""For a slice of one grey level MIRP leaves out the first and gives 1 for the second; radlake gives 0."""


def tag(name):
    name = re.sub(r"_fb[sn]_.*|_d1(_a0(\.0)?)?", "", name)
    name = re.sub("_[sv]_mrg", "_comb", name).replace("_d_mrg", "_avg")
    return name.replace("2.5d", "2_5D").replace("2d", "2D").replace("3d", "3D")


@pytest.mark.parametrize(
    ("subject", "modality", "by_slice", "excepted"),
    [
        ("STS_025", "CT", False, SAMPLED),
        ("STS_025", "CT", True, SAMPLED),
        ("STS_025", "PET", False, SAMPLED | EXTRA_BIN),
        ("STS_008", "PET", True, EXTRA_BIN | FLAT_SLICES),
        ("STS_025", "MR_T1", False, SAMPLED),
        ("STS_008", "MR_T1", True, SAMPLED | FLAT_SLICES),
    ],
)
def test_mirp_agrees(data, subject, modality, by_slice, excepted):
    files = [data / f"ibsi-sts/nifti/{subject}/{modality}_{part}.nii.gz" for part in ("image", "mask")]
    settings = SETTINGS[modality] | {"interpolation": "spline"}
    if by_slice:
        settings |= {
            "by_slice": True,
            "spacing_mm": [*settings["spacing_mm"][:2], 0],
            "interpolation": "linear",
        }
    ((_, theirs),) = run_peer("mirp", [(*files, settings)]) or pytest.skip(
        "run `make .venv-peers/.installed`"
    )
    theirs = {tag(name): value for name, value in theirs.items()}
    found = extract_features(*files, {"standard": "ibsi"} | settings)
    assert {
        name for name, value in found.items() if not np.isclose(value, theirs[name], 1e-5, 1e-9)
    } <= excepted
