"""Body-weight SUV: IBSI's reference objects, and the other cases of its manual on synthetic headers."""

import math
import tarfile

import nibabel as nib
import numpy as np
import pytest

from radlake.readers.dicom_headers import HeaderReader
from radlake.readers.dicom_pixels import decode_files
from tests.ingest.harness import noise
from tests.synthetic_dicom import item, pet_tags, rewrite, write_series

OBJECTS = ["0_0", "1_0", "2_0", "2_1", "2_3", "2_4", "3_0", "3_1", "3_3", "3_4", "4_0", "4_1", "5_0"]


@pytest.mark.parametrize("name", OBJECTS)
def test_reference_objects(data, tmp_path, name):
    with tarfile.open(data / f"ibsi-suv/DRO_{name}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    files, reader = [path.read_bytes() for path in sorted(tmp_path.glob("*/PT/*"))], HeaderReader()
    slopes = np.array([reader.read(file).own["frames"][0].slope for file in files])
    stored = np.concatenate([one.frames for one in decode_files(files, compressed=False)])
    inside = np.asarray(nib.load(next(tmp_path.glob("*/mask/*"))).dataobj).T > 0
    found = np.quantile((stored * slopes[:, None, None])[inside], [0, 0.5, 1])
    # Object 2_3 stores 5, 26 and 105, cut down to whole steps of 0.038 SUV.
    assert found == pytest.approx([0.2, 1, 4], abs=slopes[0] if name == "2_3" else 0.005)


def per_bq(seconds, half_life=6586.2):
    return 70_000 / (3.5e8 * math.exp(-math.log(2) * seconds / half_life))


def average_time(duration):
    """When, within a frame, the activity of fluorine-18 equals its mean; by numerical integration."""
    times = np.linspace(0, duration, 100_001)
    return -6586.2 * np.log2(np.mean(0.5 ** (times / 6586.2)))


HOUR, VOXEL_ML = per_bq(3600), 0.8 * 1.0 * 2.0 / 1000
GML = {"Units": "GML", "PatientSex": "M"}
BMI = 70 / 1.75**2
NAMED = pet_tags(half_life=None)
NAMED["RadiopharmaceuticalInformationSequence"][0].RadionuclideCodeSequence = [
    item(CodeMeaning="^18^Fluorine")
]
BQ_PER_ML = item(
    RealWorldValueSlope=2.0,
    RealWorldValueIntercept=0.0,
    MeasurementUnitsCodeSequence=[item(CodeValue="Bq/ml")],
)
CONVERTED = {
    "weight in grams": (pet_tags(PatientWeight=70_000), HOUR),
    "dose in MBq": (pet_tags(dose=350), HOUR),
    "half-life from the radionuclide": (NAMED, HOUR),
    "over midnight": (pet_tags(injected="233000", SeriesTime="003000", AcquisitionTime="003000"), HOUR),
    "a date that was not shifted": (pet_tags(injected="20150607100000"), HOUR),
    "zirconium after four days": (
        pet_tags(half_life=282276, injected="20191229110000"),
        per_bq(4 * 86400, 282276),
    ),
    "a later bed position": (pet_tags(AcquisitionTime="111000", FrameReferenceTime=600_000), HOUR),
    "series time rewritten": (
        pet_tags(SeriesTime="140000", AcquisitionTime="111000", FrameReferenceTime=660_000),
        per_bq(4200 + average_time(120) - 660),
    ),
    "series time too early": (pet_tags(SeriesTime="103000"), per_bq(3600 + average_time(120) - 60)),
    "no decay correction": (pet_tags(DecayCorrection="NONE"), per_bq(3600 + average_time(120))),
    "Morgan": (pet_tags(**GML, SUVType="LBM"), 70 / (77 - 120 * 0.16)),
    "James, female": (pet_tags(Units="GML", SUVType="LBMJAMES128"), 70 / (74.9 - 148 * 0.16)),
    "Janmahasatian": (pet_tags(**GML, SUVType="LBMJANMA"), (6680 + 216 * BMI) / 9270),
    "Janmahasatian, female": (pet_tags(Units="GML", SUVType="LBMJANMA"), (8780 + 244 * BMI) / 9270),
    "ideal weight, other sex": (pet_tags(Units="GML", SUVType="IBW", PatientSex="O"), 140 / (72.38 + 66.43)),
    "height in cm": (pet_tags(**GML, SUVType="IBW", PatientSize=175), 70 / 72.38),
    "surface area": (pet_tags(Units="CM2ML"), 70_000 / 18_481.4),
    "calibrated counts per second": (pet_tags(Units="CPS", CorrectedImage=["ATTN", "DCAL"]), HOUR / VOXEL_ML),
    "counts": (pet_tags(Units="CNTS", DoseCalibrationFactor=3), 3 * HOUR / VOXEL_ML / 120),
    "a real-world mapping": (pet_tags(Units=None, RealWorldValueMappingSequence=[BQ_PER_ML]), 2 * HOUR),
}


def header(folder, tags, private=()):
    (file,) = write_series(folder, noise(shape=(1, 2, 2)), subject="P", modality="PT", **tags).files
    rewrite([file], lambda dataset: [dataset.add_new(*element) for element in private])
    return HeaderReader().read(file.read_bytes())


@pytest.mark.parametrize("case", CONVERTED)
def test_the_manuals_other_cases(tmp_path, case):
    tags, expected = CONVERTED[case]
    found = header(tmp_path, tags)
    assert (found.shared["problem"], found.shared["unit"]) == ("", "SUVbw")
    assert found.own["frames"][0].slope == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("tags", "private", "expected"),
    [
        ({"Units": "CNTS"}, [(0x70531000, "DS", 0), (0x70531009, "UN", b"0.5 ")], HOUR / 2),
        ({"SeriesTime": "140000"}, [(0x0009100D, "DT", "20200102103000")], per_bq(1800)),
        ({}, [(0x00090010, "LO", "another vendor"), (0x0009100D, "DT", "20200102103000")], HOUR),
    ],
)
def test_private_attributes(tmp_path, tags, private, expected):
    assert header(tmp_path, pet_tags(**tags), private).own["frames"][0].slope == pytest.approx(expected)


@pytest.mark.parametrize(
    ("tags", "named"),
    [
        (pet_tags(PatientWeight=0), "no PatientWeight"),
        (pet_tags(dose=None), "no RadionuclideTotalDose"),
        (pet_tags(dose=5e4), "RadionuclideTotalDose is too large for MBq"),
        (pet_tags(half_life=None), "no RadionuclideHalfLife"),
        (pet_tags(injected=""), "no RadiopharmaceuticalStartTime"),
        (pet_tags(injected="120000"), "RadiopharmaceuticalStartTime is 60 minutes after the scan"),
        (pet_tags(half_life=282276), "needs a RadiopharmaceuticalStartDateTime"),
        (pet_tags(DecayCorrection=None), "DecayCorrection"),
        (pet_tags(SeriesTime="140000", FrameReferenceTime=None), "no FrameReferenceTime"),
        (pet_tags(RescaleIntercept=1), "RescaleIntercept is not 0"),
        (pet_tags(Units="PROPCNTS"), "Units are PROPCNTS"),
        (pet_tags(Units="CNTS"), "DoseCalibrationFactor"),
        (pet_tags(Units="GML", SUVType="LBM", PatientSex=None), "PatientSex"),
        (pet_tags(Units="GML", SUVType="BSA"), "SUVType, BSA, does not go with"),
    ],
)
def test_what_cannot_be_converted_names_the_attribute(tmp_path, tags, named):
    assert named in header(tmp_path, tags).shared["problem"]
