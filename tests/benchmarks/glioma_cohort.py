"""Synthetic glioma patients as a radiotherapy department would deliver them, in DICOM."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

from radlake.imaging.resampling import reorient
from tests.imaging import heads, phantom
from tests.synthetic_dicom import write_rtstruct, write_series

ACQUISITIONS = (
    # Sequence, SeriesDescription, voxel size in mm and matrix along x, y, z, and the axes as stored.
    ("T1wce", "t1_mprage_tra_post", (1, 1, 1), (224, 256, 176), "LPS"),
    ("T1w", "t1_se_tra", (0.75, 0.75, 5), (288, 320, 35), "LPS"),
    ("FLAIR", "t2_flair_tra", (0.75, 0.75, 5), (288, 320, 35), "LPS"),
    ("T2w", "t2_tse_tra", (0.75, 0.75, 5), (288, 320, 35), "LPS"),
    ("T2w", "t2_tse_cor", (0.75, 5, 0.75), (288, 44, 256), "LIP"),
    ("T2w", "t2_tse_sag", (5, 0.75, 0.75), (38, 320, 256), "PIR"),
    ("CT", "planning", (0.98, 0.98, 3), (512, 512, 64), "LPS"),
)
SCANNERS = (("SIEMENS", "Avanto", 1.5), ("Philips", "Ingenia", 3.0))


def acquisitions(number, coarsen=1.0):
    """Yield the sequence, description, image and tumour of each series. The head moves between them."""
    random = np.random.default_rng(number)
    head = np.diag([*random.uniform(0.92, 1.05, 3), 1])
    speckle = heterogeneity(number)
    for sequence, description, spacing_mm, matrix, axes in ACQUISITIONS:
        # Thick slices are already coarse.
        step_mm = np.maximum(spacing_mm, np.minimum(np.multiply(spacing_mm, coarsen), 5))
        on = phantom.grid(step_mm, np.multiply(spacing_mm, matrix))
        move = heads.random_move(random, 3, 4) @ head
        image, tumour = phantom.scan(sequence, on, move), phantom.tumour(on, move)
        if sequence != "CT":
            inside = tumour.array > 0
            image.array[inside] *= np.exp(random.normal(0, speckle, inside.sum()))
            image = heads.shaded(image, image.array > 300, random)
            image = image.with_array(image.array * random.uniform(0.7, 1.4) * (1 + number % len(SCANNERS)))
        yield sequence, description, reorient(image, axes), tumour


def heterogeneity(number):
    return np.random.default_rng([1, number]).uniform(0.05, 0.3)


def write_patient(folder, number, coarsen=1.0):
    subject = f"P{number:03}"
    maker, model, tesla = SCANNERS[number % len(SCANNERS)]
    for place, (sequence, description, image, tumour) in enumerate(acquisitions(number, coarsen), start=1):
        tags = {"subject": subject, "SeriesDescription": description, "SeriesNumber": place}
        tags |= {"StudyDate": "20200102", "Manufacturer": maker, "ManufacturerModelName": model}
        if sequence == "CT":
            ct = write_series(folder / subject / description, image, modality="CT", **tags)
            write_rtstruct(folder / subject / "rs.dcm", ct, {"GTV": tumour})
            continue
        tags |= {
            "MagneticFieldStrength": tesla,
            "MRAcquisitionType": "3D" if "mprage" in description else "2D",
        }
        tags |= {"ContrastBolusAgent": "Gadovist"} if sequence == "T1wce" else {}
        write_series(folder / subject / description, image, **tags)


def write_cohort(folder, patients, coarsen=1.0):
    """Write what the `glioma` preset names. Patients with a more speckled tumour die sooner."""
    with ProcessPoolExecutor() as pool:
        list(
            pool.map(
                partial(write_patient, folder / "incoming/my-hospital", coarsen=coarsen), range(patients)
            )
        )
    random, numbers = np.random.default_rng(0), range(patients)
    days = random.exponential(3000 * np.exp(-12 * np.array([heterogeneity(number) for number in numbers])))
    columns = {
        "subject": [f"P{number:03}" for number in numbers],
        "days": np.ceil(np.minimum(days, 1500)),
        "event": (days < 1500).astype(int),
        "age": random.integers(30, 80, patients),
        "grade": random.integers(3, 5, patients),
        "sex": random.choice(["F", "M"], patients),
    }
    pd.DataFrame(columns).to_csv(folder / "clinical.csv", index=False)
