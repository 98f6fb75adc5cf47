"""One subject is one person, one visit is one examination, and one centre has one spelling."""

import shutil
import unicodedata
import zipfile

import pydicom
import pytest

from radlake.keys import person_id
from tests.ingest.harness import Site, box, noise, same
from tests.synthetic_dicom import write_rtstruct, write_seg, write_series

IMAGE, OTHER = noise(), noise(1)
MASK = box(IMAGE)


def series(site, subject, name, volume=IMAGE, **tags):
    tags = {"SeriesDescription": name} | tags
    return write_series(site.folder / subject / name, volume, subject=subject, **tags)


def pair(site, subject, keyword, first, second, names=("t1", "t2")):
    series(site, subject, names[0], **{keyword: first}, MRAcquisitionType="2D")
    return series(site, subject, names[1], OTHER, **{keyword: second}, MRAcquisitionType="3D")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("identity"), regions={"liver": "Liver", "tumour": "*GTV*"})
    pair(site, "replaced", "StudyDate", "20200101", "20230101", ("t1", "t1 mprage"))
    pair(site, "operated", "StudyDate", "20200101", "20200104", ("t1", "t1 mprage"))
    pair(site, "completed", "StudyDate", "20200101", "20230101")
    series(site, "planned", "t1", StudyDate="20200101")
    series(site, "planned", "ct", OTHER, modality="CT", StudyDate="20200113")
    pair(site, "sex", "PatientSex", "F", "M")
    pair(site, "born", "PatientBirthDate", "19500317", "19500318")
    pair(site, "issuer", "IssuerOfPatientID", "Vexmoor", "Dunhollow")
    pair(site, "unstated", "PatientSex", "F", "O")
    pair(site, "anonymised", "PatientBirthDate", "19500317", "19000101")
    trial = {"PatientName": "07^Liver-Trial"}
    path = write_seg(site.folder / "07/seg", series(site, "07", "t1", **trial), {"Liver": MASK})
    dataset = pydicom.dcmread(path)
    dataset.update(trial), dataset.save_as(path)
    series(site, "post", "t1 post", PatientName="Post^Ge", Manufacturer="GE")
    for subject, name, spelled in (
        ("han", "王^伟", "王伟胸部"),
        ("whole", "Wang^Wei=李娜", "李娜"),
        ("short", "XU_QI", "xu_qi"),
        ("accent", "Mühlgrub^K", unicodedata.normalize("NFD", "Mühlgrub")),
    ):
        named = {"PatientName": name, "SpecificCharacterSet": "ISO_IR 192"}
        written = series(site, subject, f"t1 {spelled}", **named)
        write_rtstruct(site.folder / subject / f"{spelled}.dcm", written, {f"GTV {spelled}": MASK}, **named)
    nameless = series(site, "nameless", "t1").files[-1]
    dataset = pydicom.dcmread(nameless)
    del dataset.PatientID
    dataset.save_as(nameless)
    return site.run()


@pytest.fixture(scope="module")
def scans(site):
    return site.scans()


@pytest.mark.parametrize("subject", ["replaced", "operated", "completed"])
def test_a_later_examination_neither_replaces_nor_completes_a_visit(site, scans, subject):
    assert [name for name in scans if name.startswith(subject)] == [f"{subject}/T1w"]
    assert same(scans[f"{subject}/T1w"], IMAGE)
    assert site.says("refused", f"^{subject} .*StudyDate is .*examination of 2020-01-01.*visit_from")


def test_a_planning_ct_some_days_from_its_mr_needs_no_setting(site, scans):
    assert {"planned/T1w", "planned/CT"} <= set(scans)
    assert site.says("accepted", "^planned CT.*acquired 12 day")


def test_a_source_may_choose_the_examination_or_take_each(site):
    other = Site(site.root)
    assert same(other.run("other", prefer="latest").scans()["replaced/T1w"], OTHER)
    assert not other.says("refused", "StudyDate")
    assert {"completed/T1w", "completed/T2w"} <= set(other.run("other", visit_days=2000).scans())
    taken = other.run("other", visit_from="StudyDate").scans()
    assert {"replaced/20200101/T1w", "replaced/20230101/T1w"} <= set(taken)


@pytest.mark.parametrize(
    ("subject", "attribute"),
    [("sex", "PatientSex"), ("born", "PatientBirthDate"), ("issuer", "IssuerOfPatientID")],
)
def test_two_people_under_one_identifier_are_refused(site, scans, subject, attribute):
    assert not [name for name in scans if name.startswith(subject)]
    assert site.says("refused", f"^{subject} .*differ in {attribute}, so")


def test_an_unstated_sex_or_birth_date_contradicts_nothing(scans):
    assert {"unstated/T1w", "unstated/T2w", "anonymised/T1w", "anonymised/T2w"} <= set(scans)


