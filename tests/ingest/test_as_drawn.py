"""A region is the one that was drawn, and an image file's geometry is the one that was meant."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from radlake import extract_features
from radlake.errors import Refusal
from radlake.formats.volumes import read_volume
from radlake.readers.contours import fill_traced, is_traced
from tests.ingest.harness import Site, box, noise, same
from tests.synthetic_dicom import outlines, rewrite, write_rtstruct, write_seg, write_series

IMAGE = noise(shape=(8, 11, 11))
MASK = box(IMAGE)
AFFINE = np.array([[-0.8, 0, 0, 5], [0, -1, 0, -3], [0, 0, 2, 10], [0, 0, 0, 1]])
TABLE = (
    '<LabelTable><Label Key="1"><![CDATA[spleen]]></Label><Label Key="5"><![CDATA[{}]]></Label></LabelTable>'
)


def pad_frames(dataset):
    frames = dataset.pixel_array.reshape(dataset.NumberOfFrames, -1)
    dataset.PixelData = np.packbits(frames, axis=1, bitorder="little").tobytes()


def pad_two_frames(dataset):
    pad_frames(dataset)
    dataset.file_meta.ImplementationVersionName = "OFFIS_DCMTK_361"


def retyped(kind):
    rings = outlines(MASK)
    return [(kind, rings[0][1]), *rings[1:]]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("drawn"))

    def write(subject, writer, region, change=lambda dataset: None):
        series = write_series(site.folder / subject, IMAGE, subject=subject, modality="CT")
        rewrite([writer(site.folder / subject / "mask", series, {"GTV": region})], change)

    with pytest.warns(UserWarning, match="exceeds the maximum length"):
        write("interpolated", write_rtstruct, retyped("INTERPOLATED_PLANAR"))
    write("spline", write_rtstruct, retyped("SPLINE"))
    write("open", write_rtstruct, retyped("OPEN_PLANAR"))
    corners = np.array([(4, 3), (9, 3), (9, 7), (4, 7)]) * (0.8, 1) + (-5, 3)
    rings = [("CLOSED_PLANAR", np.column_stack([corners, [10 + 2 * z] * 4])) for z in range(2, 6)]
    write("traced", write_rtstruct, rings)
    write("padded", write_seg, MASK, pad_frames)
    write("either", write_seg, box(IMAGE, z=(2, 4)), pad_two_frames)
    write(
        "longer", write_seg, MASK, lambda dataset: setattr(dataset, "PixelData", dataset.PixelData + b"1234")
    )
    write("striped", write_seg, replace(box(IMAGE, z=(0, 4)), spacing_mm=(0.8, 1, 4)), thin_frames)
    return site.run()


def thin_frames(dataset):
    dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SliceThickness = 2


@pytest.mark.parametrize("subject", ["interpolated", "traced", "padded"])
def test_other_conventions_give_the_drawn_voxels(site, subject):
    assert same(site.masks()[f"{subject}/CT"], MASK)


@pytest.mark.parametrize(
    ("subject", "reason"),
    [
        ("spline", "unknown ContourGeometricType 'SPLINE'"),
        ("open", "mixes outlines with contours of the ContourGeometricType OPEN_PLANAR"),
        ("longer", "PixelData has 66 bytes, where .* call for 61"),
        ("either", "may or may not pad each frame"),
        ("striped", "striped"),
    ],
)
def test_what_is_not_understood_is_named(site, subject, reason):
    assert site.says("refused", f"{subject}/CT: .*{reason}")


def test_traced_outlines_keep_holes_lines_and_single_pixels():
    outer, hole = [(0, 0), (6, 0), (6, 6), (0, 6)], [(3, 2), (4, 3), (3, 4), (2, 3)]
    rings = [np.array(ring, float) for ring in (outer, hole, [(8, 0), (10, 2)], [(8, 6)])]
    expected = np.zeros((7, 11), bool)
    expected[:, :7] = expected[[0, 1, 2, 6], [8, 9, 10, 8]] = True
    expected[3, 3] = False
    assert is_traced(rings)
    assert np.array_equal(fill_traced(rings, (7, 11), xor=False)[0], expected)
    assert not is_traced([np.array([(0, 0), (6, 1), (3, 5)], float)])


def save_nifti(path, array, dtype=None, table=None):
    image = nib.Nifti1Image(array.T, AFFINE, dtype=dtype)
    if table:
        image.header.extensions.append(nib.nifti1.Nifti1Extension(0, table.encode()))
    path.parent.mkdir(exist_ok=True)
    nib.save(image, path)
    return path


def test_labels_follow_the_names_and_the_scaling_in_their_header(tmp_path):
    site, node = Site(tmp_path, regions={"liver": ["liver"]}), box(IMAGE, z=(6, 8)).array
    for subject, array, name in (
        ("both", 5 * MASK.array + node, "liver"),
        ("spleen", MASK.array, "liver"),
        ("kidney", 5 * MASK.array, "kidney"),
    ):
        save_nifti(site.folder / subject / "ct.nii", IMAGE.array)
        save_nifti(site.folder / subject / "seg.nii", array, table=TABLE.format(name))
    site.run(images="{subject}/ct.nii", masks="{subject}/seg.nii", sequence="CT")
    assert list(site.masks()) == ["both/CT/liver"]
    assert same(site.masks()["both/CT/liver"], MASK)
    assert site.says(
        "refused", r"kidney.*none of the labels that its header names \(1 'spleen', 5 'kidney'\)"
    )

    blurred = save_nifti(tmp_path / "blurred.nii", MASK.array + 4.0 * node, np.uint8)
    assert 1 not in nib.load(blurred).get_fdata()
    params = {"featureClass": {"firstorder": ["Mean"]}}
    features = extract_features(site.folder / "both/ct.nii", blurred, params)
    assert features["original_firstorder_Mean"] == pytest.approx(IMAGE.array[MASK.array > 0].mean())


def sform_only(path, sform_mm, pixdim_mm):
    image = nib.Nifti1Image(IMAGE.array.T, None)
    image.header.set_sform(np.diag([*sform_mm, 1]), code=1)
    image.header.set_zooms(pixdim_mm)
    nib.save(image, path)
    return path


def test_a_placeholder_yields_and_a_contradiction_needs_a_setting(tmp_path):
    real, path = (0.5, 0.5, 2), tmp_path / "a.nii"
    assert (
        read_volume(sform_only(path, (1, 1, 1), real)).spacing_mm == sitk.ReadImage(path).GetSpacing() == real
    )
    assert read_volume(sform_only(path, real, (1, 1, 1))).spacing_mm == real
    with pytest.raises(Refusal, match=r"0.7 × 0.7 × 3 by its sform and 0.5 × 0.5 × 2 by its pixdim"):
        read_volume(sform_only(path, (0.7, 0.7, 3), real))
    assert read_volume(path, transform="pixdim").spacing_mm == pytest.approx(real)
    assert read_volume(path, transform="sform").spacing_mm == pytest.approx((0.7, 0.7, 3))


NRRD = "NRRD0004\ntype: uint8\ndimension: 3\nsizes: 2 2 2\nencoding: raw\n{}\n12345678"
META = "NDims = 3\nDimSize = 2 2 2\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n12345678"


def test_missing_geometry_has_one_rule_in_every_format(tmp_path):
    (tmp_path / "sized.nrrd").write_text(NRRD.format("spacings: 0.5 0.5 2\n"))
    (tmp_path / "bare.nrrd").write_text(NRRD.format(""))
    (tmp_path / "bare.mha").write_text(META)
    image = nib.Nifti1Image(np.ones((2, 2, 2), np.uint8), None)
    image.header.set_zooms((0.5, 0.5, 2))
    nib.save(image, tmp_path / "sized.nii")
    data = bytearray((tmp_path / "sized.nii").read_bytes())
    data[80:92] = bytes(12)
    (tmp_path / "bare.nii").write_bytes(data)
    for path in tmp_path.glob("sized.*"):
        with pytest.raises(Refusal, match="no position"):
            read_volume(path)
        assert read_volume(path, transform="pixdim").spacing_mm == (0.5, 0.5, 2)
    for path in tmp_path.glob("bare.*"):
        with pytest.raises(Refusal, match="no voxel size"):
            read_volume(path, transform="pixdim")
