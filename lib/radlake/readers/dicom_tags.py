"""A DICOM header as plain text by keyword, with one such view for each frame of a multi-frame file."""

import hashlib
import re
from datetime import date
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.datadict import dictionary_has_tag, dictionary_VR, keyword_for_tag
from pydicom.dataelem import RawDataElement
from pydicom.errors import BytesLengthException
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag
from pydicom.values import convert_value

from radlake.errors import Refusal
from radlake.readers.dicom import tag_of

Tags = dict[str, Any]
"""Values as text, joined by backslashes; a sequence is a list of `Tags`. Empty values are left out."""

DAY_SECONDS = 86_400
_ASCII = {"CS", "DA", "DS", "DT", "IS", "TM", "UI"}
_DATE = re.compile(r"(\d{4})\.?(\d\d)\.?(\d\d)")
_TIME = re.compile(r"(\d\d):?(\d\d)?:?(\d\d(?:\.\d+)?)?")
_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_UNREAD = {*_GROUPS, "IconImageSequence", "ReferencedImageSequence", "DerivationImageSequence"}
_KEPT_WHOLE = ("RealWorldValueMappingSequence", "ContrastBolusUsageSequence")
"""Functional groups whose several items all count."""
_NM_VECTORS = {
    "TimeSlotVector": "TemporalPositionIndex",
    "EnergyWindowVector": "EnergyWindowNumber",
    "RRIntervalVector": "RRIntervalVector",
}


class Private(NamedTuple):
    """A vendor's attribute, and the keyword that it is read under."""

    vendor: str
    vr: str
    keyword: str


_GE_B_VALUE = 0x00431039
PRIVATE = {
    0x0009100D: Private("GE", "DT", "DecayCorrectionDateTime"),
    0x0019100C: Private("SIEMENS", "IS", "DiffusionBValue"),
    0x0019100E: Private("SIEMENS", "FD", "DiffusionGradientOrientation"),
    0x0043102F: Private("GE", "SS", "GEImageType"),
    _GE_B_VALUE: Private("GE", "IS", "DiffusionBValue"),
    0x00711022: Private("SIEMENS", "DT", "DecayCorrectionDateTime"),
    0x20011003: Private("PHILIPS", "FL", "DiffusionBValue"),
    0x70531000: Private("PHILIPS", "DS", "PhilipsSUVScaleFactor"),
    0x70531009: Private("PHILIPS", "DS", "PhilipsActivityScaleFactor"),
}


@cache
def public_keyword(tag: int) -> str:
    """The keyword of a standard attribute; empty for private ones, pixels, overlays and file plumbing."""
    group, keyword = tag >> 16, keyword_for_tag(tag)
    return keyword if 0x0008 <= group < 0x5000 and group % 2 == 0 and keyword not in _UNREAD else ""


def plain(value: bytes) -> str:
    """Decode an element whose value representation holds only ASCII."""
    return value.decode("latin-1").strip("\0 ")


def tags_of(dataset: Dataset, *, sequences: bool = True) -> Tags:
    """Read every standard attribute, and the private ones that say what the pixels mean."""
    tags = _public(dataset, sequences=sequences)
    for tag, private in PRIVATE.items():
        if tag in dataset and private.keyword not in tags and _is_from(dataset, tag, private.vendor, tags):
            element = dataset.get_item(tag)
            value = element.value
            if isinstance(value, bytes):
                little = getattr(element, "is_little_endian", True)
                raw = RawDataElement(element.tag, private.vr, len(value), value, 0, True, little)
                value = plain(value) if private.vr in _ASCII else convert_value(private.vr, raw)
            tags[private.keyword] = _text(value)
    return tags


def _is_from(dataset: Dataset, tag: int, vendor: str, tags: Tags) -> bool:
    """Anonymisers drop the creator of a private block; in PET no other vendor uses these numbers."""
    if tag == _GE_B_VALUE and "EP" not in tags.get("ScanningSequence", ""):
        return False  # Other sequences keep other things there.
    creator = dataset.get(tag & 0xFFFF0000 | 0x10)
    if creator is None:
        return tags.get("Modality") == "PT" or tags.get("Manufacturer", "").upper().startswith(vendor)
    return vendor in str(creator.value).upper()


def _public(dataset: Dataset, *, sequences: bool = True) -> Tags:
    tags = {}
    for tag, element in list(dataset.items()):
        if (keyword := public_keyword(int(tag))) and (sequences or _vr(int(tag)) != "SQ"):
            raw = element.value if _vr(int(tag)) in _ASCII else None
            if value := plain(raw) if isinstance(raw, bytes) else _parsed(dataset, tag):
                tags[keyword] = value
    return tags