def test_a_slice_without_its_identifier_does_not_leave_a_shorter_volume(site, scans):
    assert "nameless/T1w" not in scans
    assert site.says("refused", "nameless/t1/0007.dcm: it has no PatientID")


def test_a_word_of_a_name_hides_no_region_sequence_or_vendor(site, scans):
    assert same(site.masks()["07/T1w/liver"], MASK)
    assert "post/T1wce" in scans
    assert site.lake.rows("SELECT manufacturer FROM scans WHERE subject = 'post'") == [{"manufacturer": "GE"}]


def test_short_names_and_birth_dates_stay_out(site):
    assert {f"{subject}/T1w/tumour" for subject in ("han", "whole", "short", "accent")} <= set(site.masks())
    escaped = (r"\u738b", r"\u4f1f", r"\u674e")
    assert not site.mentions("王", "伟", "李", *escaped, "xu_", "_qi", "hlgrub", "19500317", "Vexmoor")


def test_a_region_that_is_declared_later_is_found_under_its_withheld_name(tmp_path):
    site, name = Site(tmp_path, regions={"cord": "Cord"}), {"PatientName": "Spleen-Trial"}
    write_rtstruct(
        site.folder / "rs", series(site, "07", "t1", **name), {"Spleen": MASK, "Cord": MASK}, **name
    )
    assert not site.run().mentions("spleen")
    site.settings["regions"] = {"organ": "Spl*"}
    assert list(site.run().masks()) == ["07/T1w/organ"]
    assert site.run().last.tasks_run == 0


def test_a_name_inside_an_archive_stays_out(tmp_path):
    site = Site(tmp_path)
    files = write_series(tmp_path / "loose", IMAGE, subject="x", modality="CT", PatientName="Zebulon").files
    with zipfile.ZipFile(site.folder / "export.zip", "w") as archive:
        for file in files:
            archive.write(file, f"S1/ZEBULON/{file.name}")
    assert list(site.run(images="{subject}/**").scans()) == ["S1/CT"]
    assert not site.mentions("Zebulon")


@pytest.mark.parametrize(
    ("keyword", "values"), [("PatientSex", "FM"), ("StudyDate", ("20230101", "20200101"))]
)
def test_what_was_accepted_and_has_left_is_not_displaced(tmp_path, keyword, values):
    site = Site(tmp_path)
    series(site, "P", "t1", **{keyword: values[0]})
    site.run(), shutil.rmtree(site.folder / "P")
    series(site, "P", "t1 again", OTHER, **{keyword: values[1]})
    assert same(site.run().scans()["P/T1w"], IMAGE)
    assert site.says("refused", keyword)


def test_removing_the_wrong_person_settles_the_matter(tmp_path):
    site = Site(tmp_path)
    series(site, "P", "t1", PatientSex="F")
    site.run(), series(site, "P", "t2", OTHER, PatientSex="M")
    assert not site.run().scans()
    shutil.rmtree(site.folder / "P/t1")
    assert list(site.run().scans()) == ["P/T2w"]


def test_a_path_may_join_two_hospitals_identifiers_and_name_the_visit(tmp_path):
    site = Site(tmp_path)
    for number, name in enumerate(("t1", "t2")):
        tags = {"IssuerOfPatientID": name, "PatientSex": "F", "StudyDate": f"202{number}0101"}
        write_series(site.folder / "S1/v1" / name, IMAGE, subject=name, SeriesDescription=name, **tags)
    assert sorted(site.run(images="{subject}/{visit}/*/*.dcm").scans()) == ["S1/v1/T1w", "S1/v1/T2w"]


def test_a_centre_has_one_spelling_and_a_forgotten_person_returns_under_none(tmp_path):
    site, decomposed = Site(tmp_path), unicodedata.normalize("NFD", "ZÜRICH")
    site.write("n/Zürich/1.nii", IMAGE), site.write("m/2.nii", IMAGE), site.write("o/3.nii", IMAGE)
    site.write("n/zürich/4.nii", IMAGE), site.write("n/zürich/gone.nii", IMAGE)
    (site.folder / "m/m.csv").write_text(f"centre,subject,sequence,image\n{decomposed},2,T1w,2.nii\n")
    site.settings["sources"] = [
        {"path": "in/n", "images": "{centre}/{subject}.nii", "sequence": "T1w"},
        {"manifest": "in/m/m.csv", "constants": {"scanner": "MR2", "arm": "A"}},
        {"path": "in/o", "centre": "Zürich", "images": "{subject}.nii", "sequence": "T1w"},
    ]
    site.context().append("forgotten", [{"tombstone": person_id("zürich", "gone")}])
    rows = site.run().lake.rows("SELECT centre, subject, scanner, attributes FROM scans ORDER BY subject")
    assert [(row["centre"], row["subject"]) for row in rows] == [("Zürich", name) for name in "1234"]
    assert (rows[1]["scanner"], rows[1]["attributes"]) == ("MR2", '{"arm": "A"}')
