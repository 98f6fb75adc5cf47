"""Settings per modality and sequence."""

from types import SimpleNamespace

import pytest

from radlake.features.options import Extraction
from radlake.keys import digest

GENERAL = {"params": {"setting": {"resampledPixelSpacing": [1, 1, 1]}}, "bin_counts": [16, 32]}
OWN = {
    "by_modality": {
        "pet": {"params": {"setting": {"resampledPixelSpacing": [3, 3, 3], "binWidth": 0.25}}},
        "CT": {"bin_widths": [25]},
    },
    "by_sequence": {
        "T2w": {"params": {"setting": {"resampledPixelSpacing": [2, 2, 2]}}},
        "late": {"bin_counts": 8},
    },
}


@pytest.mark.parametrize(
    ("sequence", "modality", "spacing", "bins"),
    [
        ("T1w", "MR", 1, ["count:16", "count:32"]),
        ("t2w", None, 2, ["count:16", "count:32"]),
        ("CT", "CT", 1, ["width:25"]),
        ("PET", "PT", 3, ["width:0.25"]),
        ("late", "PT", 3, ["count:8"]),
    ],
)
def test_a_scan_gets_its_modalitys_settings_and_then_its_sequences(sequence, modality, spacing, bins):
    stored = Extraction.model_validate(GENERAL | OWN).model_dump(mode="json")
    extraction = Extraction.model_validate(stored).for_scan(sequence, modality)
    params = extraction.load_params()
    assert params.region.spacing_mm == (spacing,) * 3
    assert [each.label for each in extraction.discretizations(SimpleNamespace(bin_widths=()), params)] == bins


def test_another_modalitys_settings_leave_a_scans_key_alone():
    alone, among_others = (Extraction.model_validate(each) for each in (GENERAL, GENERAL | OWN))
    assert digest(among_others.for_scan("T1w", "MR")) == digest(alone)
    assert digest(among_others.for_scan("CT", "CT")) != digest(alone)


@pytest.mark.parametrize(
    ("entries", "message"),
    [({"CTT": {}}, "unknown modality 'CTT'.*CT"), ({"PET": {}, "PT": {}}, "name the same modality")],
)
def test_a_wrong_modality_is_refused(entries, message):
    with pytest.raises(ValueError, match=message):
        Extraction.model_validate({"by_modality": entries})
