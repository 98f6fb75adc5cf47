"""Writes synthetic DICOM from Volumes: image series, structure sets, segmentations and registrations.

    ct = write_series(folder / "ct", image, subject="P1", modality="CT")
    write_rtstruct(folder / "rs.dcm", ct, {"GTV": mask})
    mr = write_series(folder / "t1", other, subject="P1", SeriesDescription="t1_mprage")
    write_registration(folder / "reg.dcm", fixed=ct, moving=mr, matrix=mr_to_ct)

UIDs are derived from the subject and the folder's name, so every run writes the same bytes.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.dataset import FileMetaDataset
from pydicom.pixels import pack_bits
from skimage.measure import find_contours

from radlake.imaging.geometry import Grid, moved
from radlake.imaging.volume import Volume

IMAGE_CLASSES = {
    "MR": uid.MRImageStorage,
    "CT": uid.CTImageStorage,
    "PT": uid.PositronEmissionTomographyImageStorage,
    "NM": uid.NuclearMedicineImageStorage,
    "MG": uid.DigitalMammographyXRayImageStorageForPresentation,
    "DX": uid.DigitalXRayImageStorageForPresentation,
}


@dataclass
class Series:
    """What was written; `files` and `instances` are in slice order."""

    subject: str
    uid: str
    frame: str
    volume: Volume
    files: list[Path]
    instances: list[str]


def make_uid(*parts):
    return uid.generate_uid(entropy_srcs=[repr(parts)])


def item(**tags):
    dataset = Dataset()
    for keyword, value in tags.items():
        setattr(dataset, keyword, value)
    return dataset


def decimals(values):
    return [f"{value:.9g}" for value in np.ravel(values)]


def save(path, sop_class, subject, **tags):
    path = Path(path)
    identity = {
        "SOPClassUID": sop_class,
        "SOPInstanceUID": make_uid(subject, path.name),
        "SeriesInstanceUID": make_uid(subject, path.name, "series"),
        "StudyInstanceUID": make_uid(subject, "study"),
        "PatientID": subject,
    }
    dataset = item(**identity | tags)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def position(volume, z):
    return decimals(moved(np.array([[0.0, 0.0, z]]), Grid.of(volume).affine))


def orientation(volume):
    return decimals(np.reshape(volume.direction, (3, 3)).T[:2])


def write_series(folder, volume, *, subject, modality="MR", frame=None, series=None, per_slice=None, **tags):
    """Write one file per slice, with voxels rounded to int16.

    `frame` is a FrameOfReferenceUID to share (such as `ct.frame`); by default the series has its own.
    `tags` are DICOM keywords, and `per_slice(z)` may return more of them for each slice.
    """
    folder = Path(folder)
    series = series or make_uid(subject, folder.name)
    frame = frame or make_uid(series, "frame")
    written = Series(subject, series, frame, volume, [], [])
    for z, pixels in enumerate(np.rint(volume.array).astype("<i2")):
        written.instances.append(make_uid(series, folder.name, z))
        standard = {
            "SOPInstanceUID": written.instances[-1],
            "SeriesInstanceUID": series,
            "FrameOfReferenceUID": frame,
            "Modality": modality,
            "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
            "InstanceNumber": z + 1,
            "ImagePositionPatient": position(volume, z),
            "ImageOrientationPatient": orientation(volume),
            "PixelSpacing": decimals(volume.spacing_mm[1::-1]),
            "SliceThickness": decimals(volume.spacing_mm[2])[0],
            "PixelData": pixels.tobytes(),
        }
        own = per_slice(z) if per_slice else {}
        every = pixel_tags(pixels.shape, bits=16, signed=1) | standard | tags | own
        written.files.append(save(folder / f"{z:04}.dcm", IMAGE_CLASSES[modality], subject, **every))
    return written


def pet_tags(dose=3.5e8, half_life=6586.2, injected="100000", **tags):
    """Tags of a PET in Bq/ml, of 70 kg, begun an hour after the injection. A value of None removes a tag."""
    tracer = {"RadionuclideTotalDose": dose, "RadionuclideHalfLife": half_life}
    tracer["RadiopharmaceuticalStartDateTime" if len(injected) > 6 else "RadiopharmaceuticalStartTime"] = (
        injected
    )
    return {
        **{
            "Units": "BQML",
            "DecayCorrection": "START",
            "CorrectedImage": ["DECY", "ATTN"],
            "RescaleSlope": 1,
        },
        **{"SeriesDate": "20200102", "SeriesTime": "110000", "AcquisitionDate": "20200102"},
        **{"AcquisitionTime": "110000", "ActualFrameDuration": 120_000, "FrameReferenceTime": 60_000},
        **{"PatientWeight": 70, "PatientSize": 1.75, "PatientSex": "F"},
        "RadiopharmaceuticalInformationSequence": [item(**tracer)],
    } | tags


def rewrite(files, change):
    """Apply a function to the dataset of each file."""
    for file in files:
        dataset = dcmread(file)
        change(dataset)
        dataset.save_as(file)


def write_enhanced(path, volumes, *, subject, per_volume=None, shared=None, **tags):
    """Write Volumes as the frames of one enhanced MR file, slice by slice.

    `per_volume` holds functional groups for each volume, and `shared` those for all, as {sequence: tags}.
    """

    def groups(macros):
        return item(**{name: [item(**values)] for name, values in macros.items()})

    grid = volumes[0]
    order = [(z, n) for z in range(len(grid.array)) for n in range(len(volumes))]
    common = {
        "PlaneOrientationSequence": {"ImageOrientationPatient": orientation(grid)},
        "PixelMeasuresSequence": {
            "PixelSpacing": decimals(grid.spacing_mm[1::-1]),
            "SliceThickness": grid.spacing_mm[2],
        },
    }
    frames = [
        {"PlanePositionSequence": {"ImagePositionPatient": position(grid, z)}} | (per_volume or [{}])[n]
        for z, n in order
    ]
    standard = {
        "Modality": "MR",
        "ImageType": ["ORIGINAL", "PRIMARY", "M", "NONE"],
        "NumberOfFrames": len(order),
        "SharedFunctionalGroupsSequence": [groups(common | (shared or {}))],
        "PerFrameFunctionalGroupsSequence": [groups(frame) for frame in frames],
        "PixelData": np.array([volumes[n].array[z] for z, n in order], "<i2").tobytes(),
    }
    every = pixel_tags(grid.array.shape[1:], bits=16, signed=1) | standard | tags
    return save(path, uid.EnhancedMRImageStorage, subject, **every)


def pixel_tags(shape, *, bits, signed):
    return {
        "Rows": shape[0],
        "Columns": shape[1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": signed,
    }


def outlines(mask):
    """Trace a mask's slices; returns (geometric type, n × 3 points in mm) pairs."""
    affine = Grid.of(mask).affine
    return [
        ("CLOSED_PLANAR", moved(np.column_stack([ring[:-1, ::-1] - 1, np.full(len(ring) - 1, z)]), affine))
        for z, plane in enumerate(mask.array)
        if plane.any()
        for ring in find_contours(np.pad(plane, 1).astype(float), 0.5)
    ]


