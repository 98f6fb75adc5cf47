"""What the stored values of an image mean: their mapping to real values, and the unit of those.

Each slice's own mapping is applied: its real-world value mapping if it has one, or else its modality LUT or
rescale. `scans.unit` gives the result, and scans in different units never share a cell. NIfTI, NRRD and
MetaImage files state no unit, and keep their values.

- **CT.** `HU`, unless the header names another. Padding is set to the lowest measured value and left out of
  every region.
- **PET.** `SUVbw`. Converted from Bq/ml, counts or another kind of SUV. A series without attenuation
  correction is ignored.
- **SPECT.** `CNTS`, or the header's, such as `BQML`.
- **MR.** The header's unit, such as `um2/s`; usually none.
- **Mammogram, radiograph.** `for presentation` or `for processing`. One slice at the origin, as in ITK.
  MONOCHROME1 is inverted. Choose a view with `select: {ImageLaterality: L, ViewPosition: CC}`.
"""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from radlake.errors import Refusal
from radlake.readers import suv
from radlake.readers.dicom_tags import Tags, frames_of, item, number, tags_of

REAL_WORLD = "RealWorldValueMappingSequence"
PROJECTIONS = ("MG", "DX", "CR")
"""Modalities whose images are flat, and have no position in the patient."""
_NO_UNIT = re.compile(r"|us|1|normali[sz]ed|no ?units?|none|unspecified|arb.*|\[arb'u\]|a\.?u\.?|n/?a", re.I)
_HOUNSFIELD = re.compile(r"hu|\[hnsf'u\]|houns.*", re.IGNORECASE)
_PET_UNITS = {
    "{suvbw}g/ml": ("GML", "BW"),
    "{suvlbm}g/ml": ("GML", "LBM"),
    "{suvlbm(james128)}g/ml": ("GML", "LBMJAMES128"),
    "{suvlbm(janma)}g/ml": ("GML", "LBMJANMA"),
    "{suvibw}g/ml": ("GML", "IBW"),
    "{suvbsa}cm2/ml": ("CM2ML", "BSA"),
    "bq/ml": ("BQML", ""),
    "{counts}": ("CNTS", ""),
    "{counts}/s": ("CPS", ""),
}
"""UCUM codes, best first, as the attributes Units and SUVType spell them."""


class Scaling(NamedTuple):
    """Real values are `slope * value + intercept`, after any lookup table. An arbitrary unit is empty."""

    slope: float
    intercept: float
    unit: str


def scaling(tags: Tags) -> Scaling:
    """Read one frame's mapping; PET becomes body-weight SUV.

    Raises:
        Refusal: The mapping is unreadable or ambiguous, or PET cannot be converted.
    """
    found, modality = _stated(tags), tags.get("Modality")
    if modality == "PT":
        return _as_suv(found, tags)
    if modality in PROJECTIONS:
        return _as_projection(found, tags)
    if modality == "NM":
        unit = found.unit or tags.get("Units", "CNTS")
        return found._replace(unit=_PET_UNITS.get(unit.casefold(), (unit,))[0])
    return found._replace(unit=_spelled(found.unit, modality))


def _spelled(unit: str, modality: str | None) -> str:
    return "HU" if _HOUNSFIELD.fullmatch(unit) or (modality == "CT" and not unit) else unit


def stored_unit(header: Mapping[str, Any]) -> str:
    """The unit in a file's description; radlake 0.2.0 stored Units and RescaleType as they were written."""
    return _spelled(header["unit"] or _unit(header.get("rescale_type", "")), header["modality"])


def _finite(tags: Tags, keyword: str) -> float | None:
    value = number(tags, keyword)
    if keyword in tags and (value is None or not math.isfinite(value)):
        raise Refusal(f"its {keyword} is not a number; export it again")
    return value


def _unit(text: str) -> str:
    return "" if _NO_UNIT.fullmatch(text) else re.sub(r"^(.*/ml)(\{suv.*\})$", r"\2\1", text, flags=re.I)


def _unit_of(mapping: Tags) -> str:
    return _unit(item(mapping, "MeasurementUnitsCodeSequence").get("CodeValue", ""))


def _stated(tags: Tags) -> Scaling:
    """A real-world mapping starts from the stored values too, and outranks the rescale and modality LUT."""
    slope, intercept = _finite(tags, "RescaleSlope") or 1.0, _finite(tags, "RescaleIntercept") or 0.0
    rescale = Scaling(slope, intercept, _unit(tags.get("RescaleType", "")))
    mappings = _real_world(tags)
    if not mappings:
        table = item(tags, "ModalityLUTSequence")
        return Scaling(1.0, 0.0, _unit(table.get("ModalityLUTType", ""))) if table else rescale
    unit = _unit_of(mappings[0])
    if _is_table(mappings):
        return Scaling(1.0, 0.0, unit)
    real = _line(mappings[0])
    agree = all(
        math.isclose(a, b, rel_tol=1e-4, abs_tol=1e-9) for a, b in zip(real, (slope, intercept), strict=True)
    )
    return rescale._replace(unit=unit or rescale.unit) if agree else Scaling(*real, unit)


