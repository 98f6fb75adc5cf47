"""DICOM structure sets: their regions, and the voxels inside their contours."""

import hashlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydicom import Dataset

from radlake.errors import Refusal
from radlake.imaging.geometry import Floats, Grid
from radlake.imaging.volume import Volume
from radlake.keys import digest
from radlake.readers import dicom
from radlake.readers.contours import fill_rings, fill_traced, is_traced
from radlake.readers.dicom_stacks import Layout

XOR = "CLOSEDPLANAR_XOR"
CLOSED = ("CLOSED_PLANAR", XOR, "INTERPOLATED_PLANAR")
"""The last is not in the standard; some planning systems mark the outlines that they filled in with it."""
NOT_OUTLINES = ("POINT", "OPEN_PLANAR", "OPEN_NONPLANAR")
OFF_SLICE = 0.25
"""A contour belongs to a slice when it lies within this share of the slice spacing."""
STRIPED = (2, 1 / 3)
"""A region is striped when at least this number, and this share, of its steps skip a slice."""


class Overhang(Refusal):
    """Outlines start inside an image and go on beyond its first or last slice."""


@dataclass(frozen=True)
class Drawn:
    """A region as voxels.

    Attributes:
        volume_ml: Its volume as it was delivered.
        notes: Repairs and flags.
    """

    mask: Volume
    volume_ml: float
    notes: list[str]


def describe_rtstruct(dataset: Dataset) -> dict[str, Any]:
    """List the series, slices and frame that a structure set refers to, and its regions."""
    if not dataset.get("StructureSetROISequence") or "ROIContourSequence" not in dataset:
        raise Refusal(
            "it holds no regions (StructureSetROISequence and ROIContourSequence), or is cut short; "
            "deliver it again"
        )
    series = [
        one
        for frame in dataset.get("ReferencedFrameOfReferenceSequence") or ()
        for study in frame.get("RTReferencedStudySequence") or ()
        for one in study.get("RTReferencedSeriesSequence") or ()
    ]
    images = [image for one in series for image in one.get("ContourImageSequence") or ()]
    frame = dicom.hashed(dicom.first(dataset, "ReferencedFrameOfReferenceSequence"), "FrameOfReferenceUID")
    parts = []
    for region in dataset.StructureSetROISequence:
        number = int(dicom.number(region, "ROINumber") or 0)
        parts.append(
            {
                "number": number,
                "name": dicom.text(region, "ROIName"),
                "frame": dicom.hashed(region, "ReferencedFrameOfReferenceUID") or frame,
                "digest": _digest(dataset, number),
            }
        )
    return {
        "format": "RTSTRUCT",
        "series": sorted({dicom.hashed(one, "SeriesInstanceUID") for one in series} - {""}),
        "instances": sorted({dicom.hashed(image, "ReferencedSOPInstanceUID") for image in images}),
        "frames": sorted({part["frame"] for part in parts} - {""}),
        "parts": parts,
    }


def _digest(dataset: Dataset, number: int) -> str | None:
    """Hash a region's outlines; None if it has none. One that cannot be read is refused when it is drawn."""
    try:
        contours, xor = _contours(dataset, number)
    except Refusal as refusal:
        return digest(str(refusal), number)
    points = b"|".join(contour.tobytes() for contour in contours)
    return hashlib.sha256(points + bytes([xor])).hexdigest()[:32] if contours else None


def _items(dataset: Dataset, number: int) -> list[Dataset]:
    """A region's items of ContourSequence, provided that the file says clearly whose they are."""
    named = [dicom.number(one, "ROINumber") for one in dataset.StructureSetROISequence]
    drawn = [(dicom.number(one, "ReferencedROINumber"), one) for one in dataset.ROIContourSequence]
    own = [one for owner, one in drawn if owner == number]
    strays = any(owner not in named and one.get("ContourSequence") for owner, one in drawn)
    doubled = len({owner for owner, _ in drawn}) < len(drawn)
    unmatched = not {owner for owner, _ in drawn}.issuperset(named)
    if named.count(number) != 1 or (not own and (strays or doubled)) or (len(own) > 1 and unmatched):
        raise Refusal("its ROINumber and ReferencedROINumber do not match one to one; export it again")
    return [contour for one in own for contour in one.get("ContourSequence") or ()]


