"""Perturbations of sarcomas' T1-weighted MR, beside MIRP's.

    python -m tests.benchmarks.bench_robustness [--patients N] [--no-peer]

Times 20 perturbations of one scan. With --patients it instead compares the ICCs of that many patients, the
smallest images first, which takes MIRP about ten seconds each.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk
from scipy.stats import spearmanr

from radlake.extract import summaries, tasks
from radlake.extract.methods import Learned, Measuring, Normalizing, slot_of
from radlake.extract.perturbed import Perturbing
from radlake.extract.scans import PreparedScan
from radlake.features.options import Extraction
from radlake.imaging.perturbation_options import Strength
from radlake.imaging.volume import Volume
from radlake.keys import digest
from radlake.normalize import Scan, learn_standard
from radlake.normalize.fitting import as_normalization
from radlake.robustness.icc import one_way
from tests.benchmarks.timing import Row, best_of, print_table
from tests.conftest import SHARED
from tests.features.peers import run_peer
from tests.features.test_mirp import tag

FOLDER = SHARED / "data/ibsi-sts"
TIMED = "STS_018"
"""Its region is of the median size."""
IBSI = {"spacing_mm": [2, 2, 2], "interpolation": "spline", "bin_count": 32}
SHARED_FAMILIES = {"stat": "statistics", "ih": "intensity_histogram", "ivh": "intensity_volume_histogram"}
SHARED_FAMILIES |= {
    "cm": "glcm",
    "rlm": "glrlm",
    "szm": "glszm",
    "dzm": "gldzm",
    "ngt": "ngtdm",
    "ngl": "ngldm",
}
"""Without morphology: MIRP spends nine tenths of its time there, which says nothing about perturbations."""
OURS = {"params": {"standard": "ibsi", **IBSI, "features": {name: [] for name in SHARED_FAMILIES}}}
RESAMPLED = {"setting": {"resampledPixelSpacing": [2, 2, 2]}}
FILTERED = RESAMPLED | {"imageType": {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [2, 3, 4]}}}
AS_MIRP = {"gain": 0, "contrast": 0, "bias": 0}
"""MIRP changes no gain, contrast or bias field."""
GROWTH_MM = [-2.0, 0.0, 0.0, 0.0, 2.0]
"""MIRP grows a region by whole voxels. These spread about as radlake's uniform draw within 2 mm does."""
BOTH = {"perturbation_noise_repetitions": 1, "perturbation_randomise_roi_repetitions": 1}
BOTH |= {"base_feature_families": list(SHARED_FAMILIES.values())}
TWENTY = BOTH | {
    "perturbation_rotation_angles": [-10.0, -5.0, 0.0, 5.0, 10.0],
    "perturbation_translation_fraction": [0.5],
    "perturbation_roi_adapt_size": [-2.0, 2.0],
    "perturbation_randomise_roi_repetitions": 2,
}
"""MIRP's cheapest way to 20: it shares each interpolated image between four contours."""


def load(subject, folder):
    """Return the image and mask, and the files that MIRP reads them from."""
    series = str(FOLDER / f"dicom/{subject}/MR_T1/image")
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(series))
    mask = sitk.ReadImage(FOLDER / f"nifti/{subject}/MR_T1_mask.nii.gz", sitk.sitkUInt8)
    mask, files = sitk.Resample(mask, image, interpolator=sitk.sitkNearestNeighbor), []
    for name, volume in (("image", image), ("mask", mask)):
        files.append(folder / f"{subject}-{name}.nii")
        sitk.WriteImage(volume, files[-1])
    return {"image": Volume.from_sitk(image), "mask": Volume.from_sitk(mask)}, files


