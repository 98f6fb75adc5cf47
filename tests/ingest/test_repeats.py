"""Deliveries over several nights: corrections, vanishing files, interruptions and withdrawals."""

import os
import shutil
import signal
import time
import zipfile

import pydicom
import pytest

from radlake.keys import person_id
from radlake.lake import schemas
from radlake.readers import dicom_pixels
from radlake.stages import images
from tests.ingest.harness import Site, box, noise, same
from tests.synthetic_dicom import write_rtstruct, write_series

IMAGE, OTHER = noise(), noise(1)
MASK, CORRECTED = box(IMAGE), box(IMAGE, x=(2, 9))
PATTERNS = {"images": "{subject}/{sequence}.nii", "masks": "{subject}/seg.nii"}


def deliver(site, subject="P1", volume=IMAGE, folder="t1", **tags):
    tags = {"SeriesDescription": "t1"} | tags
    series = write_series(site.folder / subject / folder, volume, subject=subject, **tags)
    write_rtstruct(site.folder / subject / "rs.dcm", series, {"GTV": MASK})
    return series


def test_a_quiet_night_does_nothing_and_renaming_adds_nothing(tmp_path):
    site = Site(tmp_path)
    deliver(site)
    before, volumes = site.run().views(), site.rows("volumes")
    versions = site.lake.versions(schemas.tables())
    assert site.run().last.tasks_run == 0
    assert site.lake.versions(schemas.tables()) == versions
    (site.folder / "P1").rename(site.folder / "again")
    assert (site.run().views(), site.rows("volumes")) == (before, volumes)


def test_absence_is_never_deletion(tmp_path):
    site = Site(tmp_path)
    series = deliver(site)
    before = site.run().views()
    for file in series.files[3:]:
        file.unlink()
    assert site.run().views() == before
    shutil.rmtree(site.folder)
    assert site.run().views() == before
    assert site.says("refused", "the folder is not there")
    write_rtstruct(site.folder / "new.dcm", series, {"GTV": CORRECTED})
    assert same(site.run().masks()["P1/T1w"], CORRECTED)
    assert (site.rows("scans"), site.cells()) == (before["scans"], 3)
    shutil.rmtree(site.folder)
    assert same(site.run(sequence="T2w").masks()["P1/T2w"], CORRECTED)


def test_a_corrected_series_replaces_its_slices_for_good_but_a_later_examination_does_not(tmp_path):
    site = Site(tmp_path)
    deliver(site, StudyDate="20200101")
    site.run()
    shutil.rmtree(site.folder / "P1/t1")
    series = deliver(site, volume=OTHER, StudyDate="20200101")
    assert same(site.run().scans()["P1/T1w"], OTHER)
    shutil.rmtree(series.files[0].parent)
    write_series(site.folder / "later", noise(2), subject="P1", SeriesDescription="t1", StudyDate="20210101")
    assert same(site.run().scans()["P1/T1w"], OTHER)
    assert site.says("refused", "in later: .*StudyDate is 2021-01-01.*visit_from")
    assert sorted(site.run(visit_from="StudyDate").scans()) == ["P1/20200101/T1w", "P1/20210101/T1w"]


def test_corrected_files_recompute_only_what_depends_on_them(tmp_path):
    site = Site(tmp_path)
    site.write("P/T1w.nii", IMAGE), site.write("P/seg.nii", MASK)
    scans = site.run(**PATTERNS).rows("scans")
    site.write("P/seg.nii", CORRECTED)
    assert same(site.run().masks()["P/T1w"], CORRECTED)
    assert (site.rows("scans"), site.cells()) == (scans, 3)
    site.write("P/seg.nii", box(IMAGE, value=0)), site.write("P/T1w.nii", OTHER)
    assert same(site.run().masks()["P/T1w"], CORRECTED)
    assert site.says("refused", "P/seg.nii.*empty")
    assert site.says("accepted", "P/seg.nii.*an earlier delivery")
    assert (site.rows("scans")[0]["scan_id"], site.cells()) == (scans[0]["scan_id"], 4)


