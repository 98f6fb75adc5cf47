import multiprocessing
import os
import signal
import zipfile

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from radlake.errors import Refusal
from radlake.formats.archives import Archive
from radlake.formats.isolation import isolated
from radlake.formats.volumes import read_volume
from radlake.imaging.volume import Volume
from radlake.readers import label_maps
from radlake.readers.transforms import read_transform
from tests.ingest.harness import noise, same

OBLIQUE = tuple(Rotation.from_euler("xy", [80, 15], degrees=True).as_matrix().ravel())


def nifti(path, array, *, qform=None, sform=None, unit="mm"):
    image = nib.Nifti1Image(array, None)
    image.set_qform(qform, code=int(qform is not None))
    image.set_sform(sform, code=int(sform is not None))
    image.header.set_xyzt_units(unit)
    nib.save(image, path)
    return path


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".hdr", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_formats_give_what_itk_wrote(tmp_path, suffix):
    volume = noise(direction=OBLIQUE)
    sitk.WriteImage(volume.to_sitk(), str(tmp_path / f"a{suffix}"))
    read = read_volume(tmp_path / f"a{suffix}")
    assert same(read, volume)
    assert read.array.dtype == np.int16


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_truncated_files_are_refused(tmp_path, suffix, compress):
    path = tmp_path / f"a{suffix}"
    sitk.WriteImage(noise().to_sitk(), str(path), compress)
    path.write_bytes(path.read_bytes()[:-400])
    with pytest.raises(Refusal, match="corrupt"):
        read_volume(path)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_a_flipped_byte_in_compressed_voxels_is_refused(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    sitk.WriteImage(
        Volume(np.random.default_rng(0).integers(0, 255, (9, 9, 9), np.uint8)).to_sitk(), path, True
    )
    data = bytearray(path.read_bytes())
    data[-200] ^= 0x10
    path.write_bytes(data)
    with pytest.raises(Refusal, match="corrupt"):
        read_volume(path)


def test_conflicting_transforms_need_a_declaration(tmp_path):
    shifted = np.eye(4)
    shifted[2, 3] = 7
    path = nifti(tmp_path / "a.nii", np.ones((4, 4, 4), np.int16), qform=np.eye(4), sform=shifted)
    with pytest.raises(Refusal, match=r"7\.0 mm apart.*nifti_transform"):
        read_volume(path)
    assert [read_volume(path, transform=form).origin_mm[2] for form in ("qform", "sform")] == [0, 7]


def test_rounding_noise_is_repaired_and_shear_refused(tmp_path):
    array, skewed = np.ones((4, 4, 4), np.int16), np.eye(4)
    skewed[0, 1] = 3e-4
    direction = np.reshape(
        read_volume(nifti(tmp_path / "a.nii", array, qform=np.eye(4), sform=skewed)).direction, (3, 3)
    )
    assert np.allclose(direction @ direction.T, np.eye(3), atol=1e-12)
    skewed[0, 1] = 0.2
    with pytest.raises(Refusal, match=r"sheared by 11\.3°"):
        read_volume(nifti(tmp_path / "b.nii", array, sform=skewed))


def test_no_transform_needs_a_declaration(tmp_path):
    path = nifti(tmp_path / "a.nii", np.ones((4, 4, 4), np.int16))
    with pytest.raises(Refusal, match="neither a qform nor an sform"):
        read_volume(path)
    assert same(read_volume(path, transform="pixdim"), Volume.from_sitk(sitk.ReadImage(path)))


def test_units_become_millimetres_and_scaling_is_applied(tmp_path):
    affine = np.diag([0.001, 0.002, 0.003, 1])
    path = nifti(tmp_path / "a.nii", np.ones((4, 4, 4), np.int16), sform=affine, qform=affine, unit="meter")
    data = bytearray(path.read_bytes())
    data[112:120] = np.array([0.5, 10], "<f4").tobytes()
    path.write_bytes(data)
    volume = read_volume(path)
    assert volume.spacing_mm == pytest.approx((1, 2, 3))
    assert (volume.array == 10.5).all()


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_four_dimensions_need_a_frame_unless_there_is_one(tmp_path, suffix):
    frames = [noise(seed) for seed in range(3)]
    sitk.WriteImage(sitk.JoinSeries([frame.to_sitk() for frame in frames]), tmp_path / f"a{suffix}")
    sitk.WriteImage(sitk.JoinSeries([frames[0].to_sitk()]), tmp_path / f"b{suffix}")
    with pytest.raises(Refusal, match="four-dimensional, with 3 frames"):
        read_volume(tmp_path / f"a{suffix}")
    assert same(read_volume(tmp_path / f"a{suffix}", frame=2), frames[2])
    assert same(read_volume(tmp_path / f"b{suffix}"), frames[0])


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_colour_is_refused(tmp_path, suffix):
    sitk.WriteImage(sitk.Image([4, 4, 4], sitk.sitkVectorUInt8, 3), tmp_path / f"a{suffix}")
    with pytest.raises(Refusal, match="colour"):
        read_volume(tmp_path / f"a{suffix}")


def test_huge_headers_are_refused_before_allocating(tmp_path):
    header = (
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 30000 30000 30000\nendian: little\nencoding: raw\n\n"
    )
    (tmp_path / "a.nrrd").write_text(header)
    data = bytearray(nifti(tmp_path / "a.nii", np.ones((4, 4, 4), np.int16), sform=np.eye(4)).read_bytes())
    data[42:48] = np.full(3, 30000, "<i2").tobytes()
    (tmp_path / "a.nii").write_bytes(data)
    for name in ("a.nrrd", "a.nii"):
        with pytest.raises(Refusal, match="declares 30000 × 30000 × 30000 voxels"):
            read_volume(tmp_path / name)


def test_a_header_cannot_point_outside_its_folder(tmp_path):
    (tmp_path / "secret").write_bytes(bytes(8))
    (tmp_path / "in").mkdir()
    header = "NDims = 3\nDimSize = 2 2 2\nElementType = MET_UCHAR\nElementDataFile = ../secret\n"
    (tmp_path / "in/a.mhd").write_text(header)
    with pytest.raises(Refusal, match="another folder"):
        read_volume(tmp_path / "in/a.mhd")


def test_a_crash_is_a_refusal_but_a_kill_is_not():
    with pytest.raises(Refusal, match="crashed its decoder"):
        isolated(lambda: os.kill(os.getpid(), signal.SIGSEGV))
    with pytest.raises(InterruptedError):
        isolated(lambda: os.kill(os.getpid(), signal.SIGKILL))


def test_a_worker_of_a_pool_can_read_nrrd(tmp_path):
    """PyRadiomics' own batch example uses such a pool, whose workers may not start a `Process`."""
    voxels = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    sitk.WriteImage(sitk.GetImageFromArray(voxels), tmp_path / "a.nrrd")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply(read_volume, [tmp_path / "a.nrrd"]).array, voxels)