def _parsed(dataset: Dataset, tag: BaseTag) -> str | list[Tags]:
    raw = dataset.get_item(tag).value
    try:
        element = dataset[tag]
        return [_public(item) for item in element.value] if element.VR == "SQ" else _text(element.value)
    except (BytesLengthException, ValueError, AttributeError):  # It can still be compared by its bytes.
        if _vr(int(tag)) == "SQ":
            raise
        return _text(raw)


@cache
def _vr(tag: int) -> str:
    return dictionary_VR(tag) if dictionary_has_tag(tag) else "UN"


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest() if value else ""
    if isinstance(value, MultiValue | list):
        return "\\".join(map(str, value))
    return "" if value is None else str(value).strip()


def frames_of(dataset: Dataset, tags: Tags) -> list[Tags]:
    """Give each frame the file's tags, overlaid with its own."""
    if tag_of(_GROUPS[1]) in dataset:
        shared = tags | _functional_groups((dataset.get(_GROUPS[0]) or [Dataset()])[0])
        return [shared | _functional_groups(frame) for frame in dataset.PerFrameFunctionalGroupsSequence]
    if "DetectorInformationSequence" in tags and "RECON" in tags.get("ImageType", ""):
        return _spect_frames(tags)
    return [tags]


def _functional_groups(groups: Dataset) -> Tags:
    tags: Tags = {}
    for keyword, items in _public(groups).items():
        tags |= items[0] if isinstance(items, list) and keyword not in _KEPT_WHOLE else {keyword: items}
    return tags | item(tags, "DiffusionGradientDirectionSequence")


def _spect_frames(tags: Tags) -> list[Tags]:
    """A reconstructed SPECT states one position, and a signed step along the normal of its slices."""
    detector = item(tags, "DetectorInformationSequence")
    tags = tags | {name: value for name, value in detector.items() if name.startswith("Image")}
    start, axes = floats(tags, "ImagePositionPatient"), floats(tags, "ImageOrientationPatient")
    count = int(number(tags, "NumberOfFrames") or 1)
    slices = floats(tags, "SliceVector")
    step = number(tags, "SpacingBetweenSlices")
    if (len(start), len(axes)) != (3, 6):
        return [tags]
    if not step or len(slices) != count:
        raise Refusal("its slices cannot be placed without SpacingBetweenSlices and SliceVector; export them")
    normal = np.cross(axes[:3], axes[3:]).tolist()
    vectors = {name: tags[vector].split("\\") for vector, name in _NM_VECTORS.items() if vector in tags}
    return [
        tags
        | {name: values[index] for name, values in vectors.items()}
        | {
            "ImagePositionPatient": "\\".join(
                str(origin + (place - 1) * step * along) for origin, along in zip(start, normal, strict=True)
            )
        }
        for index, place in enumerate(slices)
    ]


def item(tags: Tags, *sequences: str) -> Tags:
    """Follow the first item of nested sequences; it is empty if any is missing."""
    for keyword in sequences:
        tags = tags.get(keyword, [{}])[0]
    return tags


def floats(tags: Tags, keyword: str) -> list[float]:
    """Return a numeric attribute's values; none when it is absent or not numeric."""
    try:
        return list(map(float, tags[keyword].split("\\"))) if keyword in tags else []
    except ValueError:
        return []


def number(tags: Tags, *keywords: str) -> float | None:
    """Return the first value of the first of these attributes that has one."""
    for keyword in keywords:
        if values := floats(tags, keyword):
            return values[0]
    return None


class Moment(NamedTuple):
    """A time of day in seconds, and the ordinal of its date if that is stated."""

    seconds: float
    day: int | None


def moment(tags: Tags, date_time: str, day: str = "", time: str = "") -> Moment | None:
    """Read a date and time from one attribute, or else from two. Offsets from UTC are left out."""
    whole = tags.get(date_time, "")
    for on, at in ((whole[:8], whole[8:]), (tags.get(day, ""), tags.get(time, ""))):
        if found := _TIME.match(at):
            hours, minutes, seconds = found.groups("0")
            return Moment(3600 * int(hours) + 60 * int(minutes) + float(seconds), ordinal(on))
    return None


def acquired(tags: Tags) -> Moment | None:
    """When the acquisition of a slice began, in any modality."""
    found = moment(tags, "FrameAcquisitionDateTime") or moment(tags, "", "AcquisitionDate", "AcquisitionTime")
    return found or moment(tags, "AcquisitionDateTime")


@cache
def ordinal(text: str) -> int | None:
    """Count the days to a DICOM date; None if it is not one."""
    found = _DATE.match(text)
    try:
        return date(*map(int, found.groups())).toordinal() if found else None
    except ValueError:
        return None