def test_a_manifest_may_be_replaced_or_relabelled(tmp_path):
    site = Site(tmp_path)
    site.source = {"centre": "a", "manifest": "in/m.csv"}
    site.write("a.nii", IMAGE), site.write("b.nii", OTHER)
    for row, expected in (("P,T1w,a", ["P/T1w"]), ("P,T2w,a", ["P/T2w"]), ("Q,T1w,b", ["P/T2w", "Q/T1w"])):
        (site.folder / "m.csv").write_text(f"subject,sequence,image\n{row}.nii\n")
        assert sorted(site.run().scans()) == expected


def test_the_repairs_of_a_manifest_are_recorded(tmp_path):
    site = Site(tmp_path)
    site.source = {"centre": "a", "manifest": "in/m.csv"}
    site.write("a.nii", IMAGE)
    (site.folder / "m.csv").write_bytes("subject,sequence,image\nPè,T1w,a.nii\nTotal,1,1\n".encode("cp1252"))
    assert list(site.run().scans()) == ["Pè/T1w"]
    assert site.says("accepted", "^in/m.csv: .*read as Windows-1252.*row 3 is a summary")


def test_arrival_order_leaves_no_trace(tmp_path):
    site = Site(tmp_path)
    series = deliver(site)
    later = {file: file.read_bytes() for file in series.files}
    shutil.rmtree(site.folder / "P1/t1")
    assert site.run().says("waiting", "rs.dcm: the series that it was drawn on has not arrived")
    (site.folder / "P1/t1").mkdir()
    for files in (series.files[:6], series.files[6:]):
        assert not site.rows("scans")
        for file in files:
            file.write_bytes(later[file])
        site.run()
    stepwise = site.views(), site.rows("deliveries")
    assert same(site.masks()["P1/T1w"], MASK)
    assert (site.run("clean").views(), site.rows("deliveries")) == stepwise


@pytest.mark.parametrize("first", [slice(4), slice(2, 6)])
def test_the_whole_series_replaces_a_part_that_looked_whole(tmp_path, first):
    site = Site(tmp_path)
    files = write_series(site.folder / "t1", IMAGE, subject="P1", SeriesDescription="t1").files
    later = {file: file.read_bytes() for file in files if file not in files[first]}
    for file in later:
        file.unlink()
    assert len(site.run().scans()["P1/T1w"].array) == 4
    for file, data in later.items():
        file.write_bytes(data)
    assert same(site.run().scans()["P1/T1w"], IMAGE)
    assert [row["status"] for row in site.rows("deliveries")] == ["accepted"]


def test_a_series_that_grows_during_the_run_waits(tmp_path):
    site = Site(tmp_path)
    files = write_series(site.folder / "t1", IMAGE, subject="P1", SeriesDescription="t1").files
    later = [file.rename(tmp_path / file.name) for file in files[4:]]
    context = site.context()

    def copy_one_more():
        time.sleep(0.05)  # File times tick every few milliseconds.
        return later and (file := later.pop()).rename(site.folder / "t1" / file.name)

    context.before_commit = copy_one_more
    images.run(context)
    site.lake = context.lake
    assert not site.rows("scans")
    assert site.says("waiting", "^P1 .*still being copied")


def test_a_series_settles_even_if_its_files_keep_their_old_times(tmp_path):
    site = Site(tmp_path)
    for file in write_series(site.folder / "t1", IMAGE, subject="P1", SeriesDescription="t1").files:
        os.utime(file, (0, 0))
    assert site.run(settle_minutes=30).says("waiting", "still being copied")
    os.utime(site.folder / "t1", (0, 0))
    assert list(site.run().scans()) == ["P1/T1w"]


@pytest.mark.parametrize("name", ["t1/next.dcm.part", "again.dcm"])
def test_an_accepted_series_stays_while_more_is_copied(tmp_path, name):
    site = Site(tmp_path)
    series = deliver(site)
    before = site.run().views()
    (site.folder / "P1" / name).write_bytes(series.files[0].read_bytes()[:-50])
    assert site.run().views() == before


def test_young_files_settle(tmp_path):
    site = Site(tmp_path)
    path = site.write("P/T1w.nii", IMAGE)
    assert site.run(**PATTERNS, settle_minutes=30).says("waiting", "still being copied")
    os.utime(path, (0, 0))
    assert list(site.run().scans()) == ["P/T1w"]


