"""The listed DICOM tags. Nothing else of a header leaves this module."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydicom import Dataset, uid

from radlake.errors import Refusal
from radlake.readers import dicom
from radlake.readers.dicom import frame_groups, hashed, number, numbers, tag_of, text
from radlake.readers.dicom_layout import Elements
from radlake.readers.dicom_pixels import FORMAT_TAGS, PIXEL_TAGS, pixel_bytes, pixel_digest, pixel_format
from radlake.readers.dicom_stacks import Frame
from radlake.readers.isolation import decoding
from radlake.readers.rtstruct import describe_rtstruct
from radlake.readers.seg import describe_seg
from radlake.readers.transforms import describe_registration

TEXT_TAGS = {
    "modality": "Modality",
    "date": "StudyDate",
    "time_point": "ClinicalTrialTimePointID",
    "image_type": "ImageType",
    "scanning_sequence": "ScanningSequence",
    "sequence_variant": "SequenceVariant",
    "acquisition_type": "MRAcquisitionType",
    "photometric": "PhotometricInterpretation",
    "unit": "Units",
    "rescale_type": "RescaleType",
}
FREE_TEXT_TAGS = {
    "description": "SeriesDescription",
    "protocol": "ProtocolName",
    "manufacturer": "Manufacturer",
    "model": "ManufacturerModelName",
    "kernel": "ConvolutionKernel",
}
NUMBER_TAGS = {
    "number": ("SeriesNumber",),
    "rows": ("Rows",),
    "columns": ("Columns",),
    "field_strength": ("MagneticFieldStrength",),
    "thickness_mm": ("SliceThickness",),
    "repetition_ms": ("RepetitionTime",),
    "inversion_ms": ("InversionTime", "InversionTimes"),
    "flip_degrees": ("FlipAngle",),
    "cardiac_images": ("CardiacNumberOfImages",),
    "expected_images": ("NumberOfSlices", "ImagesInAcquisition"),
}
CONTRAST_TAGS = ("ContrastBolusAgent", "ContrastBolusVolume", "ContrastBolusAgentSequence")
SERIES_MACROS = (
    "PixelMeasuresSequence",
    "MRTimingAndRelatedParametersSequence",
    "MRModifierSequence",
    "CTReconstructionSequence",
    "PixelValueTransformationSequence",
)
"""Where an enhanced multi-frame file keeps tags that a classic one has at its top level."""
NO_AGENT = re.compile(r"(none|no|n|n/?a|non|nein|native?|0+\.?0*)?|(no|without)\W.*", re.IGNORECASE)
CUT_SHORT = "it is cut short; deliver it again"

FRAME_MACROS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    **dict.fromkeys(("RescaleSlope", "RescaleIntercept"), "PixelValueTransformationSequence"),
    "EffectiveEchoTime": "MREchoSequence",
    "ComplexImageComponent": "MRImageFrameTypeSequence",
    "TemporalPositionIndex": "FrameContentSequence",
    "NominalCardiacTriggerDelayTime": "CardiacSynchronizationSequence",
}
"""Where an enhanced multi-frame file keeps the tags of each frame."""

_SERIES_KEYWORDS = [
    *TEXT_TAGS.values(),
    *FREE_TEXT_TAGS.values(),
    *(keyword for keywords in NUMBER_TAGS.values() for keyword in keywords),
    *CONTRAST_TAGS,
    *FORMAT_TAGS,
    *("PatientID", "PatientName", "PatientBirthDate", "SpecificCharacterSet", "SOPClassUID"),
    *("SeriesInstanceUID", "FrameOfReferenceUID"),
]
_ENHANCED_ONLY = (
    "EffectiveEchoTime",
    "ComplexImageComponent",
    "TemporalPositionIndex",
    "NominalCardiacTriggerDelayTime",
)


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
    personal: re.Pattern[str]


class HeaderReader:
    """Reads file after file. A slice with the same series tags as the one before is not parsed in full."""

    def __init__(self) -> None:
        self._last: tuple[list[bytes], Header, bytes] | None = None

    def read(self, data: bytes) -> Header:
        """Describe a DICOM file without decoding its pixels."""
        elements = Elements(data)
        signature = (
            None if any(map(elements.__contains__, _ENHANCED_ONLY)) else elements.signature(_SERIES_KEYWORDS)
        )
        if self._last and self._last[0] == signature:
            _, last, form = self._last
            frame = _frame(lambda keyword: dicom.decimals(elements[keyword]), "")
            if frame.is_placed:
                position = next(iter(dicom.decimals(elements["InstanceNumber"])), None)
                own = {
                    "instance": dicom.stand_in(elements["SOPInstanceUID"]),
                    "number": position,
                    "frames": [frame],
                }
                return Header(
                    "image", pixel_digest(elements["PixelData"], form), last.shared, own, last.personal
                )
        with dicom.opened(data) as dataset:
            header = _parsed(dataset, data)
            if signature and header.kind == "image":
                self._last = signature, header, pixel_format(dataset)
            return header


def _parsed(dataset: Dataset, data: bytes) -> Header:
    cut_short, personal = dicom.is_cut_short(dataset), dicom.personal_words(dataset)
    shared = _series_tags(dataset, personal)
    if not shared["series"]:
        if text(dataset.file_meta, "MediaStorageSOPClassUID") == uid.MediaStorageDirectoryStorage:
            return Header("other", "", {"reason": "a DICOMDIR index, not an image"}, {}, personal)
        raise Refusal("its header names no series: it is corrupt or cut short; deliver it again")
    try:
        with decoding("DICOM"):
            kind, own = _contents(dataset, shared, personal, cut_short=cut_short)
    except Refusal as refusal:
        return Header("damaged", "", shared | {"reason": str(refusal)}, {}, personal)
    stored = (pixel_bytes(dataset), pixel_format(dataset)) if kind == "image" else (data, b"")
    return Header(kind, pixel_digest(*stored), shared, own, personal)


def _series_tags(dataset: Dataset, personal: re.Pattern[str]) -> dict[str, Any]:
    places = [dataset, *(group for macro in SERIES_MACROS for group in frame_groups(dataset, macro)[:1])]

    def words(keyword: str) -> str:
        return next(filter(None, (text(place, keyword) for place in places)), "")

    def value(keywords: tuple[str, ...]) -> float | None:
        return next((found for place in places if (found := number(place, *keywords)) is not None), None)

    agent = text(dataset, "ContrastBolusAgent")
    given = number(dataset, "ContrastBolusVolume") or dataset.get("ContrastBolusAgentSequence")
    return {
        **{name: words(keyword) for name, keyword in TEXT_TAGS.items()},
        **{name: dicom.scrubbed(words(keyword), personal) for name, keyword in FREE_TEXT_TAGS.items()},
        **{name: value(keywords) for name, keywords in NUMBER_TAGS.items()},
        "subject": text(dataset, "PatientID"),
        "class": uid.UID(text(dataset, "SOPClassUID")).name,
        "syntax": str(dataset.file_meta.TransferSyntaxUID),
        "series": hashed(dataset, "SeriesInstanceUID"),
        "frame": hashed(dataset, "FrameOfReferenceUID"),
        "contrast": bool(given or not NO_AGENT.fullmatch(agent)),
    }


def _contents(
    dataset: Dataset, shared: dict[str, Any], personal: re.Pattern[str], *, cut_short: bool
) -> tuple[str, dict[str, Any]]:
    if cut_short:
        raise Refusal(CUT_SHORT)
    modality = shared["modality"]
    if modality in ("RTSTRUCT", "SEG"):
        own = describe_rtstruct(dataset) if modality == "RTSTRUCT" else describe_seg(dataset)
        for part in own["parts"]:
            part["name"] = dicom.scrubbed(part["name"], personal)
        return "structures", own
    if modality == "REG":
        return "registration", describe_registration(dataset)
    has_pixels = any(tag_of(keyword) in dataset for keyword in PIXEL_TAGS)
    scanned = "Image Storage" in shared["class"] and "Secondary Capture" not in shared["class"]
    if scanned and not has_pixels:
        raise Refusal(CUT_SHORT)
    frames = _frames(dataset) if has_pixels and modality not in ("RTDOSE", "RTIMAGE") else []
    if frames and (scanned or shared["photometric"].startswith("MONOCHROME")):
        instance = {
            "instance": hashed(dataset, "SOPInstanceUID"),
            "number": number(dataset, "InstanceNumber"),
        }
        return "image", instance | {"frames": frames}
    if scanned and modality in ("MR", "CT", "PT") and "ORIGINAL" in shared["image_type"].split("\\"):
        raise Refusal("its slices have no position, orientation or pixel spacing; export it with them")
    return "other", {}


def _frames(dataset: Dataset) -> list[Frame]:
    """Describe each frame; none if any lacks its geometry."""
    frames = []
    for groups in zip(*(frame_groups(dataset, macro) for macro in FRAME_MACROS.values()), strict=True):
        places = dict(zip(FRAME_MACROS, groups, strict=True))
        component = text(places["ComplexImageComponent"], "ComplexImageComponent")
        frames.append(_frame(partial(_in_frame, dataset, places), component))
    whole = len(frames) == (number(dataset, "NumberOfFrames") or 1) and all(
        frame.is_placed for frame in frames
    )
    return frames if whole else []


def _in_frame(dataset: Dataset, places: dict[str, Dataset], keyword: str) -> list[float]:
    return numbers(places.get(keyword, dataset), keyword)


def _frame(values: Callable[[str], list[float]], component: str) -> Frame:
    def one(*keywords: str) -> float:
        return next((found[0] for found in map(values, keywords) if found), 0.0)

    return Frame(
        position=values("ImagePositionPatient"),
        orientation=values("ImageOrientationPatient"),
        spacing=values("PixelSpacing"),
        slope=one("RescaleSlope") or 1.0,
        intercept=one("RescaleIntercept"),
        echo_ms=one("EffectiveEchoTime", "EchoTime"),
        component=component,
        time=[
            one("TemporalPositionIndex", "TemporalPositionIdentifier"),
            one("NominalCardiacTriggerDelayTime", "TriggerTime", "FrameReferenceTime"),
            one("AcquisitionNumber"),
        ],
    )
