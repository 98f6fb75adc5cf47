"""IBSI 1's features beside pictologics, on IBSI's CT phantom and on sarcomas.

Both sides start from images in memory and use the same settings, and their values are compared. pictologics
gives only merged 3D texture, so radlake is asked for the same, except in configuration C and by slice, where
it gives all of IBSI's aggregations. pictologics also gives five features that IBSI has not standardised, and
radlake does not. `--mirp` adds MIRP, which is slow.
"""

import logging
import sys
from functools import partial

import numpy as np
import SimpleITK as sitk

from radlake.features.families import families_of
from radlake.features.ibsi.params import configurations
from radlake.features.ibsi.tags import NAMES
from radlake.features.params import load_params
from radlake.features.single import extract_features
from radlake.imaging.volume import Volume
from tests.benchmarks.timing import Row, best_of, print_table
from tests.conftest import SHARED
from tests.features import ibsi1
from tests.features.peers import run_peer

PHANTOM = ibsi1.files(SHARED / "data")
PIXEL_TYPES = (sitk.sitkFloat64, sitk.sitkUInt8)
WITHOUT_SPATIAL = {
    name: [tag for tag in kind.features if tag not in ("moran_i", "geary_c")]
    for name, kind in families_of("ibsi").items()
    if name not in ("diagnostics", "loc")
}
FILTERS = [
    {"filter": "original"},
    {"filter": "laplacian_of_gaussian", "sigma_mm": 2.0},
    {"filter": "mean", "support": 5},
    {"filter": "separable_wavelet", "wavelet": "coif1", "band": "HHL"},
]
IN_3D = [FILTERS[0], *(each | {"by_slice": False} for each in FILTERS[1:])]


def sarcoma(subject, modality):
    return [
        SHARED / f"data/ibsi-sts/nifti/STS_{subject}/{modality}_{part}.nii.gz" for part in ("image", "mask")
    ]


def at(*spacing_mm, **settings):
    return {"spacing_mm": list(spacing_mm * (3 // len(spacing_mm))), "bin_count": 32} | settings


SPLINE = {"interpolation": "spline"}
CONFIGURATION_C = configurations()["ibsi:C"] | {"spatial": True}
CASES = {
    "CT, 360 ml, 2 mm": (PHANTOM, at(2), 2),
    "CT, 360 ml, 1 mm": (PHANTOM, at(1), 2),
    "CT, 360 ml, 2 mm, spline": (PHANTOM, at(2, **SPLINE), 2),
    "CT, 360 ml, 1 mm, spline": (PHANTOM, at(1, **SPLINE), 2),
    "All of configuration C": (PHANTOM, CONFIGURATION_C, 2),
    "Small PET, 3 mm": (sarcoma("019", "PET"), at(3), 1),
    "Small PET, 3 mm, three filters": (sarcoma("019", "PET"), at(3, filters=FILTERS), 1),
    "Large PET, 2 mm, every feature": (sarcoma("017", "PET"), at(2, spatial=True), 1),
    "MR, own grid, 128 bins": (sarcoma("015", "MR_T1"), at(0, bin_count=128), 1),
    "MR, 1 mm, three filters": (sarcoma("015", "MR_T1"), at(1, filters=FILTERS), 1),
    "CT, 1 mm, spline": (sarcoma("025", "CT"), at(1, **SPLINE), 1),
    "MR by slice, four aggregations": (sarcoma("002", "MR_T1"), at(1, 1, 0, by_slice=True), 1),
    "MR by slice, three filters": (sarcoma("002", "MR_T1"), at(1, 1, 0, by_slice=True, filters=IN_3D), 1),
}


def parameters(settings):
    own = {key: value for key, value in settings.items() if key != "spatial"}
    chosen = {} if settings.get("by_slice") else {"aggregations": "3D_comb"}
    features = {} if settings.get("spatial") else {"features": WITHOUT_SPATIAL}
    return load_params(
        "ibsi:C" if settings is CONFIGURATION_C else {"standard": "ibsi"} | own | chosen | features
    )


def check(work, found, theirs):
    """Require 95% of the features that have pictologics' codes to agree within 1%."""
    by_code = {name.rpartition("_")[2]: value for name, value in theirs.items()}
    pairs = [
        (found[name.tag + ending], by_code[name.code])
        for name in NAMES
        for ending in ("", "_3D", "_3D_comb")
        if name.tag + ending in found and name.code in by_code
    ]
    agreeing = np.isclose(*np.transpose(pairs), rtol=0.01)
    assert len(pairs) > 50 and agreeing.mean() > 0.95, (work, agreeing.mean())


def rows(*, with_mirp):
    timed = run_peer("pictologics", [(*files, settings) for files, settings, _ in CASES.values()])
    for (work, (files, settings, target)), (theirs, values) in zip(
        CASES.items(), timed or [(None, None)] * len(CASES), strict=True
    ):
        case = [Volume.from_sitk(sitk.ReadImage(*each)) for each in zip(files, PIXEL_TYPES, strict=True)]
        extract = partial(extract_features, *case, parameters(settings))
        found, seconds = extract(), best_of(extract, repeats=8)
        if values:
            check(work, found, values)
        yield Row(work, "pictologics", theirs, seconds, target)
        if with_mirp and settings is CONFIGURATION_C:
            ((slow, _),) = run_peer("mirp", [(*files, settings)]) or [(None, None)]
            yield Row(work, "MIRP", slow, seconds)
        if files is PHANTOM and settings.get("interpolation") == "spline":
            source = {"setting": {"resampledPixelSpacing": settings["spacing_mm"], "binCount": 32}}
            extract = partial(extract_features, *case, load_params(source))
            yield Row(
                f"{work}, PyRadiomics' 107 features",
                "pictologics",
                theirs,
                best_of(extract, repeats=8),
                target,
            )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    if PHANTOM[0].exists():
        print_table("IBSI 1's features", rows(with_mirp="--mirp" in sys.argv))
    else:
        print(f"IBSI benchmarks skipped: the public data is not at {SHARED}")
