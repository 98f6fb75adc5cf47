"""`radlake features` on a DICOM folder."""

import json

import numpy as np
import pytest
import SimpleITK as sitk

import radlake
from radlake.errors import Refusal
from tests.features.oracle import ellipsoid, lesion
from tests.scans.test_batch import command
from tests.synthetic_dicom import write_rtstruct, write_seg, write_series

PARAMS = {"featureClass": {"firstorder": ["Mean", "Energy"], "glcm": ["Contrast"]}}


@pytest.fixture
def patient(tmp_path):
    """Two series, a structure set with two regions on the first, and a segmentation of the second."""
    image, tumour = lesion(dtype=np.int16)
    node = tumour.with_array(ellipsoid(image.array.shape, (14, 22, 20), (2, 3, 3)))
    other = lesion(1, np.int16)[0]
    first = write_series(tmp_path / "p/a", image, subject="P1", modality="CT")
    second = write_series(tmp_path / "p/b", other, subject="P1")
    write_rtstruct(tmp_path / "p/rs.dcm", first, {"GTV-1": tumour, "Node": node})
    write_seg(tmp_path / "p/seg.dcm", second, {"Liver": tumour})
    sitk.WriteImage(node.to_sitk(), tmp_path / "node.nrrd")
    (tmp_path / "p/notes.txt").write_text("not DICOM")
    (tmp_path / "params.json").write_text(json.dumps(PARAMS))
    return first, {"tumour": (image, tumour), "node": (image, node), "liver": (other, tumour)}


def features(*arguments):
    return json.loads(command(*arguments, "--params", "params.json", "--format", "json").stdout)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["p", "--region", "gtv-1"], "tumour"),
        (["p", "--region", "Liver"], "liver"),
        (["p/a", "p/rs.dcm", "--region", "Node"], "node"),
        (["p", "p/seg.dcm"], "liver"),
        (["p/a", "node.nrrd"], "node"),
    ],
)
def test_it_gives_the_features_of_the_same_voxels(patient, tmp_path, monkeypatch, arguments, expected):
    monkeypatch.chdir(tmp_path)
    assert features(*arguments) == pytest.approx(radlake.extract_features(*patient[1][expected], PARAMS))
    assert not (tmp_path / "p/never-opened").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["p"], r"3 regions \(it has 'GTV-1', 'Liver', 'Node'\); choose one with --region"),
        (["p", "--region", "lung"], "0 regions called 'lung'"),
        (["p/a"], "has no readable RTSTRUCT or SEG"),
        (["p/a", "p/seg.dcm"], "the series that it was drawn on has not arrived"),
        (["p", "node.nrrd"], "does not give one scan"),
        (["p/a", "node.nrrd", "--region", "Node"], "is no RTSTRUCT or SEG"),
        (["p/a", "absent.dcm"], "there is no absent.dcm"),
    ],
)
def test_what_is_not_one_scan_and_one_region_is_refused(patient, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Refusal, match=message):
        features(*arguments)


def test_a_missing_slice_is_refused(patient, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patient[0].files[9].unlink()
    with pytest.raises(Refusal, match=r"does not give one scan.*(gap|missing)"):
        features("p", "--region", "GTV-1")


def test_real_dicom_equals_its_nifti_in_a_list_of_scans(data, tmp_path):
    dicom, nifti = data / "ibsi-sts/dicom/STS_025", data / "ibsi-sts/nifti/STS_025"
    (tmp_path / "list.csv").write_text(f"Image,Mask,Region\n{dicom}/PET,,GTV_Mass_PET\n")
    (tmp_path / "params.json").write_text(json.dumps(PARAMS))
    result = command(tmp_path / "list.csv", "--params", tmp_path / "params.json", "--format", "json")
    (row,) = json.loads(result.stdout)
    expected = radlake.extract_features(nifti / "PET_image.nii.gz", nifti / "PET_mask.nii.gz", PARAMS)
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-5)
