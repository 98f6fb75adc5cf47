"""The listed DICOM attributes: those whose values enter the lake, and the fields that hold them.

Only these DICOM tags are stored, in `files`:

- **Identity.** PatientID (not when a manifest or path names the subject), short hashes of its issuer, sex and
  birth date, StudyDate, ClinicalTrialTimePointID, series and instance numbers, SOP class; UIDs as hashes.
- **Description.** Modality, ImageType, FrameType, laterality and view, SeriesDescription, ProtocolName,
  region and segment names.
- **Scanner.** Manufacturer, model, field strength, kernel, tube voltage, slice thickness, whether there was
  contrast.
- **Acquisition.** TE, TR, TI, flip angle, b-value and gradient, scanning sequence, variant and weighting, PET
  corrections and decay, acquisition type, number and time of day, temporal position, trigger and frame times,
  image counts.
- **Pixels.** Size, position, orientation, spacing, scaling, unit, encoding; registration matrices.

Other attributes are kept as 16-bit hashes, so that slices can be compared. Apart from numbers and codes of
technique, these are salted with the StudyInstanceUID, which the lake does not hold.
"""

import re
from typing import Any

from pydicom import uid

from radlake.readers import dicom
from radlake.readers.dicom_tags import Tags, floats, number
from radlake.readers.personal import Personal

TEXTS = {
    "modality": "Modality",
    "date": "StudyDate",
    "time_point": "ClinicalTrialTimePointID",
    "image_type": "ImageType",
    "frame_type": "FrameType",
    "scanning_sequence": "ScanningSequence",
    "sequence_variant": "SequenceVariant",
    "acquisition_type": "MRAcquisitionType",
    "weighting": "AcquisitionContrast",
    "photometric": "PhotometricInterpretation",
    "corrections": "CorrectedImage",
    "laterality": "ImageLaterality",
    "view": "ViewPosition",
    "manufacturer": "Manufacturer",
    "model": "ManufacturerModelName",
    "kernel": "ConvolutionKernel",
}
FREE_TEXTS = {
    "description": "SeriesDescription",
    "protocol": "ProtocolName",
}
NUMBERS = {
    "number": ("SeriesNumber",),
    "rows": ("Rows",),
    "columns": ("Columns",),
    "field_strength": ("MagneticFieldStrength",),
    "thickness_mm": ("SliceThickness",),
    "repetition_ms": ("RepetitionTime",),
    "inversion_ms": ("InversionTime", "InversionTimes"),
    "flip_degrees": ("FlipAngle",),
    "b_value": ("DiffusionBValue",),
    "kvp": ("KVP",),
}
COUNTS = {
    "cardiac_images": ("CardiacNumberOfImages",),
    "expected_images": ("NumberOfSlices", "ImagesInAcquisition"),
}
"""Listed, but not compared: a scanner may count the images of each bed position or breath hold."""
UIDS = {"study": "StudyInstanceUID", "frame": "FrameOfReferenceUID"}
NO_SERIES = "no-uid"
"""Stands for the SeriesInstanceUID of a file that has none."""

COMPARED = {
    **TEXTS,
    **FREE_TEXTS,
    **{name: keywords[0] for name, keywords in NUMBERS.items()},
    **UIDS,
    "class": "SOPClassUID",
    "gradient": "DiffusionGradientOrientation",
    "unit": "RescaleType",
    "decay": "the decay that FrameReferenceTime, AcquisitionTime and ActualFrameDuration imply",
}
"""The attribute that a message names when slices differ in a field."""
LISTED = {*COMPARED.values(), *(one for many in (NUMBERS | COUNTS).values() for one in many)}

NO_AGENT = re.compile(r"(none|no|n|n/?a|non|nein|native?|0+\.?0*)?|(no|without)\W.*", re.IGNORECASE)
GE_B_OFFSET = 1e9
"""GE adds this to the b-values of some series."""
_ENHANCED_SEQUENCE = {
    "SE": ("EchoPulseSequence", ("SPIN", "BOTH")),
    "GR": ("EchoPulseSequence", ("GRADIENT", "BOTH")),
    "IR": ("InversionRecovery", ("YES",)),
    "EP": ("EchoPlanarPulseSequence", ("YES",)),
}
"""How enhanced MR states each term of ScanningSequence."""


def fields_of(tags: Tags, personal: Personal) -> dict[str, Any]:
    """Read the listed attributes of a file or frame, with personal words taken out of free text."""
    fields: dict[str, Any] = {
        **{name: tags.get(keyword, "") for name, keyword in TEXTS.items()},
        **{name: personal.scrubbed(tags.get(keyword, "")) for name, keyword in FREE_TEXTS.items()},
        **{name: number(tags, *keywords) for name, keywords in (NUMBERS | COUNTS).items()},
        **{name: dicom.stand_in(tags.get(keyword)) for name, keyword in UIDS.items()},
        "class": uid.UID(tags.get("SOPClassUID", "")).name,
        "contrast": _has_contrast(tags),
    }
    terms = [term for term, (keyword, values) in _ENHANCED_SEQUENCE.items() if tags.get(keyword) in values]
    spoiled = "RF" in tags.get("Spoiling", "") or "SPOILED" in tags.get("SteadyStatePulseSequence", "")
    b_value = fields["b_value"] and fields["b_value"] % GE_B_OFFSET
    gradient = floats(tags, "DiffusionGradientOrientation") if b_value else []
    return fields | {
        "scanning_sequence": fields["scanning_sequence"] or "\\".join(terms),
        "sequence_variant": fields["sequence_variant"] or "SP" * spoiled,
        "b_value": b_value,
        "gradient": "\\".join(f"{round(part, 2) + 0.0:g}" for part in gradient),
    }


def _has_contrast(tags: Tags) -> bool:
    if usage := tags.get("ContrastBolusUsageSequence"):
        return any(agent.get("ContrastBolusAgentAdministered") == "YES" for agent in usage)
    given = number(tags, "ContrastBolusVolume") or "ContrastBolusAgentSequence" in tags
    return bool(given or not NO_AGENT.fullmatch(tags.get("ContrastBolusAgent", "")))