def _contours(dataset: Dataset, number: int) -> tuple[list[Floats], bool]:
    """A region's distinct closed contours, and whether they are declared to combine by exclusive or."""
    rings, kinds, lines = {}, set(), set()
    for contour in _items(dataset, number):
        kind, points = dicom.text(contour, "ContourGeometricType").upper(), _points(contour)
        if kind in CLOSED or (kind == "OPEN_PLANAR" and len(points) > 3 and (points[0] == points[-1]).all()):
            rings[points.tobytes()] = points
            kinds.add(kind)
        elif kind not in NOT_OUTLINES:
            stated = f"the unknown ContourGeometricType '{kind[:24]}'" if kind else "no ContourGeometricType"
            raise Refusal(f"one of its contours has {stated}; export them as CLOSED_PLANAR")
        elif len(points) > 2:
            lines.add(kind)
    if all(len(ring) < 3 for ring in rings.values()):
        return [], False
    if lines:
        raise Refusal(
            f"it mixes outlines with contours of the ContourGeometricType {', '.join(sorted(lines))}; "
            "close or remove those"
        )
    return list(rings.values()), XOR in kinds


def _points(contour: Dataset) -> Floats:
    values, count = dicom.numbers(contour, "ContourData"), dicom.number(contour, "NumberOfContourPoints")
    if not values or len(values) % 3 or not math.isfinite(sum(values)) or len(values) < 3 * (count or 0):
        raise Refusal(
            "the ContourData of one of its contours lacks some of its NumberOfContourPoints; export it again"
        )
    return np.array(values).reshape(-1, 3)


def draw_rtstruct(dataset: Dataset, number: int, layout: Layout) -> Drawn:
    """Fill one region's contours on an image's grid. A voxel belongs when its centre is inside.

    A contour inside another is a hole, and one inside a hole is an island.

    Raises:
        Refusal: The contours leave the image, lie between its slices or skip many of them.
    """
    grid = layout.grid
    contours, xor = _contours(dataset, number)
    planes = np.array([z for _, _, z in layout.offsets] or range(grid.shape[0]), float)
    on_plane = _by_plane(contours, grid, planes)
    nearest = np.abs(np.arange(grid.shape[0])[:, None] - planes).argmin(axis=1)
    array, voxels = np.zeros(grid.shape, np.uint8), 0.0
    traced = is_traced([ring for rings in on_plane.values() for ring in rings])
    for plane, rings in on_plane.items():
        inside, area = (fill_traced if traced else fill_rings)(rings, grid.shape[1:], xor=xor)
        array[nearest == plane] = inside
        voxels += area * np.count_nonzero(nearest == plane)
    mask = grid.filled(array)
    notes = ["its outlines run through voxel centres, so the voxels on them count as inside"] * traced
    outlined = [plane for plane, rings in on_plane.items() if traced or max(map(len, rings)) > 2]
    return Drawn(mask, voxels * mask.voxel_ml, notes + _skips(sorted(outlined)))


def _by_plane(contours: list[Floats], grid: Grid, planes: Floats) -> dict[int, list[Floats]]:
    points = np.concatenate(contours)
    indices = grid.indices(points)
    # An outline may run along the image's edge; it leaves the image when it could hold a further voxel.
    within = (indices > [-1, -1, -0.5]) & (indices < np.array(grid.shape[::-1]) - [0, 0, 0.5])
    if not within.all():
        refusal = grid.outside(points)
        raise Overhang(refusal) if within[:, :2].all() and within[:, 2].any() else refusal
    on_plane: dict[int, list[Floats]] = {}
    for ring in np.split(indices, np.cumsum([len(contour) for contour in contours])[:-1]):
        plane = int(np.abs(planes - ring[:, 2].mean()).argmin())
        if (off := np.abs(ring[:, 2] - planes[plane]).max()) > OFF_SLICE:
            raise Refusal(
                f"its outlines lie between the image's slices or across them, "
                f"{off * grid.spacing_mm[2]:.2f} mm from slice {plane}; "
                "check its ContourData, or deliver them with the series that they were drawn on"
            )
        on_plane.setdefault(plane, []).append(ring[:, :2])
    return on_plane


def _skips(planes: list[int]) -> list[str]:
    """Flag a region that leaves out slices between those that it has, or refuse it if it is striped."""
    skips = int((np.diff(planes) > 1).sum())
    if skips >= max(STRIPED[0], STRIPED[1] * (len(planes) - 1)):
        raise Refusal(
            f"its outlines skip slices {skips} times in {len(planes)}, which would give a striped mask; "
            "interpolate them in the contouring software"
        )
    skipped = planes[-1] - planes[0] + 1 - len(planes)
    return [f"its outlines skip {skipped} slice(s), which stay empty"] if skips else []