@pytest.mark.parametrize("commits", [1, 4, 6])
def test_a_run_that_was_stopped_converges(tmp_path, commits):
    site = Site(tmp_path)
    deliver(site)
    context = site.context()
    context.before_commit = iter([None] * commits).__next__
    with pytest.raises(StopIteration):
        images.run(context)
    tables = ("files", "volumes", "readings", "accepted_files", "scans", "regions", "deliveries", "decided")
    resumed = [site.run().rows(tables[0]), *map(site.rows, tables[1:])]
    assert [site.run("clean").rows(tables[0]), *map(site.rows, tables[1:])] == resumed


def test_a_decoder_crash_refuses_only_that_series(tmp_path, monkeypatch):
    site = Site(tmp_path)
    deliver(site)
    for file in deliver(site, "P2").files:
        dataset = pydicom.dcmread(file)
        dataset.compress(pydicom.uid.JPEGLSLossless)
        dataset.save_as(file)
    decode = dicom_pixels.pixel_array

    def crash_if_compressed(dataset, **options):
        if dataset.file_meta.TransferSyntaxUID.is_compressed:
            os.kill(os.getpid(), signal.SIGSEGV)
        return decode(dataset, **options)

    monkeypatch.setattr(dicom_pixels, "pixel_array", crash_if_compressed)
    assert list(site.run().scans()) == ["P1/T1w"]
    assert site.says("refused", "^P2 .*crashed its decoder")


def test_names_and_birth_dates_stay_out(tmp_path):
    site = Site(tmp_path)
    planted = {"PatientName": "Quixotebury^Zebulon", "PatientBirthDate": "19310729"}
    more = {
        "SeriesDescription": "t1 ZEBULON 29.07.1931",
        "OperatorsName": "Vexmoor",
        "PatientAddress": "Vexmoor",
    }
    series = write_series(site.folder / "QUIXOTEBURY_Z_19310729/t1", IMAGE, subject="P1", **planted, **more)
    write_rtstruct(site.folder / "rs_zebulon.dcm", series, {"GTV Quixotebury": MASK}, **planted)
    (site.folder / "QUIXOTEBURY_Z_19310729/letter to Zebulon.pdf").write_text("x")
    (site.folder / "QUIXOTEBURY_Z_19310729/cut.dcm").write_bytes(series.files[0].read_bytes()[:300])
    assert list(site.run().masks()) == ["P1/T1w"]
    assert not site.mentions("Quixotebury", "Zebulon", "Vexmoor", "19310729", "07.1931")


@pytest.mark.parametrize("source", [{}, PATTERNS])
def test_nothing_of_a_forgotten_person_remains_or_returns(tmp_path, source):
    site = Site(tmp_path)
    for subject in ("GONE-17", "P2"):
        deliver(site, subject), site.write(f"{subject}/T1w.nii", IMAGE)
    (site.folder / "GONE-17/broken.dcm").write_text("x")
    (site.folder / "consent GONE-17.pdf").write_text("x")
    (site.folder / "P2/compare with GONE-17.txt").write_text("x")
    with zipfile.ZipFile(site.folder / "GONE-17.zip", "w") as archive:
        archive.write(site.folder / "GONE-17/rs.dcm", "rs.dcm")
        archive.writestr("GONE-17.txt", "x")
    person = person_id("a", "GONE-17")
    assert site.run(**source).mentions("GONE-17")
    for table in site.lake.versions(schemas.tables()):
        site.last.publish(table, [row for row in site.rows(table) if row["person_id"] != person])
    assert not site.mentions("GONE-17", person, history=False)
    site.last.append("forgotten", [{"tombstone": person}])
    assert list(site.run().scans()) == ["P2/T1w"]
    assert not site.mentions("GONE-17", history=False)
    assert site.run().last.tasks_run == 0
    assert not site.lake.rows("SELECT * FROM files WHERE person_id = ?", [person])


def test_spark_gives_the_same_rows(tmp_path, run_study):
    site = Site(tmp_path)
    deliver(site), site.write("nifti/Q/T1w.nrrd", IMAGE)
    more = {"centre": "b", "path": "in/nifti", "images": "{subject}/{sequence}.nrrd"}
    site.settings["sources"] = [site.source, more]
    expected = site.run().views(), site.rows("deliveries")
    site.lake = run_study(site.context("spark").study, "images").lake
    assert (site.views(), site.rows("deliveries")) == expected
    assert same(site.masks()["P1/T1w"], MASK)
    assert "spark" not in vars(run_study(site.context("spark").study, "images"))
