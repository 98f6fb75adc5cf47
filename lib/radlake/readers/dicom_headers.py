"""Describes a DICOM file by its listed tags. Of the others, only marks leave this module."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pydicom import Dataset, uid

from radlake.errors import Refusal
from radlake.formats.isolation import decoding
from radlake.readers import dicom, dicom_comparison
from radlake.readers.dicom import tag_of, text
from radlake.readers.dicom_fields import LISTED, NO_SERIES, fields_of
from radlake.readers.dicom_frames import SLICE_TAGS, describe_frames
from radlake.readers.dicom_layout import Elements
from radlake.readers.dicom_pixels import PIXEL_TAGS, pixel_bytes, pixel_digest, pixel_format
from radlake.readers.dicom_tags import Tags, frames_of, number, tags_of
from radlake.readers.personal import Personal, identity_marks
from radlake.readers.rtstruct import describe_rtstruct
from radlake.readers.seg import describe_seg
from radlake.readers.transforms import describe_registration

CUT_SHORT = "it is cut short; deliver it again"
SCANNERS = ("MR", "CT", "PT", "NM", "MG", "DX", "CR")
REMEMBERED = 256
_CLASS_MODALITIES = {uid.RTStructureSetStorage: "RTSTRUCT", uid.SegmentationStorage: "SEG"}


@dataclass(frozen=True)
class Header:
    """What is kept of one file.

    Attributes:
        kind: `image`, `structures`, `registration`, `other` or `damaged`.
        shared: Tags that are usually the same throughout a series.
        own: What belongs to this file alone.
        personal: Matches the patient's name and birth date; it is never stored.
    """

    kind: str
    digest: str
    shared: dict[str, Any]
    own: dict[str, Any]
    personal: Personal


class _Parsed(NamedTuple):
    """A file that pydicom has read, with what serves for others like it."""

    header: Header
    tags: Tags
    pixel_format: bytes


class HeaderReader:
    """Reads file after file. A slice that differs from an earlier one only as slices do is not parsed."""

    def __init__(self, vocabulary: tuple[str, ...] = ()) -> None:
        self._vocabulary = vocabulary
        self._seen: dict[object, _Parsed] = {}

    def read(self, data: bytes) -> Header:
        """Describe a DICOM file without decoding its pixels."""
        elements = Elements(data)
        series, varying = elements.series_signature(), elements.texts(SLICE_TAGS)
        signature = series and (series, *varying)
        if like := self._seen.get(signature):
            found, own = _image([like.tags | varying])
            content = pixel_digest(elements["PixelData"], like.pixel_format)
            return replace(like.header, digest=content, shared=like.header.shared | found, own=own)
        with dicom.opened(data) as dataset:
            parsed = _parse(dataset, data, Personal.of(dataset, self._vocabulary))
        if signature and parsed.header.kind == "image" and len(parsed.header.own["frames"]) == 1:
            if len(self._seen) == REMEMBERED:
                self._seen.clear()
            self._seen[signature] = parsed
        return parsed.header


def _parse(dataset: Dataset, data: bytes, personal: Personal) -> _Parsed:
    cut_short = dicom.is_cut_short(dataset)
    has_pixels = any(tag_of(keyword) in dataset for keyword in PIXEL_TAGS)
    tags = tags_of(dataset, sequences=has_pixels and not cut_short)
    shared = _series_tags(dataset, tags, personal)
    if not (shared["series"] or has_pixels):
        if text(dataset.file_meta, "MediaStorageSOPClassUID") == uid.MediaStorageDirectoryStorage:
            reason = {"reason": "a DICOMDIR index, not an image"}
            return _Parsed(Header("other", "", reason, {}, personal), {}, b"")
        if shared["modality"] not in ("RTSTRUCT", "REG"):
            raise Refusal("its header names no series: it is corrupt or cut short; deliver it again")
    shared["series"] = shared["series"] or NO_SERIES
    try:
        if cut_short:
            raise Refusal(CUT_SHORT)
        with decoding("DICOM"):
            kind, found, own = _contents(dataset, tags, shared, personal, has_pixels=has_pixels)
    except Refusal as refusal:
        return _Parsed(Header("damaged", "", shared | {"reason": str(refusal)}, {}, personal), {}, b"")
    pixels, form = (pixel_bytes(dataset), pixel_format(dataset)) if kind == "image" else (data, b"")
    return _Parsed(Header(kind, pixel_digest(pixels, form), shared | found, own, personal), tags, form)


def _series_tags(dataset: Dataset, tags: Tags, personal: Personal) -> dict[str, Any]:
    return fields_of(tags, personal) | {
        "subject": tags.get("PatientID", ""),
        "person": identity_marks(tags),
        "syntax": str(dataset.file_meta.TransferSyntaxUID),
        "series": dicom.stand_in(tags.get("SeriesInstanceUID")),
    }


def _contents(
    dataset: Dataset, tags: Tags, shared: dict[str, Any], personal: Personal, *, has_pixels: bool
) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Return the kind of file, further tags of its series, and what is its own."""
    modality = _CLASS_MODALITIES.get(tags.get("SOPClassUID", ""), shared["modality"])
    if modality in ("RTSTRUCT", "SEG"):
        own = describe_rtstruct(dataset) if modality == "RTSTRUCT" else describe_seg(dataset)
        for part in own["parts"]:
            part["name"] = personal.scrubbed(part["name"])
        return "structures", {}, own
    if modality == "REG":
        return "registration", {}, describe_registration(dataset)
    scanned = "Image Storage" in shared["class"] and "Secondary Capture" not in shared["class"]
    if scanned and not has_pixels:
        raise Refusal(f"it has no PixelData, so {CUT_SHORT}")
    if not has_pixels or modality in ("RTDOSE", "RTIMAGE"):
        return "other", {}, {}
    frames = frames_of(dataset, tags)
    found, own = _image(frames)
    usable = own["frames"] and (scanned or shared["photometric"].startswith("MONOCHROME"))
    if not (usable or (scanned and modality in SCANNERS)):
        return "other", {}, {}
    return "image", fields_of(frames[0], personal) | found | _compared(frames, own, personal), own


def _image(frames: list[Tags]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What depends on the tags that vary from slice to slice: for the series, and for this file alone."""
    found, described = describe_frames(frames)
    return found, {
        "instance": dicom.stand_in(frames[0].get("SOPInstanceUID")),
        "number": number(frames[0], "InstanceNumber"),
        "frames": described,
    }


def _compared(frames: list[Tags], own: dict[str, Any], personal: Personal) -> dict[str, str]:
    """Return the marks that a file's frames share, and note on each frame how it differs from the rest."""
    first = frames[0]
    differing = {
        keyword
        for tags in frames[1:]
        for keyword in tags.keys() | first.keys()
        if tags.get(keyword) != first.get(keyword)
        and (keyword not in tags or keyword not in first or not dicom_comparison.varies(keyword))
    }
    if differing and own["frames"]:
        common = fields_of(first, personal)
        for index, tags in enumerate(frames):
            fields = {
                name: value for name, value in fields_of(tags, personal).items() if value != common[name]
            }
            marks = dicom_comparison.packed(tags, differing - LISTED)
            frame = own["frames"][index]
            own["frames"][index] = frame._replace(own={**(frame.own or {}), **fields, "frame_marks": marks})
    return {"marks": dicom_comparison.packed(first, first.keys() - differing - LISTED)}
