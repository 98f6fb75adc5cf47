"""Only the people who changed are decided again: after a delivery, a lost row or a new release."""

import os
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from radlake.errors import WorkerLost
from radlake.ingest import assembly
from radlake.keys import person_id
from radlake.lake.migration import migrate
from tests.in_process import Here
from tests.ingest.harness import Site, box, noise, same
from tests.lake.format_1 import cohort
from tests.synthetic_dicom import write_rtstruct, write_series

IMAGE = noise()
PATTERNS = {"images": "{subject}/{sequence}.nii", "masks": "{subject}/seg.nii"}


def deliver(site, *subjects):
    for subject in subjects:
        site.write(f"{subject}/T1w.nii", noise(ord(subject))), site.write(f"{subject}/seg.nii", box(IMAGE))


def test_a_delivery_costs_one_task_and_rewrites_no_file(tmp_path):
    site = Site(tmp_path)
    deliver(site, *"ABCD")
    tables = site.run(**PATTERNS).lake.stored_tables()
    before = {(table, file) for table in tables for file in site.lake.files(table)}
    deliver(site, "E"), (site.folder / "A/notes.txt").write_text("x")
    assert site.run().last.tasks_run == 2  # One reads the headers, and one decides.
    assert before < {(table, file) for table in tables for file in site.lake.files(table)}
    (site.folder / "B/notes.txt").write_text("x")
    assert site.run().last.tasks_run == 0
    assert site.says("ignored", "B/notes.txt")


def test_lost_rows_are_ingested_again(tmp_path):
    site, lost = Site(tmp_path), person_id("a", "B")
    deliver(site, *"AB")
    site.run(**PATTERNS)
    for table in ("volumes", "readings", "files", "accepted_files", "scans", "regions", "deliveries"):
        rows = site.rows(table)
        site.last.publish(table, [row for row in rows if row["person_id"] != lost])
        assert site.run().last.tasks_run == 1
        assert site.rows(table) == rows


def test_a_file_that_could_not_be_opened_is_tried_again(tmp_path, monkeypatch):
    site = Site(tmp_path)
    deliver(site, "A")
    with monkeypatch.context() as patch:
        patch.setattr(assembly, "read_image_file", lambda *_, **__: open(tmp_path))  # noqa: PTH123, SIM115
        assert site.run(**PATTERNS).says("waiting", "T1w.nii: .*could not be opened")
    assert list(site.run().masks()) == ["A/T1w"]


def test_a_person_who_kills_a_worker_keeps_their_earlier_scans(tmp_path, monkeypatch):
    site, run = Site(tmp_path), Here.run
    deliver(site, "A")
    site.run(**PATTERNS)
    deliver(site, "B"), site.write("A/T2w.nii", IMAGE)

    def dying(self, batch, *others):
        if person_id("a", "A") in batch.to_pydict().get("person_id", ()):
            raise WorkerLost
        return run(self, batch, *others)

    monkeypatch.setattr(Here, "run", dying)
    assert sorted(site.run().masks()) == ["A/T1w", "B/T1w"]
    assert site.says("refused", "A/T2w.nii: .*worker")
    assert site.run().last.tasks_run == 0


def test_a_file_name_that_is_not_utf8_is_read(tmp_path):
    site = Site(tmp_path)
    write_series(site.folder / "t1", IMAGE, subject="P", SeriesDescription="t1")
    (site.folder / "t1").rename(site.folder / os.fsdecode(b"t\xe9te"))
    assert same(site.run().scans()["P/T1w"], IMAGE)


def test_the_lake_of_the_last_release_keeps_every_scan_without_its_files(tmp_path):
    with tarfile.open(Path(cohort.__file__).with_name("lake.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    site = Site(tmp_path, **{key: cohort.STUDY[key] for key in ("name", "sources", "regions")})
    site.lake = site.context().lake
    before, cells = site.views(), site.cells()
    migrate(site.lake)
    assert len(before["scans"]) == 43
    assert (site.run().views(), site.cells()) == (before, cells)
    assert "differently" not in site.last.console.file.getvalue()
    assert site.run().last.tasks_run == 0
    site.settings["regions"] = {"tumour": [2, "GTV"]}  # Only the first run may take over an earlier volume.
    assert len(site.run().rows("regions")) == 2


def age(site):
    """Make the lake look as an earlier version of the readers would have left it."""
    site.last.publish("decided", [])
    site.last.publish("files", [row | {"version": 1} for row in site.rows("files")])
    site.last.publish(
        "readings", [row | {"version": 1, "key": row["key"][::-1]} for row in site.rows("readings")]
    )


def test_new_readers_read_again_what_is_there_and_name_what_changes(tmp_path, monkeypatch):
    site, assemble = Site(tmp_path), assembly.SeriesImage.assemble
    written = {}
    for subject in ("here", "gone"):
        written[subject] = write_series(site.folder / subject, IMAGE, subject=subject, modality="CT")
        write_rtstruct(site.folder / subject / "rs", written[subject], {"GTV": box(IMAGE)})

    def doubled(*arguments):
        return replace(assemble(*arguments), volume=IMAGE.with_array(2 * IMAGE.array))

    with monkeypatch.context() as patch:
        patch.setattr(assembly.SeriesImage, "assemble", doubled)
        age(site.run())
    for file in (site.folder / "gone").iterdir():
        file.unlink()
    scans = site.run().scans()
    assert same(scans["here/CT"], IMAGE)
    assert np.array_equal(scans["gone/CT"].array, 2 * IMAGE.array)
    assert sorted(site.masks()) == ["gone/CT", "here/CT"]
    said = [line for line in site.last.console.file.getvalue().splitlines() if "differently" in line]
    assert said == ["This release reads a scan differently: a/here/CT: image has changed"]
