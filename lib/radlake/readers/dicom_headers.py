"""The listed DICOM tags. Nothing else of a header leaves this module."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

from pydicom import Dataset, uid

from radlake.errors import Refusal
from radlake.readers import dicom
from radlake.readers.dicom import frame_groups, hashed, number, numbers, tag_of, text
from radlake.readers.dicom_pixels import PIXEL_TAGS, pixel_digest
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

_SERIES_KEYWORDS = [
    *TEXT_TAGS.values(),
    *FREE_TEXT_TAGS.values(),
    *(keyword for keywords in NUMBER_TAGS.values() for keyword in keywords),
    *CONTRAST_TAGS,
    *("PatientID", "PatientName", "PatientBirthDate", "SpecificCharacterSet", "SOPClassUID"),
    *("SeriesInstanceUID", "FrameOfReferenceUID"),
]
_SERIES_TAGS = [tag_of(keyword) for keyword in _SERIES_KEYWORDS]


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
    """Reads file after file, converting the series' tags only when their bytes change."""

    def __init__(self) -> None:
        self._raw: list[object] = []
        self._series: tuple[dict[str, Any], re.Pattern[str]] = ({}, re.compile(""))

    def read(self, data: bytes) -> Header:
        """Describe a DICOM file without decoding its pixels."""
        with dicom.opened(data) as dataset:
            cut_short = dicom.is_cut_short(dataset)
            shared, personal = self._shared(dataset)
            if not shared["series"]:
                if text(dataset.file_meta, "MediaStorageSOPClassUID") == uid.MediaStorageDirectoryStorage:
                    return Header("other", "", {"reason": "a DICOMDIR index, not an image"}, {}, personal)
                raise Refusal("its header names no series: it is corrupt or cut short; deliver it again")
            try:
                with decoding("DICOM"):
                    kind, own = _contents(dataset, shared, personal, cut_short=cut_short)
            except Refusal as refusal:
                return Header("damaged", "", shared | {"reason": str(refusal)}, {}, personal)
            content = pixel_digest(dataset) if kind == "image" else hashlib.sha256(data).hexdigest()
            return Header(kind, content, shared, own, personal)

    def _shared(self, dataset: Dataset) -> tuple[dict[str, Any], re.Pattern[str]]:
        syntax = dataset.file_meta.TransferSyntaxUID
        raw = [syntax, *(getattr(dataset.get_item(tag), "value", None) for tag in _SERIES_TAGS)]
        if raw != self._raw or tag_of("PerFrameFunctionalGroupsSequence") in dataset:
            personal = dicom.personal_words(dataset)
            self._series = _series_tags(dataset, personal) | {"syntax": str(syntax)}, personal
            self._raw = raw
        return self._series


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
    macros = (
        *("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence"),
        *("PixelValueTransformationSequence", "MREchoSequence", "MRImageFrameTypeSequence"),
        *("FrameContentSequence", "CardiacSynchronizationSequence"),
    )
    frames = []
    for place, turn, size, scale, echo, kind, content, heart in zip(
        *(frame_groups(dataset, macro) for macro in macros), strict=True
    ):
        frame = Frame(
            position=numbers(place, "ImagePositionPatient"),
            orientation=numbers(turn, "ImageOrientationPatient"),
            spacing=numbers(size, "PixelSpacing"),
            slope=number(scale, "RescaleSlope") or 1.0,
            intercept=number(scale, "RescaleIntercept") or 0.0,
            echo_ms=number(echo, "EchoTime", "EffectiveEchoTime") or 0.0,
            component=text(kind, "ComplexImageComponent"),
            time=[
                number(content, "TemporalPositionIndex", "TemporalPositionIdentifier") or 0.0,
                number(heart, "NominalCardiacTriggerDelayTime", "TriggerTime", "FrameReferenceTime") or 0.0,
                number(dataset, "AcquisitionNumber") or 0.0,
            ],
        )
        if not frame.is_placed:
            return []
        frames.append(frame)
    return frames if len(frames) == (number(dataset, "NumberOfFrames") or 1) else []
