"""What the estimate of `radlake check` learns from a delivery."""

import pytest

from radlake.extract.cost import ScanSize, seconds_per_scan
from radlake.stages.preview import preview
from radlake.study.file import study_from
from tests.ingest.harness import Site, box, noise

PATTERNS = {"images": "{subject}/{sequence}.nii", "masks": "{subject}/seg.nii"}


def delivered(root, people):
    site = Site(root, preprocessing={"bias_correction": True})
    site.source |= PATTERNS
    for number in range(people):
        site.write(f"P{number}/T1w.nii", image := noise(number))
        site.write(f"P{number}/seg.nii", box(image))
    return site


def estimate(site):
    context = site.context()
    return preview(context.study, context.lake).cpu_seconds


def test_a_sample_of_new_people_and_the_stored_scans_both_give_the_cost_of_their_sizes(tmp_path):
    site = delivered(tmp_path, 5)
    size = ScanSize("P0", "T1w", "MR", 8 * 12 * 14, 0.0016, [], {"tumour": 4 * 5 * 6 * 0.0016}, [])
    expected = {stage: 5 * each for stage, each in seconds_per_scan(site.context().study, [size]).items()}
    assert all(expected.values())
    for found in (estimate(site), estimate(site.run())):
        assert {stage: found[stage] for stage in expected} == pytest.approx(expected, rel=1e-6)


def test_under_registration_the_mr_scans_bear_the_cost_of_a_region_drawn_on_the_ct(tmp_path):
    mr = ScanSize("P0", "T1w", "MR", 10**7, 0.001, [], {}, [])
    ct = ScanSize("P0", "CT", "CT", 10**7, 0.001, [], {"tumour": 50.0}, [])

    def extraction(**steps):
        given = {
            "name": "s",
            "lake": "lake",
            "sources": [{"centre": "a", "path": "in"}],
            "preprocessing": steps,
        }
        return seconds_per_scan(study_from(given, tmp_path), [mr, ct])["extract"]

    assert extraction(register=True) == pytest.approx(2 * extraction())


def test_a_feature_table_costs_nothing_before_harmonization(tmp_path):
    site = Site(tmp_path)
    (tmp_path / "f.csv").write_text("subject,original_firstorder_Mean\nP1,1\nP2,2\n")
    site.source = {"centre": "a", "features": "f.csv", "subject": "subject", "sequence": "T1w"}
    found = estimate(site)
    assert found["ingest"] == found["extract"] == 0 < found["harmonize"]
