"""DICOM to lake against a SimpleITK loop, and ten times the scans.

The stage's tasks run in this process instead of on Spark's executors, so that CPU time covers all the
work of one core (listing, headers, planning, voxels and Delta commits) and leaves start-up aside.
"""

import shutil
import tempfile
import tracemalloc
from itertools import count
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from radlake.imaging.volume import Volume
from radlake.stages import images
from tests.benchmarks.timing import Row, best_of, print_table
from tests.ingest.harness import Site, same
from tests.synthetic_dicom import make_uid, write_series

# Scanners write about a hundred tags, most of which a reader has to step over.
TAGS = {
    **dict.fromkeys(("StudyDate", "SeriesDate", "AcquisitionDate", "ContentDate"), "20200101"),
    **dict.fromkeys(("StudyTime", "SeriesTime", "AcquisitionTime", "ContentTime"), "120000"),
    **dict.fromkeys(("Manufacturer", "InstitutionName", "StationName", "SoftwareVersions"), "synthetic"),
    **{"SeriesDescription": "t1_se", "EchoTime": 10, "RepetitionTime": 500, "ScanningSequence": "SE"},
}


def clone(template, folder, subjects):
    """Copy a series for each subject by replacing its identifiers, which is quicker than writing DICOM."""
    files = [file.read_bytes() for file in template.files]
    for number in range(subjects):
        subject = f"S{number:05}"
        uid = template.uid[:-5] + f"{number:05}"
        (folder / subject).mkdir(parents=True)
        for index, data in enumerate(files):
            own = data.replace(template.subject.encode(), subject.encode(), 1)
            (folder / subject / f"{index}.dcm").write_bytes(
                own.replace(template.uid.encode(), uid.encode(), 1)
            )


def template(root, shape):
    rng = np.random.default_rng(0)
    array = 500 + 2000 * ndimage.uniform_filter(rng.normal(size=shape), 9) + rng.normal(0, 10, shape)
    return write_series(root, Volume(array), subject="SXXXXX", series=make_uid("bench"), **TAGS)


def itk_loop(folder, out, suffix):
    for subject in sorted(folder.iterdir()):
        files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(subject))
        sitk.WriteImage(sitk.ReadImage(files), out / f"{subject.name}{suffix}")


def ingest_seconds(site, lakes, repeats=2):
    return best_of(lambda: site.run(f"lake{next(lakes)}"), repeats=repeats)


def against_itk(root, lakes):
    for shape, subjects in (((100, 256, 256), 10), ((100, 512, 512), 4)):
        site = Site(root / f"itk{shape[1]}")
        clone(template(site.root / "template", shape), site.folder, subjects)
        ours = ingest_seconds(site, lakes)
        for suffix, target in ((".nii.gz", 1), (".nii", None)):
            peer = best_of(
                lambda site=site, suffix=suffix: itk_loop(site.folder, site.root, suffix), repeats=1
            )
            assert same(
                site.scans()["S00001/T1w"], Volume.from_sitk(sitk.ReadImage(site.root / f"S00001{suffix}"))
            )
            work = f"{subjects} series of {shape[2]} × {shape[1]} × {shape[0]}, DICOM to lake"
            yield Row(work, f"SimpleITK to {suffix}", peer, ours, target)
        shutil.rmtree(site.root)


def worker_peak_mib(site):
    """The most that Python and NumPy hold during any one task of a first run."""
    context, peaks = site.context("traced"), []
    run = context.workers.run

    def traced(batch, *others):
        receipts = []
        for row in range(len(batch)):
            tracemalloc.start()
            receipts += run(batch.slice(row, 1), *others)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        return receipts

    context.workers.run = traced
    images.run(context)
    return max(peaks) / 2**20


def tenfold(root, lakes):
    series, seconds, peaks = template(root / "template", (25, 256, 256)), [], []
    for subjects in (4, 40):
        site = Site(root / f"scale{subjects}")
        clone(series, site.folder, subjects)
        seconds.append(ingest_seconds(site, lakes, repeats=1))
        peaks.append(worker_peak_mib(site))
    print(
        f"\nTen times the scans took {seconds[1] / seconds[0]:.1f} times the CPU time (target: at most 11)."
    )
    print(f"The largest task held {peaks[0]:.1f} MiB with 4 scans and {peaks[1]:.1f} MiB with 40.")


def main():
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        root, lakes = Path(folder), count()
        print_table("Image ingestion, synthetic DICOM", against_itk(root, lakes))
        tenfold(root, lakes)


if __name__ == "__main__":
    main()
