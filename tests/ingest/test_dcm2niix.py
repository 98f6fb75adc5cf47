"""radlake against dcm2niix: the same number of volumes, at the same positions, with the same values.

Where the two differ on purpose, the test says how.
"""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from pydicom import uid
from scipy.spatial.transform import Rotation

from radlake.imaging.geometry import Grid
from tests.ingest.harness import Site, noise
from tests.synthetic_dicom import decimals, item, make_uid, pet_tags, rewrite, write_series

PROGRAM = shutil.which("dcm2niix", path=Path(sys.executable).parent) or shutil.which("dcm2niix")
pytestmark = pytest.mark.skipif(not PROGRAM, reason="dcm2niix is not installed")

IMAGE, OTHER = noise(), noise(1)
OBLIQUE = noise(direction=tuple(Rotation.from_euler("yzx", [80, 12, 5], degrees=True).as_matrix().ravel()))


def converted(folder, out):
    """Each volume that dcm2niix makes, as voxels (x, y, z) and their matrix to LPS."""
    out.mkdir()
    options = ["-b", "n", "-g", "i", "-f", "%s_%j", "-o", out]
    subprocess.run([PROGRAM, *options, folder], check=True, capture_output=True)
    images = [nib.load(path) for path in [*out.glob("*_Tilt_*.nii")] or sorted(out.glob("*.nii"))]
    return [
        (array, np.diag([-1, -1, 1, 1]) @ image.affine)
        for image in images
        for array in np.moveaxis(image.get_fdata().reshape(*image.shape[:3], -1), -1, 0)
    ]


def agrees(volume, array, affine, factor=1):
    """Whether each of dcm2niix's voxels lies on one of ours, and holds the same value."""
    indices = np.indices(array.shape, np.float32).reshape(3, -1)[:, :: 1 + array.size // 50_000]
    ours = Grid.of(volume).indices((affine[:3, :3] @ indices).T + affine[:3, 3])
    whole = np.rint(ours).astype(int)
    if np.abs(ours - whole).max() > 0.05 or (whole < 0).any() or (whole >= volume.array.shape[::-1]).any():
        return False
    # dcm2niix keeps CT padding, which radlake raises to the lowest measured value.
    lowest = volume.array.min() if volume.array.min() < -900 else -np.inf
    theirs = np.maximum(array[tuple(indices.astype(int))] * factor, lowest)
    return np.allclose(volume.array[tuple(whole.T[::-1])], theirs, rtol=1e-5, atol=1e-5)


def assert_same_volumes(ours, theirs, factor=1):
    assert len(ours) == len(theirs) > 0
    for array, affine in theirs:
        assert [one for one in ours if one.array.size == array.size and agrees(one, array, affine, factor)]


def write_cases(folder):
    def write(subject, volume=IMAGE, part=0, **tags):
        tags = {
            "series": make_uid(subject),
            "frame": "1.2",
            "SeriesNumber": 1,
            "StudyDate": "20200102",
        } | tags
        numbered = {"per_slice": lambda z: {"InstanceNumber": 8 * part + z + 1}}
        return write_series(folder / subject / str(part), volume, subject=subject, **numbered | tags)

    write("oblique", OBLIQUE)
    write("reversed", per_slice=lambda z: {"InstanceNumber": 8 - z})
    write(
        "scaled", modality="CT", per_slice=lambda z: {"RescaleSlope": 0.25 * (z + 1), "RescaleIntercept": -z}
    )
    rewrite(write("compressed").files, lambda dataset: dataset.compress(uid.RLELossless))
    real_world = item(RealWorldValueSlope=2.5, RealWorldValueIntercept=0.0)
    write("philips", Manufacturer="Philips", RealWorldValueMappingSequence=[real_world])
    write("pet", modality="PT", **pet_tags())
    write(
        "tilted",
        modality="CT",
        GantryDetectorTilt=-26.565,
        per_slice=lambda z: {"ImagePositionPatient": decimals([-5, 3 + z, 10 + 2 * z])},
    )
    for part, volume in enumerate((IMAGE, OTHER)):
        write("dynamic", volume, part, TemporalPositionIdentifier=part + 1, AcquisitionNumber=part + 1)
        write("diffusion", volume, part, DiffusionBValue=800 * part)
        write("echoes", volume, part, EchoTime=10 + 70 * part, EchoNumbers=part + 1)
        shifted = replace(volume, origin_mm=(-5.0, 3.0, 10.0 + part))
        write("interleaved", shifted, part, modality="CT", AcquisitionNumber=part + 1)


@pytest.fixture(scope="module")
def synthetic(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("oracle"))
    write_cases(site.folder)
    rules = {"sequence": "any", "resample_slices": True}
    scans = site.run(**rules, phases={"a": 0, "b": 1}).scans()
    scans |= site.run("echoes", phases={"a": {"EchoTime": 10}, "b": {"EchoTime": 80}}).scans()

    def both(subject):
        ours = [volume for name, volume in scans.items() if name.startswith(f"{subject}/")]
        return ours, converted(site.folder / subject, site.root / f"{subject}.out")

    return both


@pytest.mark.parametrize(
    "subject",
    ["oblique", "reversed", "scaled", "compressed", "philips", "tilted", "dynamic", "diffusion", "echoes"],
)
def test_synthetic_series(synthetic, subject):
    assert_same_volumes(*synthetic(subject))


def test_pet_differs_by_the_factor_from_activity_to_suv(synthetic):
    assert_same_volumes(*synthetic("pet"), factor=70_000 / (3.5e8 * 0.5 ** (3600 / 6586.2)))


def test_dcm2niix_stacks_interleaved_acquisitions_that_radlake_keeps_apart(synthetic):
    ours, ((array, _),) = synthetic("interleaved")
    assert [len(one.array) for one in ours] == [8, 8]
    assert sorted(array.sum(axis=(0, 1))) == sorted(plane.sum() for one in ours for plane in one.array)


REAL = ["sts-raw-mr/STS_001/MR_T2/image", "dicom-enhanced-mr/siemens-xa30/In", "dcmqi-seg/ct-3slice"]


@pytest.mark.parametrize("folder", REAL)
def test_scanner_series(data, tmp_path, folder):
    ours = Site(tmp_path).run(path=str(data / folder), sequence="any").scans()
    assert_same_volumes(list(ours.values()), converted(data / folder, tmp_path / "out"))


@pytest.mark.slow
def test_every_other_scanner_series(data, tmp_path):
    folders = [
        *data.glob("ibsi-sts/dicom/*/*/image"),
        data / "ibsi1-ct/dicom/image",
        data / "dcmqi-seg/23x38x3/image",
    ]
    assert len(folders) == 28
    for number, folder in enumerate(folders):
        ours = Site(tmp_path / str(number)).run(path=str(folder), sequence="any").scans()
        assert_same_volumes(list(ours.values()), converted(folder, tmp_path / f"{number}.out"))
