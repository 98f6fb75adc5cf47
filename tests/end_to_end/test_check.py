"""What `radlake check` says of a delivery that no run has seen, in BIDS' and nnU-Net's layouts."""

import re
from pathlib import Path

import pandas as pd
import pytest
import yaml

from tests.end_to_end.small import edit, radlake
from tests.ingest.harness import Site, box, noise

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = (DOCS / "images.md").read_text()
SOURCES = re.search(r"```yaml\n(sources:\n  - centre: zurich.*?)```", MANUAL, re.DOTALL)[1]
SHEET = "centre,subject,days,status\nzurich,sub-01,100,dead\nporto,case_001,200,alive\n"


@pytest.fixture
def check(tmp_path):
    site, image = Site(tmp_path), noise()
    site.write("bids/sub-01/ses-pre/anat/sub-01_ses-pre_T1w.nii.gz", image)
    site.write("bids/derivatives/manual/sub-01/ses-pre/anat/sub-01_ses-pre_dseg.nii.gz", box(image))
    site.write("Dataset501/imagesTr/case_001_0001.nii.gz", noise(1))
    site.write("Dataset501/labelsTr/case_001.nii.gz", box(image))

    def run(sources=SOURCES, sheet=SHEET, expect=0, **keys):
        (site.folder / "clinical.csv").write_text(sheet)
        keys["clinical"] = {"path": "clinical.csv", "columns": ["days", "status"]}
        keys["experiments"] = {"name": "os", "kind": "survival", "time": "days", "event": "status"}
        (site.folder / "study.yaml").write_text(f"name: s\nlake: lake\n{sources}{yaml.safe_dump(keys)}")
        outcome = radlake("check", site.folder / "study.yaml", expect=expect)
        assert not (site.folder / "lake").exists()
        return outcome.out + outcome.err

    return run


def test_the_manuals_patterns_find_everything(check):
    said = check()
    assert "is valid, with 2 scans of 2 subjects" in said
    assert "would take roughly 1 min of CPU" in said
    assert re.search(r"porto +case_001 +FLAIR", said)
    assert not re.search("Needs attention|No region|Ignored", said)


def test_rows_are_matched_with_the_incoming_scans(check):
    assert "clinical.csv: 01: a row without a scan" in check(sheet=SHEET.replace("sub-01", "01"))


@pytest.mark.parametrize(("sequence", "register"), [("FLAIR", False), ("FLAIR", True), ("CT", False)])
def test_a_pattern_that_finds_no_mask_is_pointed_out(check, sequence, register):
    sources = SOURCES.replace("labelsTr", "labels").replace("FLAIR", sequence)
    said = check(sources, preprocessing={"register": register})
    assert re.search(r"No region.*porto +1 .*no path pattern +1 +labelsTr", said, re.DOTALL)


def test_a_status_without_a_meaning_is_found(check):
    assert re.search("refused: .*experiment os: .*'vivant'", check(sheet=SHEET.replace("alive", "vivant")))


@pytest.mark.parametrize("preset", ["starter", "glioma", "cardiac", "lung-ct", "pet-ct", "table"])
def test_a_preset_says_that_its_sources_are_not_there(tmp_path, preset):
    radlake("init", tmp_path / "study.yaml", "--preset", preset)
    assert "refused: " in radlake("check", tmp_path / "study.yaml").out


def test_the_tutorials_two_edits_make_the_starter_fit_another_layout(tmp_path):
    site, image, outcomes = Site(tmp_path), noise(), {"OS months": 12, "Vital status": "dead", "Age": 61}
    site.write("oslo/images/P1_t2.nrrd", image)
    site.write("oslo/labels/P1_seg.nrrd", box(image))
    pd.DataFrame([{"Patient ID": "P1", **outcomes}]).to_excel(site.folder / "outcomes.xlsx", index=False)
    blocks = re.findall(r"```yaml\n(.*?)```", (DOCS / "tutorial.md").read_text("utf-8"), re.DOTALL)
    _, scans, clinical = map(yaml.safe_load, blocks)
    radlake("init", study := site.folder / "first.yaml", "--preset", "starter")
    edit(study, sources=scans["sources"][0] | {"path": "oslo"}, **clinical)
    said = radlake("check", study).out
    assert re.search(r"is valid, with 1 scans.*oslo +P1 +T2w", said, re.DOTALL)
    assert not re.search("No region|without a", said)


def test_an_unknown_column_stops_it_as_it_would_a_run(check):
    said = check(harmonization={"batch": "center"}, expect=2)
    assert "there is no column 'center'; did you mean 'centre'" in said
    assert "is valid" not in said
