"""Both conventions, each with settings of its own, in one lake."""

from pathlib import Path

import numpy as np
import pytest

from radlake.features.single import extract_features
from tests.normalize.phantom import LESION, volume
from tests.stages.test_extract import Site, image_of

OWN_FAMILY = f"{Path(__file__).parents[1] / 'outside/family.py'}:Tails"
GENERAL = {"setting": {"binCount": 16}, "featureClass": {"firstorder": None, OWN_FAMILY: None}}
PET = {
    "standard": "ibsi",
    "spacing_mm": 3,
    "intensity_range": [0],
    "bin_width": 20,
    "features": ["stat", "dzm"],
}


def test_each_modality_is_stored_under_its_own_settings_and_redone_alone(tmp_path, run_study):
    site = Site(str(tmp_path / "lake"))
    for sequence, modality in (("T1w", "MR"), ("FDG", "PT")):
        site.deliver("P1", sequence, image_of("P1", "T1w"))
        site.tables["scans"][-1]["modality"] = modality

    def stored_after_a_run(pet):
        study = site.study(["none"], params=GENERAL, bin_counts=[], by_modality={"PET": {"params": pet}})
        run_study(study, "extract", spark=False)
        return site.lake.sql("SELECT sequence, feature, value FROM features").set_index(
            ["sequence", "feature"]
        )

    image = image_of("P1", "T1w")
    for pet in (PET, PET | {"spacing_mm": 4}):
        stored = stored_after_a_run(pet)["value"]
        for sequence, params in (("T1w", GENERAL), ("FDG", pet)):
            expected = extract_features(image.with_array(np.float64(image.array)), volume(LESION), params)
            assert stored[sequence].to_dict() == pytest.approx(expected)
    assert site.count("vectors") == 3
