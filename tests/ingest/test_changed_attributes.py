"""Changing or removing one attribute gives the right voxels, or a refusal that names the attribute.

Each subject is a valid synthetic delivery with one seeded fault. A change that makes another valid delivery,
such as a whole slice moved to the other end, cannot be noticed and is not tried.
"""

import random
from collections import defaultdict

import numpy as np
import pytest
from pydicom.multival import MultiValue

from tests.ingest.harness import Site, box, noise
from tests.synthetic_dicom import (
    make_uid,
    pet_tags,
    rewrite,
    write_rtstruct,
    write_seg,
    write_series,
)

pytestmark = pytest.mark.filterwarnings("ignore:The value length")

IMAGE, LATER = noise(shape=(6, 7, 9)), noise(1, shape=(6, 7, 9))
REGIONS = {"GTV": box(IMAGE, (1, 5), (1, 5), (2, 7)), "node": box(IMAGE, (0, 3), (4, 7), (0, 3))}
SUV = 70_000 / (3.5e8 * 0.5 ** (3600 / 6586.2))
COMMON = {
    **{"StudyDate": "20200102", "SeriesNumber": 3, "Manufacturer": "synthetic", "PatientPosition": "HFS"},
    **{"StationName": "one", "WindowCenter": 40, "SliceLocation": 1, "AcquisitionNumber": 1},
    **{"AcquisitionTime": "110000", "RescaleSlope": 1, "RescaleIntercept": 0, "BodyPartExamined": "CHEST"},
}
MR = {"SeriesDescription": "t1_se", "EchoTime": 10, "RepetitionTime": 500, "ScanningSequence": "SE"}
MR |= {"FlipAngle": 90, "ContrastBolusAgent": "none", "PixelBandwidth": 130, "ReceiveCoilName": "head"}
SERIES = {
    "CT": {"modality": "CT", "KVP": 120, "ConvolutionKernel": "B30f", "XRayTubeCurrent": 200},
    "MR": MR,
    "PT": {"modality": "PT", **pet_tags()},
    "DWI": MR | {"SeriesDescription": "dwi"},
}
SOURCE = {"images": "{subject}/*/*.dcm", "masks": "{subject}/mask", "sequences": {"DWI": "dwi*"}}
SOURCE |= {"phases": {"low": 0, "high": 1}}
OTHER_VALUES = {
    "ImageOrientationPatient": [[0, 1, 0, 1, 0, 0], [1, 0, 0, 0, 0.96, 0.28]],
    "ImageType": [
        ["DERIVED", "PRIMARY", "AXIAL"],
        ["ORIGINAL", "PRIMARY", "P"],
        ["ORIGINAL", "PRIMARY", "LOCALIZER"],
    ],
    "ContourGeometricType": ["OPEN_PLANAR", "POINT", "INTERPOLATED_PLANAR", "SPLINE"],
    "SegmentationType": ["HEIGHTMAP"],
    "Modality": ["OT"],
    "PixelRepresentation": [0],
    "ReferencedROINumber": [1, 2, 9],
    "ROINumber": [9],
}
DEFINING = ("ROIName", "SegmentLabel", "PatientID", "PixelData")
"""A region with another name is another region; a file cut short has tests of its own."""


def changed(element, rng):
    value, keyword = element.value, element.keyword
    if keyword in OTHER_VALUES:
        return rng.choice(OTHER_VALUES[keyword])
    if keyword == "ImagePositionPatient":
        return np.add(value, rng.choice([(0, 0, 0.9), (1.3, 0, 0)])).round(3).tolist()
    if keyword == "ContourData":
        return rng.choice(
            [value[:-1], value[:-3], np.add(np.reshape(value, (-1, 3)), (0, 0, 0.9)).ravel().tolist()]
        )
    if isinstance(value, MultiValue):
        return [*value[:-1], "OTHER" if element.VR == "CS" else 2 * value[-1]]
    by_type = {"UI": "1.2.3", "DA": "20210304", "TM": rng.choice(["103000", "113000"]), "CS": "OTHER"}
    return by_type.get(element.VR) or (f"{value} 2" if element.VR in ("LO", "SH") else 2 * value + 7)


def holders(dataset):
    """Where each attribute occurs, at any depth."""
    found = defaultdict(list)
    dataset.walk(lambda holder, element: found[element.keyword].append(holder))
    return found


def _holds(element, dataset):
    return element.VR == "SQ" and any(one is dataset for one in element.value)


