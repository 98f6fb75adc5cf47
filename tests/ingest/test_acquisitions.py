"""A volume is one acquisition in one unit: synthetic series that must be split, joined or mapped."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest
from pydicom import uid

from radlake.errors import StudyError
from tests.ingest.harness import Site, box, noise, same
from tests.synthetic_dicom import (
    decimals,
    item,
    make_uid,
    outlines,
    pet_tags,
    pixel_tags,
    rewrite,
    save,
    write_enhanced,
    write_rtstruct,
    write_series,
)

IMAGE, OTHER = noise(shape=(6, 8, 10)), noise(1, shape=(6, 8, 10))
SHIFTED = replace(OTHER, origin_mm=(-5.0, 3.0, 11.0))
CT, T1 = {"modality": "CT"}, {"SeriesDescription": "t1_se"}


def part(volume, start, stop):
    return replace(volume, array=volume.array[start:stop], origin_mm=(-5.0, 3.0, 10.0 + 2 * start))


def mapping(slope, unit="1", first=0, last=4095, **tags):
    bounds = item(MeasurementUnitsCodeSequence=[item(CodeValue=unit)], **tags)
    bounds.add_new("RealWorldValueFirstValueMapped", "US", first)
    bounds.add_new("RealWorldValueLastValueMapped", "US", last)
    if slope:
        bounds.RealWorldValueSlope, bounds.RealWorldValueIntercept = slope, 0.0
    return bounds


def writer(site):
    folders = iter(range(1000))

    def write(subject, volume=IMAGE, **tags):
        together = {"series": make_uid(subject), "frame": "1.2"} | tags
        return write_series(site.folder / subject / str(next(folders)), volume, subject=subject, **together)

    return write


def write_mixed(site, write):
    write("interleaved", **CT, AcquisitionNumber=1), write("interleaved", SHIFTED, **CT, AcquisitionNumber=2)
    write("timed", **CT, AcquisitionTime="100000"), write("timed", SHIFTED, **CT, AcquisitionTime="100045")
    write("kernels", **CT, ConvolutionKernel="B30f"), write("kernels", OTHER, **CT, ConvolutionKernel="B70f")
    (
        write("coverage", **CT, AcquisitionNumber=1),
        write("coverage", part(OTHER, 1, 4), **CT, AcquisitionNumber=2),
    )
    write("halves", **CT, per_slice=lambda z: {"KVP": 80 if z < 3 else 140})
    write("filters", **CT, FilterType="A", DataCollectionDiameter=500)
    write("filters", OTHER, **CT, FilterType="B", DataCollectionDiameter=320)
    write("station", **CT, per_slice=lambda z: {"StationName": f"secret{z // 3}"})
    write("numbered", **T1), write("numbered", OTHER, **T1, per_slice=lambda z: {"InstanceNumber": 7 + z})
    write("narrower", **CT, per_slice=lambda z: {"PixelSpacing": [0.9, 0.9]} if z == 5 else {})
    write(
        "unplaced",
        **CT,
        ImageType=["DERIVED"],
        per_slice=lambda z: {} if z else {"ImagePositionPatient": None},
    )
    for volume, b, first in ((IMAGE, 0, 7), (OTHER, 800, 1)):
        write("dwi", volume, SeriesDescription="dwi", DiffusionBValue=b, InstanceNumber=first)
        files = write("siemens", volume, SeriesDescription="dwi", Manufacturer="SIEMENS").files
        rewrite(files, lambda dataset, b=b: dataset.add_new(0x0019100C, "UN", f"{b:<4}".encode()))
    groups = [{"MRDiffusionSequence": {"DiffusionBValue": b}} for b in (800, 0)]
    write_enhanced(
        site.folder / "dwi.dcm",
        [OTHER, IMAGE],
        subject="enhanced",
        per_volume=groups,
        SeriesDescription="dwi",
    )


def write_whole(write):
    write(
        "packets", **T1, per_slice=lambda z: {"AcquisitionNumber": z % 2, "AcquisitionTime": f"100{z % 2}00"}
    )
    write("junction", part(IMAGE, 0, 3), **CT, AcquisitionNumber=1)
    later = IMAGE.with_array(np.concatenate([OTHER.array[:3], IMAGE.array[3:]]))
    write("junction", part(later, 2, 6), **CT, AcquisitionNumber=2)
    for keywords in (["Series"], ["Series", "Study"]):
        uids = lambda z, keywords=keywords: {f"{k}InstanceUID": make_uid(k, z) for k in keywords}  # noqa: E731
        write(f"broken{len(keywords)}", **CT, StationName="one", per_slice=uids)
    write("frames", **CT, per_slice=lambda z: {"FrameOfReferenceUID": make_uid(z)})
    write("stripped", **CT, SeriesInstanceUID=None)
    write("cut", **CT, per_slice=lambda z: {"SeriesInstanceUID": make_uid(z // 4)})
    write("shared", **T1, SeriesNumber=1)
    second = write("shared", OTHER, SeriesDescription="t2_tse", SeriesNumber=2)
    write_rtstruct(second.files[0].with_name("rs"), second, {"GTV": box(OTHER)})
    for subject, positions in (("cine", range(6)), ("repeated", [*range(6), 2])):
        for number, z in enumerate(positions):
            for trigger, volume in ((0, OTHER if number == 6 else IMAGE), (300 + z, OTHER)):
                own = {"series": make_uid(number), "SeriesNumber": number, "RepetitionTime": 30 + 4 * z}
                write(
                    subject,
                    part(volume, z, z + 1),
                    SeriesDescription=f"cine {'abcdef'[z]}",
                    TriggerTime=trigger,
                    **own,
                )


def write_values(site, write):
    write("real", **T1, RealWorldValueMappingSequence=[mapping(2.5, "um2/s")])
    write(
        "both",
        **CT,
        RescaleSlope=1,
        RescaleIntercept=-1024,
        RealWorldValueMappingSequence=[mapping(0.5, "mg/mL")],
    )
    write("pieces", **T1, RealWorldValueMappingSequence=[mapping(1.0, last=499), mapping(2.0, first=500)])
    squares = mapping(None, last=999, RealWorldValueLUTData=[float(value**2) for value in range(1000)])
    write("listed", **T1, RealWorldValueMappingSequence=[squares])
    write("units", **T1, RealWorldValueMappingSequence=[mapping(1.0, "ms"), mapping(0.001, "s")])
    lut = item(ModalityLUTType="HU")
    lut.add_new("LUTDescriptor", "US", [800, 100, 16])
    lut.add_new("LUTData", "OW", (3 * np.arange(800, dtype="<u2")).tobytes())
    write("lut", **CT, ModalityLUTSequence=[lut])
    write("pet", modality="PT", **pet_tags())
    write("pet", OTHER, modality="PT", series="1.3", **pet_tags(Units="PROPCNTS", CorrectedImage="DECY"))
    write("weightless", modality="PT", **pet_tags(PatientWeight=None))
    flat = {"ImagePositionPatient": None, "ImageOrientationPatient": None, "PixelSpacing": None}
    flat |= {"ImagerPixelSpacing": [0.1, 0.2], "BitsStored": 12, "HighBit": 11, "PixelRepresentation": 0}
    write("mammogram", part(IMAGE, 0, 1), modality="MG", **flat)
    write("inverse", part(IMAGE, 0, 1), modality="MG", **flat, PhotometricInterpretation="MONOCHROME1")
    write("radiograph", part(IMAGE, 0, 1), modality="DX", **flat)
    detector = item(ImagePositionPatient=[-5, 3, 20], ImageOrientationPatient=[1, 0, 0, 0, 1, 0])
    for subject, kind in (("spect", "RECON TOMO"), ("planar", "TOMO")):
        spect = {"Modality": "NM", "ImageType": ["ORIGINAL", "PRIMARY", kind], "NumberOfFrames": 6}
        spect |= {"DetectorInformationSequence": [detector], "SliceVector": [*range(1, 7)]}
        spect |= {
            "PixelSpacing": [1, 0.8],
            "SpacingBetweenSlices": -2,
            "PixelData": IMAGE.array[::-1].tobytes(),
        }
        spect |= pixel_tags((8, 10), bits=16, signed=1)
        save(site.folder / subject, uid.NuclearMedicineImageStorage, subject, **spect)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("acquisitions"))
    write = writer(site)
    write_mixed(site, write), write_whole(write), write_values(site, write)
    return site.run(sequences={"DWI": "dwi"})


@pytest.fixture(scope="module")
def scans(site):
    return site.scans()


@pytest.mark.parametrize(
    "name",
    ["packets/T1w", "spect/NM", "shared/T1w"]
    + [f"{one}/CT" for one in ("junction", "broken1", "broken2", "frames", "stripped", "cut")],
)
def test_one_acquisition_gives_its_voxels(scans, name):
    assert same(scans[name], IMAGE)


def test_series_under_one_uid_are_told_apart_with_their_outlines(site, scans):
    assert same(scans["shared/T2w"], OTHER)
    assert list(site.masks()) == ["shared/T2w"]


@pytest.mark.parametrize(
    ("subject", "status", "reason"),
    [
        ("interleaved", "refused", r"2 volumes, which differ in AcquisitionNumber \(1, 2\)"),
        ("timed", "refused", r"differ in AcquisitionTime \(100000, 100045\)"),
        ("kernels", "refused", r"differ in ConvolutionKernel \('B30f', 'B70f'\)"),
        (
            "coverage",
            "refused",
            r"2 different images at .* 12 mm but 1 at another.*AcquisitionNumber \(1, 2\)",
        ),
        ("halves", "refused", r"differ in KVP \(80, 140\), so they are not one acquisition"),
        ("filters", "refused", "differ in DataCollectionDiameter, FilterType"),
        ("station", "refused", "differ in StationName"),
        ("numbered", "refused", "InstanceNumber alone cannot order them"),
        ("narrower", "refused", "differ in PixelSpacing"),
        ("unplaced", "refused", "some of its slices have no ImagePositionPatient"),
        ("dwi", "refused", r"differ in DiffusionBValue \(0, 800\)"),
        ("repeated", "refused", "the slice at 14 mm was repeated, with SeriesNumber 2 and 6"),
        ("units", "refused", r"several units \(ms, s\)"),
        ("weightless", "refused", "cannot be converted to SUV: it has no PatientWeight"),
        ("radiograph", "ignored", "list that under the source's 'modality'"),
        ("planar", "ignored", "no ImagePositionPatient"),
    ],
)
def test_anything_else_is_named(site, scans, subject, status, reason):
    assert site.says(status, rf"^{subject} .*{reason}")
    assert not [name for name in scans if name.startswith(f"{subject}/")]


def test_what_is_compared_is_not_stored(site):
    assert not site.mentions("secret")


def test_every_mapping_of_stored_values(site, scans):
    stored = IMAGE.array.astype(float)
    units = {row["subject"]: row["unit"] for row in site.rows("scans")}
    lut = pydicom.dcmread(next(site.folder.glob("lut/*/0000.dcm")))
    for name, unit, expected in (
        ("real/T1w", "um2/s", 2.5 * stored),
        ("both/CT", "mg/mL", 0.5 * stored),
        ("pieces/T1w", None, np.where(stored < 500, stored, 2 * stored)),
        ("listed/T1w", None, stored**2),
        ("lut/CT", "HU", pydicom.pixels.apply_modality_lut(IMAGE.array, lut)),
        ("pet/PT", "SUVbw", stored * 70_000 / (3.5e8 * 0.5 ** (3600 / 6586.2))),
        ("mammogram/MG", "for presentation", stored[:1]),
        ("inverse/MG", "for presentation", 4095 - stored[:1]),
        ("spect/NM", "CNTS", stored),
    ):
        assert np.allclose(scans[name].array, expected, rtol=1e-6), name
        assert units[name.split("/")[0]] == unit
    assert scans["mammogram/MG"].spacing_mm == (0.2, 0.1, 1)
    assert site.says("ignored", "^pet .*no attenuation correction")


def test_volumes_are_counted_by_what_differs(site):
    other = Site(site.root).run("counted", sequences={"DWI": "dwi"}, phases={"A": 0, "B": 1}, prefer="latest")
    scans = other.scans()
    for name in ("dwi/DWI", "siemens/DWI", "enhanced/DWI", "cine/cine"):
        assert same(scans[f"{name}/A"], IMAGE)
        assert same(scans[f"{name}/B"], OTHER)
    for name in ("interleaved/CT", "timed/CT"):
        assert same(scans[f"{name}/A"], IMAGE)
        assert same(scans[f"{name}/B"], SHIFTED)
    assert np.array_equal(scans["repeated/cine/A"].array[1:3], [IMAGE.array[1], OTHER.array[2]])
    assert other.says("refused", r"^kernels .*'phases', such as \{A: \{ConvolutionKernel")


def test_volumes_are_selected_by_attribute(site):
    select = {"AcquisitionNumber": 2, "ConvolutionKernel": "b70f", "DataCollectionDiameter": "320.0"}
    rules = {"select": select, "may_vary": "StationName", "phases": {"high": {"DiffusionBValue": 800}}}
    scans = Site(site.root).run("selected", sequences={"DWI": "dwi"}, **rules).scans()
    for name in ("kernels/CT", "filters/CT", "dwi/DWI/high", "enhanced/DWI/high"):
        assert same(scans[name], OTHER)
    assert same(scans["interleaved/CT"], SHIFTED)
    assert same(scans["coverage/CT"], part(OTHER, 1, 4))
    assert same(scans["station/CT"], IMAGE)


@pytest.mark.parametrize(
    ("select", "message"),
    [
        ({"AquisitionNumber": 1}, "such as 'AcquisitionNumber'"),
        ({"PatientName": "x"}, "cannot be selected by"),
    ],
)
def test_a_selection_that_could_match_nothing_is_an_error(tmp_path, select, message):
    with pytest.raises(StudyError, match=message):
        Site(tmp_path).run(select=select)


def test_correcting_a_tilt_keeps_all_anatomy(tmp_path):
    site, lesion = Site(tmp_path), box(IMAGE, (3, 6), (6, 8), (2, 6))
    shear = lambda z: {"ImagePositionPatient": decimals([-5, 3 + 2 * z, 10 + 2 * z])}  # noqa: E731
    series = write_series(site.folder, IMAGE, subject="P", **CT, per_slice=shear)
    rings = [(kind, np.add(ring, (0, ring[0, 2] - 10, 0))) for kind, ring in outlines(lesion)]
    write_rtstruct(site.folder / "rs", series, {"GTV": rings})
    site.run(resample_slices=True)
    image, mask = site.scans()["P/CT"], site.masks()["P/CT"]
    assert np.array_equal(image.array[mask.array > 0], IMAGE.array[lesion.array > 0])