def test_an_archive_that_expands_too_far_is_refused_unread(tmp_path):
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", b"x")
        archive.filelist[0].file_size = 2**31 - 2
    with path.open("rb") as stream, pytest.raises(Refusal, match="expands to 1 files and 2,047 MiB"):
        Archive(stream, path.stat().st_size)


def test_transform_files_move_points_as_itk_does(tmp_path):
    transform = sitk.Euler3DTransform((5, 6, 7), 0.1, -0.2, 0.3, (1, 2, 3))
    sitk.WriteTransform(transform, tmp_path / "a.tfm")
    assert (read_transform(tmp_path / "a.tfm") @ [9, -4, 2, 1])[:3] == pytest.approx(
        transform.TransformPoint((9, -4, 2))
    )
    sitk.WriteTransform(sitk.BSplineTransform(3), tmp_path / "b.tfm")
    with pytest.raises(Refusal, match="not a linear"):
        read_transform(tmp_path / "b.tfm")


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([0, 255, 255], {}, [0, 1, 1]),
        ([0, 1 / 255, np.nan], {}, [0, 1, 0]),
        ([1, 2, 4], {"wanted": (1, 4)}, [1, 0, 1]),
        ([0, 0.99999, 2.00001], {"wanted": (2,)}, [0, 0, 1]),
        ([0.2, 0.5, 0.9], {"threshold": 0.5}, [0, 1, 1]),
        ([0, 0.2, 0.2], {"threshold": 0.5}, [0, 0, 0]),
        ([0, 255, 0], {"wanted": (1,), "named": True}, [0, 1, 0]),
        ([0, 1, 2], {}, r"several labels \(1, 2\)"),
        ([0, 1, 4], {"wanted": (2,)}, r"no label 2 \(found 1, 4\)"),
        ([0.2, 0.5, 0.9], {}, "threshold"),
    ],
)
def test_label_maps(values, options, expected):
    labels, options = Volume(np.array([[values]])), {"wanted": (), "threshold": None} | options
    if isinstance(expected, str):
        with pytest.raises(Refusal, match=expected):
            label_maps.select(labels, **options)
    else:
        assert label_maps.select(labels, **options)[0].array.ravel().tolist() == expected
