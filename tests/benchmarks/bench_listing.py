"""Image ingestion on a large lake: a night with nothing new, and a night with ten new scans.

    python -m tests.benchmarks.bench_listing [DICOM_FILES [NIFTI_SCANS]] [--pattern]

Reading a million files would take long, so the lakes are seeded. Every subject's folder holds hard links to
the files of one synthetic subject. That subject is ingested; their rows are copied for the others, under the
keys that the listing gives; and ingestion's own query then marks everyone as decided. Each night runs in a
fresh process, whose CPU time and peak memory are reported. Hard links share their inodes, so a real disk
lists slower.
"""

import argparse
import os
import resource
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from radlake.ingest.changes import Changes
from radlake.ingest.listing import list_files
from radlake.ingest.survey import Survey
from radlake.lake import schemas
from radlake.stages import images
from tests.benchmarks.bench_ingest import TAGS
from tests.ingest.harness import Site, box, noise
from tests.synthetic_dicom import write_series

SLICES = 100
NIFTI = {"images": "{subject}/{sequence}.nii", "masks": "{subject}/seg.nii"}
HASHES = ("key", "scan_id", "image_key", "image_digest", "mask_key", "volume_key")
LISTED = """(
  SELECT * REPLACE (digest(json_array('person', 'a', split_part(name, '/', 1))) AS person_id),
    split_part(name, '/', 2) AS base, starts_with(name, 'S00000/') AS is_first
  FROM listed
)"""


def site_of(root, source):
    site = Site(root)
    site.source |= source
    return site


def seed(root, source, subjects):
    context = site_of(root, source).run().last
    lake, first = context.lake, root / "in/S00000"
    names = [file.name for file in first.iterdir()]
    for number in range(1, subjects):
        (folder := root / f"in/S{number:05}").mkdir()
        for name in names:
            os.link(f"{first}/{name}", f"{folder}/{name}")
    survey = Survey(context.study, lake.arrow, (), set())
    others = survey.query(f"SELECT DISTINCT person_id, name[:6] AS subject FROM {LISTED} WHERE NOT is_first")
    for table in ("volumes", "readings", "scans", "regions", "deliveries"):
        columns = schemas.tables()[table].schema.names
        changed = [f"md5(o.person_id || {name}) AS {name}" for name in HASHES if name in columns]
        changed += [f"o.{name} AS {name}" for name in ("person_id", "subject") if name in columns]
        query = f"SELECT t.* REPLACE ({', '.join(changed)}) FROM others o, {table} t"
        context.append(table, lake.arrow(query, others=others))
    context.publish("volume_addresses", lake.address_rows())
    described = f"(SELECT base, f.* FROM files f JOIN {LISTED} l USING (key))"
    template = survey.query(f"FROM {described}")
    rest = survey.query(f"FROM {LISTED} WHERE NOT is_first")
    for start in range(0, len(rest), 100_000):
        tables = {"some": rest.slice(start, 100_000), "template": template}
        files = """SELECT t.* EXCLUDE (base) REPLACE (l.key AS key, l.person_id AS person_id)
            FROM "some" l JOIN template t USING (base)"""
        accepted = """SELECT person_id, source, key, -1 AS member, coalesce(anchor, '') AS anchor,
            coalesce(assignment, '') AS assignment, if(name LIKE '%.dcm', '', name) AS path FROM "some" """
        context.append("files", lake.arrow(files, **tables))
        context.append("accepted_files", lake.arrow(accepted, **tables))
    survey.join()
    context.append("decided", Changes(survey, lake.addresses).decided(others))


def night(root, source):
    context = site_of(root, source).context()
    before, start = set((root / "lake").rglob("*")), time.process_time()
    images.run(context)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    written = sum(file.stat().st_size for file in set((root / "lake").rglob("*")) - before)
    start = time.process_time()
    count = sum(1 for _ in list_files(str(root / "in"), "", []))
    walking = time.process_time() - start
    return (
        f"{count:,} files, {seconds:.1f} s of CPU (walking the folders alone: {walking:.1f}), "
        f"{peak:.2f} GB, {context.tasks_run} tasks, {written / 1000:.0f} KB written"
    )


def apart(function, *arguments):
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        return pool.submit(function, *arguments).result()


def dicom_night(root, files, source):
    write_series(root / "in/S00000", noise(shape=(SLICES, 4, 4)), subject="S00000", **TAGS)
    apart(seed, root, source, files // SLICES)
    print("DICOM, nothing new:", apart(night, root, source), flush=True)
    shutil.rmtree(root)


def nifti_nights(root, scans):
    site = Site(root)
    site.write("S00000/T1w.nii", noise()), site.write("S00000/seg.nii", box(noise()))
    apart(seed, root, NIFTI, scans)
    print("NIfTI, nothing new:", apart(night, root, NIFTI), flush=True)
    for number in range(1, 10):
        site.write(f"N{number}/T1w.nii", noise(number)), site.write(f"N{number}/seg.nii", box(noise()))
    site.write("S00000/T2w.nii", noise(10))
    print("NIfTI, ten new scans, one of a known subject:", apart(night, root, NIFTI), flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("dicom_files", nargs="?", type=int, default=100_000)
    parser.add_argument("nifti_scans", nargs="?", type=int, default=2_000)
    parser.add_argument("--pattern", action="store_true", help="take the DICOM subjects from their paths")
    options = parser.parse_args()
    print("\n### Nights of image ingestion on seeded lakes\n")
    with tempfile.TemporaryDirectory() as folder:
        if options.dicom_files:
            source = {"images": "{subject}/*.dcm"} if options.pattern else {}
            dicom_night(Path(folder, "dicom"), options.dicom_files, source)
        if options.nifti_scans:
            nifti_nights(Path(folder, "nifti"), options.nifti_scans)


if __name__ == "__main__":
    main()
