"""DICOM segmentations: binary, fractional and label maps."""

from typing import Any

import numpy as np
from pydicom import Dataset

from radlake.errors import Refusal
from radlake.imaging.geometry import Floats, Grid, check_size
from radlake.imaging.volume import Volume
from radlake.keys import digest
from radlake.readers import dicom
from radlake.readers.dicom_pixels import pixel_digest, pixel_format, stored_frames
from radlake.readers.dicom_stacks import Frame

OFF_SLICE = 0.1


def describe_seg(dataset: Dataset) -> dict[str, Any]:
    """List the series and frame that a segmentation refers to, and its segments."""
    if "PixelData" not in dataset:
        raise Refusal("it is cut short; deliver it again")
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


def _owners(dataset: Dataset) -> list[float | None]:
    groups = dicom.frame_groups(dataset, "SegmentIdentificationSequence")
    return [dicom.number(group, "ReferencedSegmentNumber") for group in groups]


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
        raise Refusal("its frames have no position in the patient, or are not parallel; export it again")
    return frames


def read_segment(dataset: Dataset, number: int, image: Grid, *, threshold: float | None) -> Volume:
    """Stack one segment's frames by position, on its own grid; omitted frames are background.

    Args:
        dataset: The segmentation.
        number: The segment's number.
        image: The grid of its image, whose slice spacing serves when the file states none.
        threshold: For a fractional segment, the least fraction that counts as inside.
    """
    stored, frames = stored_frames(dataset), _frames(dataset)
    if dataset.SegmentationType == "LABELMAP":
        inside = stored == number
    else:
        own = np.flatnonzero([owner == number for owner in _owners(dataset)])
        inside, frames = _binary(dataset, stored[own], threshold), [frames[index] for index in own]
    axes = frames[0].axes()
    places = np.array([frame.position for frame in frames]) @ axes
    lowest = int(places[:, 2].argmin())
    places -= places[lowest]
    step = _step(dataset, places, image, axes[:, 2])
    slices = np.rint(places[:, 2] / step).astype(int)
    shape = (int(slices.max()) + 1, *stored.shape[1:])
    check_size(shape, 1)
    array = np.zeros(shape, np.uint8)
    for z, plane in zip(slices, inside, strict=True):
        array[z] |= plane
    return frames[lowest].grid(shape, step).filled(array)


def _binary(dataset: Dataset, stored: Any, threshold: float | None) -> Any:
    if dataset.SegmentationType != "FRACTIONAL":
        return stored != 0
    full = int(dataset.MaximumFractionalValue)
    if threshold is None and ((stored != 0) & (stored != full)).any():
        raise Refusal("it is a fractional segment; give the region a 'threshold', such as 0.5")
    return stored >= (threshold or 1) * full


def _step(dataset: Dataset, places: Floats, image: Grid, normal: Floats) -> float:
    """The slice spacing: as declared, or else the wider of its thickness and its image's that fits."""
    measures = dicom.frame_groups(dataset, "PixelMeasuresSequence")[0]
    along = int(np.abs(normal @ np.reshape(image.direction, (3, 3))).argmax())
    others = sorted([image.spacing_mm[along], *dicom.numbers(measures, "SliceThickness")], reverse=True)
    for step in map(abs, [*dicom.numbers(measures, "SpacingBetweenSlices"), *others]):
        if step and np.abs(places / step - np.rint(places / step) * [0, 0, 1]).max() <= OFF_SLICE:
            return step
    raise Refusal("its frames are unevenly spaced or sheared; export it on the grid of its image")
