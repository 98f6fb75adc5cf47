"""Reads where each frame of an image lies, when it was taken and how its values are scaled."""

from typing import Any

from radlake.errors import Refusal
from radlake.keys import digest
from radlake.readers import dicom_values, suv
from radlake.readers.dicom_stacks import Frame
from radlake.readers.dicom_tags import DAY_SECONDS, Tags, acquired, floats, number, ordinal
from radlake.readers.dicom_values import REAL_WORLD

GEOMETRY = {"ImagePositionPatient": 3, "ImageOrientationPatient": 6, "PixelSpacing": 2}
"""What places a slice, and how many numbers each attribute holds."""
SLICE_TAGS = (
    *GEOMETRY,
    *("SOPInstanceUID", "InstanceNumber", "RescaleSlope", "RescaleIntercept", "DoseCalibrationFactor"),
    *("TriggerTime", "FrameReferenceTime", "ActualFrameDuration", "AcquisitionNumber"),
    *("AcquisitionDate", "AcquisitionTime", "AcquisitionDateTime"),
)
"""Every attribute that is read here although it may vary along a stack. All hold ASCII."""
_GE_COMPONENTS = {"1": "PHASE", "2": "REAL", "3": "IMAGINARY"}
_FLAT = {"ImagePositionPatient": "0\\0\\0", "ImageOrientationPatient": "1\\0\\0\\0\\1\\0"}


def describe_frames(frames: list[Tags]) -> tuple[dict[str, Any], list[Frame]]:
    """Return what the frames say of their file, and the frames.

    Returns:
        The file's `unit`; `table`, the hash of any lookup table; `problem`, why its values cannot be used;
        for PET its `decay`; and `lacks`, what is missing from its geometry, which leaves it no frames.
    """
    found: dict[str, Any] = dict.fromkeys(("unit", "table", "problem", "lacks"), "")
    described: list[Frame] = []
    for tags in map(_placed_flat, frames):
        scaling = dicom_values.Scaling(1.0, 0.0, "")
        try:
            scaling, table = dicom_values.scaling(tags), dicom_values.table_of(tags)
            if not described:
                found |= {"unit": scaling.unit, "table": digest(table) if table else ""}
            elif found["table"] != (digest(table) if table else ""):
                raise Refusal(f"its frames differ in the table of their {REAL_WORLD}; export it with one")
        except Refusal as refusal:
            found["problem"] = str(refusal)
        frame = _frame(tags, scaling)
        if not frame.is_placed:
            return found | {"lacks": _lacking(tags, frame)}, []
        described.append(
            frame if scaling.unit == found["unit"] else frame._replace(own={"unit": scaling.unit})
        )
    if len(frames) != (number(frames[0], "NumberOfFrames") or 1):
        return found | {"lacks": "ImagePositionPatient for each of its NumberOfFrames"}, []
    return found | {"decay": suv.decay_to_start(frames[0]) if found["unit"] == suv.UNIT else None}, described


def _placed_flat(tags: Tags) -> Tags:
    """Put a mammogram or radiograph where ITK does, so that masks drawn in its viewers fit."""
    if tags.get("Modality") not in dicom_values.PROJECTIONS or "ImagePositionPatient" in tags:
        return tags
    return {"PixelSpacing": tags.get("ImagerPixelSpacing", "")} | tags | _FLAT


def _lacking(tags: Tags, frame: Frame) -> str:
    missing = [keyword for keyword, count in GEOMETRY.items() if len(floats(tags, keyword)) != count]
    return " or ".join(missing or (["PixelSpacing"] if min(frame.spacing) <= 0 else GEOMETRY))


def _frame(tags: Tags, scaling: dicom_values.Scaling) -> Frame:
    return Frame(
        position=floats(tags, "ImagePositionPatient"),
        orientation=floats(tags, "ImageOrientationPatient"),
        spacing=floats(tags, "PixelSpacing"),
        slope=scaling.slope,
        intercept=scaling.intercept,
        echo_ms=number(tags, "EffectiveEchoTime", "EchoTime") or 0.0,
        component=tags.get("ComplexImageComponent") or _GE_COMPONENTS.get(tags.get("GEImageType", ""), ""),
        time=[
            number(tags, "TemporalPositionIndex", "TemporalPositionIdentifier") or 0.0,
            number(tags, "NominalCardiacTriggerDelayTime", "TriggerTime", "FrameReferenceTime") or 0.0,
            number(tags, "FrameAcquisitionNumber", "AcquisitionNumber") or 0.0,
        ],
        seconds=_seconds(tags),
    )


def _seconds(tags: Tags) -> float:
    start = acquired(tags)
    if start is None:
        return 0.0
    study = ordinal(tags.get("StudyDate", ""))
    past_midnight = bool(start.day and study and start.day == study + 1)
    return round(start.seconds + past_midnight * DAY_SECONDS, 3)
