"""One synthetic delivery with a subject for each awkward way of storing a series."""

import random
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from pydicom import uid
from scipy.spatial.transform import Rotation

from tests.ingest.harness import Site, box, noise, same
from tests.synthetic_dicom import decimals, make_uid, rewrite, save, write_rtstruct, write_series

IMAGE, OTHER = noise(), noise(1)
SAGITTAL = noise(direction=tuple(Rotation.from_euler("yz", [80, 12], degrees=True).as_matrix().ravel()))
RAMP = IMAGE.with_array(np.indices(IMAGE.array.shape)[0] * 20 + np.indices(IMAGE.array.shape)[1] * 10)
SYNTAXES = {"rle": uid.RLELossless, "jpeg-ls": uid.JPEGLSLossless}


def writer(site):
    def write(subject, volume=IMAGE, folder="a", **tags):
        tags = {"SeriesDescription": "t1_se"} | tags
        return write_series(site.folder / subject / folder, volume, subject=subject, **tags)

    return write


def at(x=-5.0, y=3.0, z=10.0):
    return {"ImagePositionPatient": decimals([x, y, z])}


def write_repeats(write, subject, tags):
    for index, (volume, own) in enumerate(zip((IMAGE, OTHER), tags, strict=True)):
        write(subject, volume, f"{index}", series=make_uid(subject), frame="1.2", **own)