def write_rtstruct(path, series, regions, *, referenced=None, instances=None, **tags):
    """Write named regions, each a mask Volume or a list like that of `outlines`.

    Outlines are listed in the reverse order of their names. `referenced` and `instances` replace the
    UIDs of the series and its slices.
    """
    images = [
        item(ReferencedSOPInstanceUID=one) for one in (series.instances if instances is None else instances)
    ]
    link = item(SeriesInstanceUID=referenced or series.uid, ContourImageSequence=images)
    study = item(RTReferencedSeriesSequence=[link])
    names, contours = [], []
    for number, (name, region) in enumerate(regions.items(), start=1):
        names.append(item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=series.frame))
        drawn = [
            item(ContourGeometricType=kind, NumberOfContourPoints=len(points), ContourData=decimals(points))
            for kind, points in (outlines(region) if isinstance(region, Volume) else region)
        ]
        contours.insert(0, item(ReferencedROINumber=number, ContourSequence=drawn))
    return save(
        path,
        uid.RTStructureSetStorage,
        series.subject,
        Modality="RTSTRUCT",
        ReferencedFrameOfReferenceSequence=[
            item(FrameOfReferenceUID=series.frame, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=names,
        ROIContourSequence=contours,
        **tags,
    )


def write_seg(path, series, segments, *, fractional=False):
    """Write named mask Volumes, leaving out empty frames and storing the rest in reverse order."""
    grid = next(iter(segments.values()))
    frames = [
        (number, z, plane)
        for number, mask in enumerate(segments.values(), start=1)
        for z, plane in enumerate(mask.array)
        if plane.any()
    ][::-1]
    pixels = np.array([plane for _, _, plane in frames])
    measures = item(
        PixelSpacing=decimals(grid.spacing_mm[1::-1]), SliceThickness=decimals(grid.spacing_mm[2])[0]
    )
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=orientation(grid))],
        PixelMeasuresSequence=[measures],
    )
    return save(
        path,
        uid.SegmentationStorage,
        series.subject,
        Modality="SEG",
        FrameOfReferenceUID=series.frame,
        ReferencedSeriesSequence=[item(SeriesInstanceUID=series.uid)],
        SegmentationType="FRACTIONAL" if fractional else "BINARY",
        MaximumFractionalValue=255,
        SegmentSequence=[
            item(SegmentNumber=n, SegmentLabel=name) for n, name in enumerate(segments, start=1)
        ],
        NumberOfFrames=len(frames),
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[
            item(
                PlanePositionSequence=[item(ImagePositionPatient=position(grid, z))],
                SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)],
            )
            for number, z, _ in frames
        ],
        PixelData=np.rint(pixels * 255).astype(np.uint8).tobytes() if fractional else pack_bits(pixels),
        **pixel_tags(pixels.shape[1:], bits=8 if fractional else 1, signed=0),
    )


def write_registration(path, *, fixed, moving, matrix):
    """Write a spatial registration whose 4 × 4 `matrix` takes points of `moving` to the frame of `fixed`."""

    def registration(series, values):
        step = item(
            FrameOfReferenceTransformationMatrixType="RIGID",
            FrameOfReferenceTransformationMatrix=decimals(values),
        )
        return item(
            FrameOfReferenceUID=series.frame, MatrixRegistrationSequence=[item(MatrixSequence=[step])]
        )

    return save(
        path,
        uid.SpatialRegistrationStorage,
        fixed.subject,
        Modality="REG",
        FrameOfReferenceUID=fixed.frame,
        RegistrationSequence=[registration(fixed, np.eye(4)), registration(moving, matrix)],
    )
