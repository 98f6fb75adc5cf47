"""DICOM segmentations: binary, fractional and label maps."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from radlake.errors import Refusal
from radlake.imaging.geometry import Floats, Grid, check_size
from radlake.imaging.volume import Volume
from radlake.keys import digest
from radlake.readers import dicom
from radlake.readers.dicom_pixels import pixel_digest, pixel_format, stored_frames
from radlake.readers.dicom_stacks import Frame, Layout, widened

OFF_SLICE = 0.1
STRIPED_FRAMES = 2
PADDING_WRITERS = ("OFFIS_DCMTK_360", "OFFIS_DCMTK_361")
"""These padded each binary frame to a whole byte, against the standard; early dcmqi used them."""
KINDS = ("BINARY", "FRACTIONAL", "LABELMAP")
_REQUIRED = ("SegmentationType", "SegmentSequence", "Rows", "Columns", "BitsAllocated")


def describe_seg(dataset: Dataset) -> dict[str, Any]:
    """List the series and frame that a segmentation refers to, and its segments."""
    if "PixelData" not in dataset:
        raise Refusal("it has no PixelData, so it is cut short; deliver it again")
    _check_segments(dataset)
    series = dataset.get("ReferencedSeriesSequence") or ()
    images = [image for one in series for image in one.get("ReferencedInstanceSequence") or ()]
    frame, owners = dicom.hashed(dataset, "FrameOfReferenceUID"), _owners(dataset)
    content = digest(pixel_digest(dataset.PixelData, pixel_format(dataset)), _frames(dataset), owners)
    label_map = dataset.SegmentationType == "LABELMAP"
    parts = [
        {
            "number": number,
            "name": dicom.text(segment, "SegmentLabel"),
            "frame": frame,
            "digest": digest(content, number) if label_map or number in owners else None,
        }
        for segment in dataset.SegmentSequence
        if (number := int(segment.SegmentNumber))
    ]
    return {
        "format": "SEG",
        "series": sorted({dicom.hashed(one, "SeriesInstanceUID") for one in series} - {""}),
        "instances": sorted({dicom.hashed(image, "ReferencedSOPInstanceUID") for image in images}),
        "frames": [frame] if frame else [],
        "parts": parts,
    }


def _check_segments(dataset: Dataset) -> None:
    for keyword in _REQUIRED:
        if not dataset.get(keyword):
            raise Refusal(f"it has no {keyword}; export it again")
    if (kind := dataset.SegmentationType) not in KINDS:
        raise Refusal(f"its SegmentationType is none of {', '.join(KINDS)}; export it as one of these")
    if kind == "FRACTIONAL" and not dataset.get("MaximumFractionalValue"):
        raise Refusal("it is fractional, but has no MaximumFractionalValue; export it again")
    numbers, owners = [one.get("SegmentNumber") for one in dataset.SegmentSequence], _owners(dataset)
    if (
        None in numbers
        or len(set(numbers)) < len(numbers)
        or (kind != "LABELMAP" and set(owners) - set(numbers))
    ):
        raise Refusal("its SegmentNumber and ReferencedSegmentNumber do not match; export it again")
    if len(owners) != (dicom.number(dataset, "NumberOfFrames") or 1):
        raise Refusal("its NumberOfFrames and PerFrameFunctionalGroupsSequence disagree; export it again")


def _owners(dataset: Dataset) -> list[float | None]:
    """Each frame's segment. A frame that names none can only belong to the file's only segment."""
    segments = dataset.SegmentSequence
    only = dicom.number(segments[0], "SegmentNumber") if len(segments) == 1 else None
    groups = dicom.frame_groups(dataset, "SegmentIdentificationSequence")
    return [dicom.number(group, "ReferencedSegmentNumber") or only for group in groups]


def _stored(dataset: Dataset) -> NDArray[Any]:
    """Decode the frames, once their length is what the header calls for."""
    if dataset.file_meta.TransferSyntaxUID.is_compressed:
        return stored_frames(dataset)
    shape = (int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
    check_size(shape, 1)
    length, expected = len(dataset.PixelData), math.ceil(math.prod(shape) * dataset.BitsAllocated / 8)
    fits = 0 <= length - expected <= 1
    padded = _padded_frames(dataset, shape)
    if padded is not None and not fits:
        return padded
    if not fits:
        raise Refusal(
            f"its PixelData has {length:,} bytes, where its NumberOfFrames, Rows, Columns and "
            f"BitsAllocated call for {expected:,}; export it again"
        )
    # With a few frames both layouts have the same length, and only the writer's name tells.
    if padded is not None and dicom.text(dataset.file_meta, "ImplementationVersionName") in PADDING_WRITERS:
        raise Refusal(
            "an old DCMTK wrote it, and its PixelData may or may not pad each frame to a whole byte; "
            "export it again with a current version"
        )
    return stored_frames(dataset)


def _padded_frames(dataset: Dataset, shape: tuple[int, int, int]) -> NDArray[Any] | None:
    """Read binary frames that each start on a whole byte, if the pixels can have been written so."""
    count, bits = shape[0], shape[1] * shape[2]
    size = count * math.ceil(bits / 8)
    if dataset.BitsAllocated != 1 or count == 1 or not bits % 8 or len(dataset.PixelData) != size + size % 2:
        return None
    data = np.frombuffer(dataset.PixelData, np.uint8, size).reshape(count, -1)
    frames = np.unpackbits(data, axis=1, bitorder="little")
    return None if frames[:, bits:].any() else frames[:, :bits].reshape(shape)


def _frames(dataset: Dataset) -> list[Frame]:
    columns = (
        [dicom.numbers(group, keyword) for group in dicom.frame_groups(dataset, macro)]
        for macro, keyword in (
            ("PlanePositionSequence", "ImagePositionPatient"),
            ("PlaneOrientationSequence", "ImageOrientationPatient"),
            ("PixelMeasuresSequence", "PixelSpacing"),
        )
    )
    frames = [Frame(*geometry) for geometry in zip(*columns, strict=True)]
    if not all(frame.is_placed and frame.is_parallel_to(frames[0]) for frame in frames):
        raise Refusal(
            "its frames lack an ImagePositionPatient, or do not share one ImageOrientationPatient and "
            "PixelSpacing; export it again"
        )
    return frames


def read_segment(dataset: Dataset, number: int, image: Layout, *, threshold: float | None) -> Volume:
    """Stack one segment's frames by position, on its own grid; omitted frames are background.

    Args:
        dataset: The segmentation.
        number: The segment's number.
        image: How its image is laid out. That slice spacing serves when the file states none, and
            frames may be sheared only if those slices were.
        threshold: For a fractional segment, the least fraction that counts as inside.
    """
    stored, frames = _stored(dataset), _frames(dataset)
    if dataset.SegmentationType == "LABELMAP":
        inside = stored == number
    else:
        own = np.flatnonzero([owner == number for owner in _owners(dataset)])
        inside, frames = _binary(dataset, stored[own], threshold), [frames[index] for index in own]
    axes = frames[0].axes()
    places = np.array([frame.position for frame in frames]) @ axes
    lowest = int(places[:, 2].argmin())
    places -= places[lowest]
    step = _step(dataset, places, image.grid, axes[:, 2])
    slices = np.rint(places[:, 2] / step).astype(int)
    drawn = [z for z, plane in zip(slices.tolist(), inside, strict=True) if plane.any()]
    if len(set(drawn)) < len(drawn):
        raise Refusal(
            "two of its frames have the same ImagePositionPatient and ReferencedSegmentNumber; "
            "export each phase or segment on its own"
        )
    shape = (int(slices.max()) + 1, *stored.shape[1:])
    grid = frames[lowest].grid(shape, step)
    offsets = places / grid.spacing_mm
    if np.abs(offsets[:, :2]).max() > OFF_SLICE:
        if not image.offsets:
            raise _irregular()
        grid, offsets = widened(grid, np.rint(offsets))
    check_size(grid.shape, 1)
    array = np.zeros(grid.shape, np.uint8)
    for (x, y, z), plane in zip(np.rint(offsets).astype(int), inside, strict=True):
        array[z, y : y + shape[1], x : x + shape[2]] |= plane
    return grid.filled(array)


def _irregular() -> Refusal:
    return Refusal(
        "its frames are unevenly spaced or sheared by their ImagePositionPatient; export it on the grid of "
        "its image"
    )


def _binary(dataset: Dataset, stored: Any, threshold: float | None) -> Any:
    if dataset.SegmentationType != "FRACTIONAL":
        if dataset.BitsAllocated > 1 and ((stored != 0) & (stored != stored.max())).any():
            raise Refusal("its SegmentationType is BINARY, but it holds several values; export it again")
        return stored != 0
    full = int(dataset.MaximumFractionalValue)
    if threshold is None and ((stored != 0) & (stored != full)).any():
        raise Refusal("it is a fractional segment; give the region a 'threshold', such as 0.5")
    return stored >= (threshold or 1) * full


def _step(dataset: Dataset, places: Floats, image: Grid, normal: Floats) -> float:
    """The slice spacing: as declared, or else the wider of its thickness and its image's that fits.

    A spacing that would leave a gap between every two frames yields to one that does not.
    """
    measures = dicom.frame_groups(dataset, "PixelMeasuresSequence")[0]
    along = int(np.abs(normal @ np.reshape(image.direction, (3, 3))).argmax())
    others = sorted([image.spacing_mm[along], *dicom.numbers(measures, "SliceThickness")], reverse=True)
    depths = np.unique(places[:, 2])
    fitting = [
        step
        for step in map(abs, [*dicom.numbers(measures, "SpacingBetweenSlices"), *others])
        if step and np.abs(depths / step - np.rint(depths / step)).max() <= OFF_SLICE
    ]
    if not fitting:
        raise _irregular()
    touching = [step for step in fitting if 1 in np.diff(np.rint(depths / step))]
    if not touching and len(depths) > STRIPED_FRAMES:
        raise Refusal(
            "no two of its frames touch by its SpacingBetweenSlices and ImagePositionPatient, which would "
            "give a striped mask; export it on the grid of its image"
        )
    return (touching or fitting)[0]
