"""Real scans: PyRadiomics itself, and its published baselines and parameter files."""

import ast
import csv
from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk

from radlake.errors import Refusal
from radlake.features.single import extract_features
from tests.features import oracle
from tests.features.oracle import FILTERED, differences

assert_parity = partial(oracle.assert_parity, live=True)

CASES = ["brain1", "brain2", "breast1"]
ALL_FEATURES = {"setting": {"resampledPixelSpacing": [2, 2, 2], "binCount": 32}, "imageType": FILTERED}
FILES = ["Params", "example_allShape", "exampleMR_5mm"]
SLOW_FILES = ["exampleCT", "exampleMR_3mm", "exampleMR_NoResampling"]


def paths(data, case):
    return [data / "pyradiomics" / f"{case}_{part}.nrrd" for part in ("image", "label")]


def largest_slice(data, case):
    image, mask = map(sitk.ReadImage, paths(data, case))
    labels = sitk.GetArrayFromImage(mask)
    labels[np.arange(len(labels)) != labels.sum(axis=(1, 2)).argmax()] = 0
    single = sitk.GetImageFromArray(labels)
    single.CopyInformation(mask)
    return image, single


@pytest.mark.parametrize("case", CASES)
def test_all_1130_features(data, case):
    assert len(assert_parity(*paths(data, case), ALL_FEATURES)) == 1130


@pytest.mark.parametrize("case", CASES)
def test_local_binary_patterns_in_slices(data, case):
    pytest.importorskip("skimage")
    assert len(assert_parity(*paths(data, case), {"imageType": {"LBP2D": {"binWidth": 1}}})) == 107


@pytest.mark.parametrize("scan", ["STS_008/MR_T1", "STS_025/CT", "STS_025/PET"])
def test_all_1130_features_of_sarcoma_files(data, scan):
    files = (data / "ibsi-sts/nifti" / f"{scan}_{part}.nii.gz" for part in ("image", "mask"))
    assert len(assert_parity(*files, ALL_FEATURES)) == 1130


@pytest.mark.slow
def test_all_1130_features_of_the_24_sarcoma_patients(data):
    patients = sorted((data / "ibsi-sts/dicom").iterdir())
    assert len(patients) == 24
    for patient in patients:
        series = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(patient / "MR_T1/image"))
        mask = sitk.ReadImage(data / "ibsi-sts/nifti" / patient.name / "MR_T1_mask.nii.gz")
        image = sitk.ReadImage(series)
        mask.CopyInformation(image)
        for pixel_type in (image.GetPixelID(), sitk.sitkFloat64):
            assert len(assert_parity(sitk.Cast(image, pixel_type), mask, ALL_FEATURES)) == 1130


@pytest.mark.parametrize(
    ("name", "case"),
    [
        *((name, "breast1") for name in FILES + SLOW_FILES),
        *(
            pytest.param(name, case, marks=pytest.mark.slow)
            for name in FILES + SLOW_FILES
            for case in CASES[:2]
        ),
    ],
)
def test_users_parameter_files(data, name, case):
    file = data / "pyradiomics/settings" / f"{name}.yaml"
    assert_parity(*paths(data, case), file)


@pytest.mark.parametrize("case", CASES)
def test_the_2d_parameter_file_on_the_largest_slice(data, case):
    file = data / "pyradiomics/settings/MR_2D_extraction.yaml"
    assert "original_shape2D_Perimeter" in assert_parity(*largest_slice(data, case), file)
    with pytest.raises(Refusal, match="shape2D needs a region in a single slice"):
        extract_features(*paths(data, case), file)


@pytest.mark.parametrize(
    "family", ["firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm", "shape", "shape2D"]
)
def test_published_baselines(data, family):
    with (data / "pyradiomics/baseline" / f"baseline_{family}.csv").open() as stream:
        names, *columns = zip(*csv.reader(stream), strict=True)
    rows = [dict(zip(names, column, strict=True)) for column in columns]
    rows = [row for row in rows if row["featureName"].split("_")[0] in CASES]
    assert len(rows) >= len(CASES)
    for row in rows:
        case, setting = row["featureName"].split("_")[0], row["diagnostics_Configuration_Settings"]
        expected = {name: float(value) for name, value in row.items() if name.startswith("original_")}
        params = {
            "setting": ast.literal_eval(setting),
            "featureClass": {family: [name.split("_")[2] for name in expected]},
        }
        images = largest_slice(data, case) if family == "shape2D" else map(sitk.ReadImage, paths(data, case))
        found = extract_features(*images, params)
        # The shape baseline's mesh values are up to 0.1% from PyRadiomics 3.0.1's own.
        different = differences(found, expected, rtol=5e-3 if family == "shape" else 1e-6)
        assert (row["featureName"], different) == (row["featureName"], {})