def write_storage(site, write):
    files = write("shuffled", per_slice=lambda z: {"InstanceNumber": 5 * z % 8}).files
    for file, name in zip(files, random.Random(0).sample(range(99), 8), strict=True):
        file.rename(site.folder / f"IM{name}")
    for file in write("bare").files:
        data = file.read_bytes()
        file.write_bytes(data[144 + int.from_bytes(data[140:144], "little") :])
    for name, syntax in SYNTAXES.items():
        rewrite(write(name).files, lambda dataset, syntax=syntax: dataset.compress(syntax))
    deflated, video = uid.DeflatedExplicitVRLittleEndian, uid.MPEG2MPML
    rewrite(
        write("deflated").files, lambda dataset: setattr(dataset.file_meta, "TransferSyntaxUID", deflated)
    )
    files = write("video").files
    rewrite(files, lambda dataset: dataset.compress(uid.RLELossless))
    rewrite(files, lambda dataset: setattr(dataset.file_meta, "TransferSyntaxUID", video))
    with zipfile.ZipFile(site.folder / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in write("zipped").files:
            archive.writestr(f"../../{file.name}", file.read_bytes())
    shutil.rmtree(site.folder / "zipped")
    shutil.copytree(write("twice").files[0].parent, site.folder / "twice/copy")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("series"))
    write = writer(site)
    write_storage(site, write)
    write("sagittal", SAGITTAL)
    write("scaled", per_slice=lambda z: {"RescaleSlope": 0.25 * (z + 1), "RescaleIntercept": -z})
    write(
        "rounded", replace(IMAGE, spacing_mm=(0.8, 1, 0.625)), per_slice=lambda z: at(z=round(z * 0.625, 1))
    )
    write("current", modality="CT", per_slice=lambda z: {"XRayTubeCurrent": z, "AcquisitionNumber": z // 3})
    write("pet", modality="PT", Units="GML", RescaleSlope=0.5, RescaleIntercept=0)
    write("gap", RAMP).files[3].unlink()
    write("uneven", per_slice=lambda z: at(z=10 + 2 * z + 0.9 * (z > 4)))
    write("tilted", RAMP, modality="CT", per_slice=lambda z: at(y=3 + z, z=10 + 2 * z))
    write("announced", ImagesInAcquisition=20)
    for file in write("sparse").files[1:6:2]:
        file.unlink()
    cut = write("cut").files[-1]
    cut.write_bytes(cut.read_bytes()[:-50])
    write("copying").files[-1].rename(site.folder / "copying/a/.0007.dcm.Xa81bQ")
    write("colour", PhotometricInterpretation="RGB")
    write_repeats(write, "echoes", [{"EchoTime": 10}, {"EchoTime": 25}])
    write_repeats(write, "phases", [{"TriggerTime": 300}, {"TriggerTime": 0}])
    write_repeats(write, "complex", [{"ImageType": ["ORIGINAL", "PRIMARY", kind]} for kind in "MP"])
    write("tie"), write("tie", OTHER, "b", SeriesNumber=9)
    write("volumetric", MRAcquisitionType="3D"), write("volumetric", OTHER, "b", MRAcquisitionType="2D")
    write("unknown", SeriesDescription="research 7")
    write("mixed", Manufacturer="SIEMENS", ManufacturerModelName="Skyra", MagneticFieldStrength=3)
    write("mixed", OTHER, "scout", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    save(site.folder / "mixed/report", uid.BasicTextSRStorage, "mixed", Modality="SR")
    (site.folder / "mixed/notes.txt").write_text("hello")
    (site.folder / "mixed/broken.dcm").write_bytes(bytes(128) + b"DICM" + bytes(range(200)))
    padded = IMAGE.with_array(np.where(np.arange(14) < 5, -2000, IMAGE.array))
    series = write(
        "padded", padded, modality="CT", RescaleIntercept=-1024, RescaleSlope=1, PixelPaddingValue=-2000
    )
    write_rtstruct(site.folder / "padded/rs", series, {"GTV": box(IMAGE)})
    return site.run()


@pytest.fixture(scope="module")
def scans(site):
    return site.scans()


@pytest.mark.parametrize(
    "name", ["shuffled", "bare", *SYNTAXES, "deflated", "zipped", "twice", "complex", "volumetric", "mixed"]
)
def test_every_storage_gives_the_plain_voxels(scans, name):
    assert same(scans[f"{name}/T1w"], IMAGE)


def test_an_archive_writes_nothing(site):
    assert not [*site.root.glob("*.dcm"), *site.root.parent.glob("*.dcm")]


def test_oblique_rectangular_slices_keep_their_plane(scans):
    assert same(scans["sagittal/T1w"], SAGITTAL)


def test_each_slice_has_its_own_scaling(scans):
    z = np.arange(8)[:, None, None]
    assert np.array_equal(scans["scaled/T1w"].array, IMAGE.array * 0.25 * (z + 1) - z)


def test_rounded_positions_and_tube_current_split_nothing(scans):
    assert scans["rounded/T1w"].spacing_mm[2] == pytest.approx(0.625, abs=0.01)
    assert same(scans["current/CT"], IMAGE)


def test_scanner_columns_and_pet_unit(site, scans):
    rows = {row["subject"]: row for row in site.rows("scans")}
    assert (rows["mixed"]["scanner"], rows["mixed"]["slice_thickness_mm"]) == ("SIEMENS Skyra 3 T", 2)
    assert (rows["mixed"]["contrast"], rows["mixed"]["sequence_evidence"]) == ("no", "description 't1_se'")
    assert rows["pet"]["unit"] == "SUVbw"
    assert np.array_equal(scans["pet/PT"].array, IMAGE.array / 2)


def test_ct_padding_is_in_no_statistic(site, scans):
    measured = IMAGE.array[..., 5:] - 1024
    assert np.array_equal(scans["padded/CT"].array[..., 5:], measured)
    assert scans["padded/CT"].array.min() == measured.min()
    assert same(site.masks()["padded/CT"], box(IMAGE, x=(5, 10)))


@pytest.mark.parametrize(
    ("subject", "status", "reason"),
    [
        ("gap", "refused", r"1 slice\(s\) are missing.* 4.00 mm between the slices at 14.00 and 18.00"),
        ("uneven", "refused", "unevenly spaced"),
        ("tilted", "refused", "sheared by 26.6°"),
        ("video", "refused", "encoding, MPEG2.* is not supported"),
        ("colour", "refused", "colour"),
        ("echoes", "refused", r"2 echoes \(10, 25 ms\)"),
        ("phases", "refused", r"2 volumes, which differ in TriggerTime \(0, 300\)"),
        ("tie", "refused", "several different images.*prefer"),
        ("announced", "waiting", "8 of the 20 images"),
        ("sparse", "waiting", r"3 slice\(s\) are missing"),
        ("cut", "waiting", "cut short"),
        ("copying", "waiting", "still being copied"),
        ("unknown", "ignored", "sequence is unknown .*research 7"),
    ],
)
def test_what_is_not_accepted_says_why(site, scans, subject, status, reason):
    assert site.says(status, rf"^{subject} .*{reason}")
    assert not [name for name in scans if name.startswith(subject)]


def test_strays_are_listed(site):
    for reason in (
        "a localiser",
        "not a scan: Basic Text SR",
        "mixed/notes.txt: not DICOM",
        "'prefer: .3d.'",
    ):
        assert site.says("ignored", reason)
    assert site.says("refused", "mixed/broken.dcm: .*corrupt")
    assert site.says("refused", "cut/a/0007.dcm: .*cut short")


def test_identical_images_of_two_subjects_are_flagged_without_naming_the_other(site):
    assert site.says("accepted", r"^twice/T1w: identical to the image of another subject; compare")


@pytest.fixture(scope="module")
def declared(site):
    other = Site(site.root)
    rules = {
        "resample_slices": True,
        "echo_ms": 25,
        "phases": {"ED": 0, "ES": 1},
        "prefer": "latest",
        "wait": False,
    }
    return other.run("declared", sequences={"DWI": "research*"}, **rules).scans()


def test_declared_rules_settle_what_was_refused(declared):
    for name in ("echoes/T1w", "tie/T1w", "phases/T1w/ED"):
        assert same(declared[name], OTHER)
    for name in ("phases/T1w/ES", "unknown/DWI", "announced/T1w"):
        assert same(declared[name], IMAGE)


def test_resampling_uses_true_positions(declared):
    assert same(declared["gap/T1w"], RAMP)
    z, y, _ = np.indices((8, 12 + 7, 14))
    measured = (y >= z) & (y < z + 12)
    assert np.array_equal(declared["tilted/CT"].array, np.where(measured, z * 20 + (y - z) * 10, 0))