def spoil(files, rng, *, unchanged=()):
    """Change or remove one attribute in some of the places that have it, and return its names.

    Those are its keyword, and the keywords of the sequence that holds it or of what it holds.
    """
    datasets = []
    rewrite(files, datasets.append)
    places = defaultdict(list)
    for dataset in datasets:
        for keyword, own in holders(dataset).items():
            places[keyword] += own
    keyword = rng.choice(sorted(places.keys() - set(DEFINING)))
    every = places[keyword]
    count = rng.randint(1, max(1, len(every) - 1))
    some = rng.choice([every[:count], every[-count:], rng.sample(every, count), every[::2]])
    if len(files) == len(every) == 2 * len(some) == 2 * len(IMAGE.array):
        some = some[1:]  # Not one whole volume of two.
    names = [keyword, *(k for k, own in places.items() if any(_holds(one[k], some[0]) for one in own))]
    names += holders(some[0][keyword][0]) if some[0][keyword].VR == "SQ" and some[0][keyword].value else []
    remove = rng.random() < 0.4 or some[0][keyword].VR == "SQ" or keyword in unchanged
    seed = rng.random()
    for holder in some:
        if remove:
            del holder[keyword]
        else:
            holder[keyword].value = changed(holder[keyword], random.Random(seed))
    for file, dataset in zip(files, datasets, strict=True):
        dataset.save_as(file)
    return names


def write_image(folder, subject, kind):
    """Write a series, and return its files and the right voxels of each phase."""
    tags = COMMON | SERIES[kind]
    if kind != "DWI":
        files = write_series(folder / "a", IMAGE, subject=subject, **tags).files
        return files, {"none": IMAGE.array * (SUV if kind == "PT" else 1)}
    same_series = {"subject": subject, "series": make_uid(subject), "frame": "1.2"}
    files = write_series(folder / "a", IMAGE, **same_series, **tags, DiffusionBValue=0).files
    files += write_series(folder / "b", LATER, **same_series, **tags, DiffusionBValue=800).files
    return files, {"low": IMAGE.array, "high": LATER.array}


def results(site):
    scans, masks, reasons = defaultdict(dict), defaultdict(dict), defaultdict(str)
    for row in site.rows("scans"):
        scans[row["subject"]][row["phase"]] = site.load(row["image_key"]).array
    for name, mask in site.masks().items():
        masks[name.split("/")[0]][name.split("/")[-1]] = mask.array
    for row in site.rows("deliveries"):
        if row["status"] != "accepted":
            reasons[row["item"][:4]] += f" {row['reason']}"
    return scans, masks, reasons


def verdict(found, right, reason, names):
    wrong = [
        name
        for name, array in found.items()
        if name not in right or array.shape != right[name].shape or not np.allclose(array, right[name])
    ]
    if wrong:
        return f"{names[0]}: wrong voxels"
    if found.keys() == right.keys():
        return "right"
    return "named" if any(name in reason for name in names) else f"{names[0]}:{reason}"


SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))]


@pytest.mark.parametrize("seed", SEEDS)
def test_series(tmp_path, seed):
    site, rng, faults = Site(tmp_path), random.Random(seed), {}
    for number in range(60):
        subject = f"S{number:03}"
        files, right = write_image(site.folder / subject, subject, list(SERIES)[number % 4])
        faults[subject] = right, spoil(files, rng, unchanged=("RescaleSlope", "RescaleIntercept"))
    scans, _, reasons = results(site.run(**SOURCE))
    verdicts = [verdict(scans[one], right, reasons[one], names) for one, (right, names) in faults.items()]
    assert set(verdicts) == {"right", "named"}


@pytest.mark.parametrize("seed", SEEDS)
def test_structure_sets_and_segmentations(tmp_path, seed):
    site, rng, faults = Site(tmp_path, regions={name: name for name in REGIONS}), random.Random(seed), {}
    for number in range(40):
        subject = f"S{number:03}"
        series = write_series(site.folder / subject / "a", IMAGE, subject=subject, modality="CT")
        file = (write_rtstruct, write_seg)[number % 2](site.folder / subject / "mask", series, REGIONS)
        faults[subject] = spoil([file], rng, unchanged=("PixelSpacing", "ImageOrientationPatient"))
    _, masks, reasons = results(site.run(**SOURCE))
    right = {name: mask.array for name, mask in REGIONS.items()}
    verdicts = [verdict(masks[one], right, reasons[one], names) for one, names in faults.items()]
    assert set(verdicts) == {"right", "named"}
