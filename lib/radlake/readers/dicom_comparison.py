"""Lets slices be compared on every standard attribute that is not known to vary along a stack.

Planning sees no files, and the lake must not hold their headers. So each attribute is kept as a mark:
a 16-bit hash, which shows whether two slices agree. Marks of anything but technique are salted with
the StudyInstanceUID, which the lake does not hold, so that they cannot be matched against guesses.
"""

import re
import zlib
from collections.abc import Iterable
from functools import cache, lru_cache

from pydicom.datadict import dictionary_VR, tag_for_keyword

from radlake.keys import digest
from radlake.readers.dicom_tags import Tags

TECHNIQUE, SALTED = "#", "~"
"""The first character of a mark."""

MARK = re.compile(rf"[{TECHNIQUE}{SALTED}][0-9a-f]{{4}}")
_PRESENT = f"{TECHNIQUE}0000"

_SLICE_VALUES = (
    *("RescaleSlope", "RescaleIntercept", "TriggerTime", "FrameReferenceTime", "ActualFrameDuration"),
    *("AcquisitionNumber", "AcquisitionTime", "NominalCardiacTriggerDelayTime"),
)
_MAPPINGS = ("RealWorldValueMappingSequence", "ModalityLUTSequence")
_ALL_OR_NONE = {*_SLICE_VALUES, *_MAPPINGS}
"""These may vary, but they scale or order the slices, so all must have them or none."""

_VARYING = re.compile(
    "|".join(
        [
            # Which slice it is, and where. Geometry is compared by itself, within rounding.
            r"SOPInstanceUID|IrradiationEventUID|AcquisitionUID|NumberOfFrames",
            r"InstanceNumber|ImageIndex|Image(Position|Orientation)(Patient)?|PatientOrientation|Location",
            r"PixelSpacing|SliceLocation|SpacingBetweenSlices|Table(Position|Traverse|Height)|StackID",
            r"InStackPositionNumber|DimensionIndexValues|(DataCollection|ReconstructionTarget)CenterPatient",
            r"MidSlabPosition|InConcatenation.*|Concatenation.*|.*Vector|SliceProgression.*",
            # When it was acquired, written or copied.
            r"(InstanceCreation|InstanceCoercion|Content|Acquisition|FrameAcquisition|FrameReference)"
            r"(Date|Time|DateTime)|.*OfSecondaryCapture|.*Acquisition(Duration|Number)",
            r".*Trigger(Delay)?Time.*|TemporalResolution|TemporalPositionTimeOffset|.*PercentageOf.*Phase",
            r".*Comments|DerivationDescription|SpecificCharacterSet|.*LengthToEnd|InstanceAvailability",
            r"RetrieveAETitle|StorageMediaFileSetID|(Source|Referenced).*Sequence|ContributingEquipment.*",
            r"(Original|Modified|Encrypted)Attributes.*|.*Signature.*|MACParameters.*|Unassigned.*",
            r"ConversionSource.*|LossyImageCompressionRatio|ImageID|FrameLabel|PerformedProcedureStep.*",
            # How to display it.
            r"Window.*|VOILUT.*|(Smallest|Largest).*PixelValue.*",
            # CT dose modulation.
            r".*XRayTubeCurrent.*|Exposure(Time)?(In.*)?|CTDI.*|GeneratorPower|EstimatedDoseSaving",
            r".*AreaDoseProduct|WaterEquivalentDiameter.*|FocalSpots|ScanLength",
            # MR safety monitoring and tuning, and the heartbeat.
            r"SAR|dBdt|B1rms|SpecificAbsorptionRate.*|GradientOutput|(Imaging|Transmitter)Frequency",
            r"HeartRate|NominalInterval|(Low|High)RRValue|Intervals(Acquired|Rejected)|RRIntervalTime.*",
            r"CardiacRRInterval.*|.*Respiratory(Amplitude|Phase|IntervalTime)|DiffusionBMatrixSequence",
            # PET corrections of each bed position.
            r"(Decay|DeadTime|ScatterFraction|SliceSensitivity|DoseCalibration)Factor|.*CountsAccumulated",
            *_SLICE_VALUES,
        ]
    )
)
_READ_ELSEWHERE = {
    *_MAPPINGS,
    *("RescaleType", "EchoTime", "EffectiveEchoTime"),
    *("TemporalPositionIndex", "TemporalPositionIdentifier", "ComplexImageComponent", "GEImageType"),
    *("DiffusionGradientDirectionSequence", "PhilipsSUVScaleFactor", "PhilipsActivityScaleFactor"),
}
"""What these say is compared in another form, such as the unit or the echo time."""
_TECHNIQUE_GROUPS = (0x0018, 0x0020, 0x0028, 0x0054)


@cache
def varies(keyword: str) -> bool:
    """Tell whether an attribute is known to change from slice to slice of one acquisition."""
    return bool(_VARYING.fullmatch(keyword))


@cache
def kind_of(keyword: str) -> str:
    """How an attribute is marked; empty if it is not. UIDs only name things, and anonymisers break them."""
    tag = tag_for_keyword(keyword)
    if varies(keyword) or keyword in _READ_ELSEWHERE or tag is None:
        return ""
    vr, group = dictionary_VR(tag), tag >> 16
    if vr == "UI" or group == 0x0012:
        return ""
    coded = vr in ("CS", "DS", "IS", "FD", "FL", "US", "SS", "UL", "SL")
    named = keyword in ("SequenceName", "PulseSequenceName", "ReconstructionMethod", "ReceiveCoilName")
    return TECHNIQUE if group in _TECHNIQUE_GROUPS and (coded or named) else SALTED


def canonical(value: object) -> str:
    """Spell a value so that case, padding and the digits of a number beyond the fifth do not count."""
    if isinstance(value, list):
        return repr([[(k, canonical(v)) for k, v in item.items() if kind_of(k)] for item in value])
    return "\\".join(map(_canonical_part, str(value).split("\\")))


def _canonical_part(text: str) -> str:
    try:
        return f"{float(text) + 0.0:.5g}" if len(text) < 6 or re.search(r"[.eE]", text) else text.strip()
    except ValueError:
        return text.strip().casefold()


@lru_cache(maxsize=4096)
def _mark(kind: str, text: str, salt: str) -> str:
    text = canonical(text)
    return kind + (digest(salt, text)[:4] if salt else f"{zlib.crc32(text.encode()) & 0xFFFF:04x}")


def mark_of(value: object) -> str:
    """The mark that an attribute of technique has when it holds this value."""
    return _mark(TECHNIQUE, str(value), "")


def packed(tags: Tags, keywords: Iterable[str]) -> str:
    """Mark those of a slice's attributes that are compared, as one line of text."""
    salt = tags.get("StudyInstanceUID") or tags.get("FrameOfReferenceUID") or tags.get("PatientName", "-")
    marks = []
    for keyword in sorted(tags.keys() & keywords):
        if keyword in _ALL_OR_NONE:
            marks.append(keyword + _PRESENT)
        elif kind := kind_of(keyword):
            value = tags[keyword]
            text = canonical(value) if isinstance(value, list) else value
            marks.append(keyword + _mark(kind, text, salt if kind == SALTED else ""))
    return " ".join(marks)


@lru_cache(maxsize=1024)
def unpacked(text: str) -> dict[str, str]:
    """Invert `packed`. The result is shared, and must not be changed."""
    return dict(re.findall(rf"(\w+)({MARK.pattern})", text))
