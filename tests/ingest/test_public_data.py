"""Every public image set, against the voxels, geometry and masks that are given beside it."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from radlake.imaging.volume import Volume
from radlake.readers.dicom_pixels import decode_files
from tests.ingest.harness import Site, same


def expected(path, like):
    """Read a file with ITK, and turn it to the axes of an ingested volume without interpolation."""
    code = sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(like.direction)
    return Volume.from_sitk(sitk.DICOMOrient(sitk.ReadImage(path), code))


def dice(mask, path):
    reference = expected(path, mask)
    assert np.allclose(reference.origin_mm, mask.origin_mm, atol=0.01)
    ours, theirs = mask.array > 0, reference.array > 0
    return 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum())


def assert_image(volume, path, atol=0.0):
    reference = expected(path, volume)
    assert np.allclose(volume.array, reference.array, rtol=1e-6, atol=atol)
    for part in ("spacing_mm", "origin_mm", "direction"):
        assert getattr(volume, part) == pytest.approx(getattr(reference, part), abs=2e-3)


@pytest.mark.slow
def test_every_sarcoma_contour_and_image(data, tmp_path):
    site = Site(tmp_path, regions={"tumour": "GTV_Mass*"}).run(path=str(data / "ibsi-sts/dicom"))
    names = {"T1w": "MR_T1", "CT": "CT", "PT": "PET"}
    masks, compared = site.masks(), 0
    assert len(masks) == 26
    for name, image in site.scans().items():
        subject, sequence = name.split("/")
        stem = data / "ibsi-sts/nifti" / subject / names[sequence]
        assert dice(masks[f"{name}/tumour"], f"{stem}_mask.nii.gz") >= 0.995
        if (path := stem.with_name(f"{stem.name}_image.nii.gz")).exists():
            assert_image(image, path, atol=1e-3)
            compared += 1
    assert compared == 8
    assert {row["status"] for row in site.rows("deliveries")} == {"accepted"}


def test_the_raw_sarcoma_series_is_t2w_by_its_description(data, tmp_path):
    site = Site(tmp_path, regions={"mass": "GTV_Mass", "oedema": "GTV_Edema"}).run(
        path=str(data / "sts-raw-mr")
    )
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(data / "sts-raw-mr/STS_001/MR_T2/image"))
    assert_image(site.scans()["STS_001/T2w"], files)
    assert site.rows("scans")[0]["sequence_evidence"] == "description 'AXIAL SE T2 FAT SAT - RESEARCH'"
    regions = site.rows("regions")
    assert [row["volume_ml"] / row["source_volume_ml"] for row in regions] == pytest.approx([1, 1], abs=0.01)


def test_the_ct_phantom(data, tmp_path):
    site = Site(tmp_path).run(path=str(data / "ibsi1-ct/dicom"))
    assert_image(site.scans()["1/CT"], data / "ibsi1-ct/nifti/image/phantom.nii.gz")
    assert dice(site.masks()["1/CT"], data / "ibsi1-ct/nifti/mask/mask.nii.gz") >= 0.995


def test_enhanced_multi_frame(data, tmp_path):
    folder = data / "dicom-enhanced-mr/siemens-xa30"
    ((name, image),) = Site(tmp_path).run(path=str(folder / "In")).scans().items()
    assert name.endswith("/T1w")
    assert_image(image, folder / "Ref/5_anat-T1w_acq-tfl.nii")


def test_segmentations(data, tmp_path):
    folder, colours = data / "dcmqi-seg", ["GREEN", "ORANGE", "PURPLE", "LIGHT_BLUE", "DARK_BLUE"]
    site = Site(tmp_path, regions={name: name for name in ["Liver", *colours]}).run(path=str(folder))
    masks = site.masks()
    assert dice(masks["123456/CT/Liver"], folder / "23x38x3/nrrd/label.nrrd") == 1
    assert dice(masks["99000/CT/Liver"], folder / "liver_seg.nrrd") == 1
    layers = [
        expected(path, masks["99000/CT/GREEN"]).array for path in folder.glob("partial_overlaps-*.nrrd")
    ]
    for label, name in enumerate(colours, start=1):
        assert np.array_equal(masks[f"99000/CT/{name}"].array, (np.array(layers) == label).any(axis=0))
    assert site.says("accepted", "Multiframe.*the same voxels as another item")


def test_nine_encodings_decode_alike_and_the_mosaic_is_refused_by_name(data, tmp_path):
    files = sorted((data / "dicom-transfer-syntaxes/In").iterdir())
    assert len({pydicom.dcmread(file).file_meta.TransferSyntaxUID for file in files}) > 5
    decoded = decode_files([file.read_bytes() for file in files], compressed=True)
    assert [int(one.frames.sum()) for one in decoded] == [38_036_663] * 9
    assert Site(tmp_path).run(path=str(files[0].parent)).says("refused", "Siemens mosaic")


@pytest.mark.slow
def test_image_files(data, tmp_path):
    pairs = [
        (f"pyradiomics/{n}_image.nrrd", f"pyradiomics/{n}_label.nrrd")
        for n in ("brain1", "brain2", "breast1")
    ]
    pairs += [
        ("pyradiomics/prostate_phantom_subvolume.nrrd", "pyradiomics/prostate_phantom_subvolume-label.nrrd")
    ]
    pairs += [("ibsi1-digital/nifti/image/phantom.nii.gz", "ibsi1-digital/nifti/mask/mask.nii.gz")]
    (gold,) = data.glob("ms-brain/cross_sectional/MNI/patient07/GOLD*")
    pairs += [(path, gold) for path in gold.parent.glob("*brain*")]
    pairs += [(path, "") for path in data.glob("ms-brain/longitudinal/raw/patient01/*.nii.gz")]
    rows = [f"S{n},{data / image},{mask and data / mask}" for n, (image, mask) in enumerate(pairs)]
    site = Site(tmp_path, regions={"roi": 1})
    (site.folder / "m.csv").write_text("\n".join(["subject,image,mask", *rows]))
    scans, masks = site.run(manifest="in/m.csv", sequence="MR").scans(), site.masks()
    for n, (image, mask) in enumerate(pairs):
        assert same(scans[f"S{n}/MR"], Volume.from_sitk(sitk.ReadImage(data / image)))
        if mask:
            grid = scans[f"S{n}/MR"].to_sitk()
            placed = sitk.Resample(
                sitk.ReadImage(data / mask), grid, sitk.Transform(), sitk.sitkNearestNeighbor
            )
            assert np.array_equal(masks[f"S{n}/MR/roi"].array, sitk.GetArrayFromImage(placed) == 1)