def _line(mapping: Tags) -> tuple[float, float]:
    slope = _finite(mapping, "RealWorldValueSlope")
    if not slope:
        raise Refusal(f"its {REAL_WORLD} has no RealWorldValueSlope; export it again")
    return slope, _finite(mapping, "RealWorldValueIntercept") or 0.0


def _real_world(tags: Tags) -> list[Tags]:
    """The items that map to one unit. PET that states its Units needs none."""
    mappings: list[Tags] = tags.get(REAL_WORLD, [])
    if not mappings or (tags.get("Modality") == "PT" and "Units" in tags and "RescaleSlope" in tags):
        return []
    units = {_unit_of(mapping).casefold() for mapping in mappings}
    if len(units) > 1:
        known = [unit for unit in ("[hnsf'u]", *_PET_UNITS) if unit in units][:1] or sorted(units - {""})
        if len(known) > 1:
            raise Refusal(f"its {REAL_WORLD} gives several units ({', '.join(known)}); export it with one")
        units = set(known)
    return [mapping for mapping in mappings if _unit_of(mapping).casefold() in units]


def _is_table(mappings: list[Tags]) -> bool:
    listed = any("RealWorldValueLUTData" in mapping for mapping in mappings)
    return listed or len(set(map(_line, mappings))) > 1


def table_of(tags: Tags) -> list[Tags]:
    """The items of a mapping that is not one straight line; none for any other."""
    mappings = _real_world(tags)
    return (mappings if _is_table(mappings) else []) if mappings else tags.get("ModalityLUTSequence", [])


def looked_up(stored: NDArray[Any], dataset: Dataset) -> NDArray[Any]:
    """Pass a file's stored values through its lookup table; unmapped values become NaN."""
    mappings = table_of(frames_of(dataset, tags_of(dataset))[0])
    if not mappings:
        return stored
    if "LUTDescriptor" in mappings[0]:
        return _modality_lut(stored, dataset)
    real = np.full(stored.shape, np.nan, np.float32)
    for mapping in mappings:
        low, high = (_like(stored, mapping[f"RealWorldValue{end}ValueMapped"]) for end in ("First", "Last"))
        inside = (stored >= low) & (stored <= high)
        if not np.isnan(real[inside]).all():
            raise Refusal(f"its {REAL_WORLD} maps one stored value twice; export it with one mapping")
        if "RealWorldValueLUTData" in mapping:
            table = np.array(mapping["RealWorldValueLUTData"].split("\\"), float)
            real[inside] = table[stored[inside].astype(int) - low]
        else:
            slope, intercept = _line(mapping)
            real[inside] = stored[inside] * slope + intercept
    return real


def _like(stored: NDArray[Any], value: object) -> int:
    """Read a bound as the pixels are read: files give a negative one as an unsigned number."""
    return int(np.array(int(str(value))).astype(stored.dtype))


def _modality_lut(stored: NDArray[Any], dataset: Dataset) -> NDArray[Any]:
    lut = dataset.ModalityLUTSequence[0]
    entries, first = lut.LUTDescriptor[0] or 2**16, _like(stored, lut.LUTDescriptor[1])
    data = lut.LUTData
    if isinstance(data, bytes):
        order = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
        data = np.frombuffer(data, f"{order}u{1 if len(data) < 2 * entries else 2}")
    table = np.array(data, np.uint16, ndmin=1)
    return np.asarray(table[np.clip(stored.astype(int) - first, 0, entries - 1)])


def _as_suv(found: Scaling, tags: Tags) -> Scaling:
    units, kind = tags.get("Units", found.unit), ""
    if _real_world(tags) or "Units" not in tags:
        units, kind = _PET_UNITS.get(found.unit.casefold(), (units, ""))
    if found.intercept:
        raise Refusal("it cannot be converted to SUV: its RescaleIntercept is not 0; export it again")
    return Scaling(found.slope * suv.factor(tags | {"SUVType": kind} if kind else tags, units), 0.0, suv.UNIT)


def _as_projection(found: Scaling, tags: Tags) -> Scaling:
    """Make dense tissue bright, as ITK does, and keep raw images apart from processed ones."""
    unit = tags.get("PresentationIntentType", "FOR PRESENTATION").lower()
    if tags.get("PhotometricInterpretation") != "MONOCHROME1":
        return found._replace(unit=unit)
    ends = -1 if number(tags, "PixelRepresentation") else 2 ** (number(tags, "BitsStored") or 16) - 1
    return Scaling(-found.slope, found.slope * ends + found.intercept, unit)