class Work:
    """What the workers do with one scan."""

    def __init__(self, subject, volumes, extraction, methods=("none",)):
        entries, self.read = list(map(as_normalization, methods)), volumes.__getitem__
        self.scan = PreparedScan(digest(subject), "T1w", "none", "MR", {"image": "image"}, {"gtv": "mask"})
        standards = {
            slot_of(each, "T1w", None): Learned("own", learn_standard([Scan(volumes["image"])], each))
            for each in entries
            if each.is_matching
        }
        self.what = Measuring.of(Extraction(**extraction), entries)
        self.methods = {("T1w", "MR"): (Normalizing(entries, standards=standards), self.what)}
        self.task = summaries.RegionTask("", self.scan.scan_id, "gtv", [self.scan], {n: n for n in methods})

    def unperturbed(self):
        return list(tasks.extract(tasks.Visit("", "", [self.scan], [], []), self.read, self.methods))

    def perturbed(self, count=20, **strength):
        perturbing = Perturbing(count, Strength(**strength), 0, {})
        rows = list(summaries.perturb(self.task, self.read, methods=self.methods, perturbing=perturbing))
        assert rows[-1].n_perturbations == count
        return rows


def timings(folder, *, with_peer):
    volumes, files = load(TIMED, folder)
    work = Work(TIMED, volumes, OURS)
    peer = with_peer and run_peer("mirp", [[*files, IBSI | {"mirp": TWENTY, "n_rows": 20}]])
    seconds = best_of(partial(work.perturbed, **AS_MIRP), repeats=2)
    yield Row(
        "20 perturbations, intensity and texture at 2 mm", "MIRP", peer[0][0] if peer else None, seconds, 100
    )
    four = ("none", "zscore", "rescale", "nyul")
    for label, own in {
        "intensity and texture at 2 mm": work,
        "107 features at 2 mm": Work(TIMED, volumes, {"params": RESAMPLED, "bin_counts": 32}),
        "107 features, not resampled": Work(TIMED, volumes, {"bin_counts": 32}),
        "4 normalizations × 2 bin counts, filtered": Work(
            TIMED, volumes, {"params": FILTERED, "bin_counts": [32, 64]}, four
        ),
    }.items():
        allowed = 25 * best_of(own.unperturbed, repeats=5)
        yield Row(
            f"20 perturbations, {label}", "25 × unperturbed", allowed, best_of(own.perturbed, repeats=2), 1
        )


def agreement(folder, n_patients):
    """Print how alike the two rank the features, each with random numbers of its own."""
    index, rng = pd.read_csv(FOLDER / "index.csv", index_col="id"), np.random.default_rng(0)
    ours, jobs, count = [], [], len(GROWTH_MM)
    for subject in index[["nx", "ny", "nz"]].prod(axis=1).nsmallest(n_patients).index:
        volumes, files = load(subject, folder)
        work = Work(subject, volumes, OURS)
        ours.append([row.vector for row in work.perturbed(**AS_MIRP)[:2]])
        for growth in GROWTH_MM:
            drawn = {"rotation_angles": rng.uniform(-10, 10), "translation_fraction": rng.random()}
            own = {
                f"perturbation_{name}": value for name, value in (drawn | {"roi_adapt_size": growth}).items()
            }
            jobs.append([*files, IBSI | {"mirp": BOTH | own}])
    if (found := run_peer("mirp", jobs)) is None:
        print("MIRP is not installed.")
        return
    names, centres = work.what.params.feature_names(), np.zeros(n_patients)
    theirs = pd.DataFrame([values for _, values in found]).rename(columns=tag).reindex(columns=names)
    values = theirs.to_numpy(float).reshape(n_patients, count, -1)
    peer = one_way(values.mean(axis=1), values.std(axis=1, ddof=1), centres + count, centres).icc
    own = one_way(*np.swapaxes(ours, 0, 1), centres + 20, centres).icc
    table = pd.DataFrame({"radlake": own, "MIRP": peer}, names).dropna()
    print(f"{n_patients} patients, {len(table)} features, 20 perturbations against MIRP's {count}")
    print(f"Spearman's correlation of the ICCs: {spearmanr(table).statistic:.3f} (target 0.85)")
    print(f"Median ICC: {table.median().round(3).to_dict()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--patients", type=int)
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.patients:
            agreement(Path(scratch), arguments.patients)
        else:
            print_table("Perturbations", timings(Path(scratch), with_peer=not arguments.no_peer))
