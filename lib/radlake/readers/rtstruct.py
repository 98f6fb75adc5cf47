"""DICOM structure sets: their regions, and the voxels inside their contours."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from radlake.errors import Refusal
from radlake.imaging.geometry import Floats, Grid
from radlake.imaging.volume import Volume
from radlake.readers import dicom
from radlake.readers.dicom_stacks import Layout

CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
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
        raise Refusal("it holds no regions, or is cut short; deliver it again")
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
        contours, xor = _contours(dataset, int(region.ROINumber))
        points = b"|".join(contour.tobytes() for contour in contours)
        parts.append(
            {
                "number": int(region.ROINumber),
                "name": dicom.text(region, "ROIName"),
                "frame": dicom.hashed(region, "ReferencedFrameOfReferenceUID") or frame,
                "digest": hashlib.sha256(points + bytes([xor])).hexdigest()[:32] if contours else None,
            }
        )
    return {
        "format": "RTSTRUCT",
        "series": sorted({dicom.hashed(one, "SeriesInstanceUID") for one in series} - {""}),
        "instances": sorted({dicom.hashed(image, "ReferencedSOPInstanceUID") for image in images}),
        "frames": sorted({part["frame"] for part in parts} - {""}),
        "parts": parts,
    }


def _contours(dataset: Dataset, number: int) -> tuple[list[Floats], bool]:
    """A region's distinct closed contours, and whether they are declared to combine by exclusive or."""
    closed = [
        contour
        for region in dataset.ROIContourSequence
        if dicom.number(region, "ReferencedROINumber") == number
        for contour in region.get("ContourSequence") or ()
        if dicom.text(contour, "ContourGeometricType") in CLOSED
    ]
    rings = (np.reshape(dicom.numbers(contour, "ContourData"), (-1, 3)) for contour in closed)
    distinct = {ring.tobytes(): ring for ring in rings if len(ring) >= 3}
    return list(distinct.values()), any(contour.ContourGeometricType == CLOSED[1] for contour in closed)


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
    for plane, rings in on_plane.items():
        inside, area = fill_rings(rings, grid.shape[1:], xor=xor)
        array[nearest == plane] = inside
        voxels += area * np.count_nonzero(nearest == plane)
    mask = grid.filled(array)
    return Drawn(mask, voxels * mask.voxel_ml, _skips(sorted(on_plane)))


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
                "deliver them with the series that they were drawn on"
            )
        on_plane.setdefault(plane, []).append(ring[:, :2])
    return on_plane


def _skips(planes: list[int]) -> list[str]:
    skips = int((np.diff(planes) > 1).sum())
    if skips >= max(STRIPED[0], STRIPED[1] * (len(planes) - 1)):
        raise Refusal(
            f"its outlines skip slices {skips} times in {len(planes)}, which would give a striped mask; "
            "interpolate them in the contouring software"
        )
    skipped = planes[-1] - planes[0] + 1 - len(planes)
    return [f"its outlines skip {skipped} slice(s), which stay empty"] if skips else []


def fill_rings(rings: list[Floats], shape: tuple[int, ...], *, xor: bool) -> tuple[NDArray[np.bool_], float]:
    """Return the pixels inside closed rings of x, y indices, and the area that the rings enclose."""
    result, total = np.zeros(shape, bool), 0.0
    outer: list[NDArray[np.bool_]] = []
    for area, ring in sorted(((_area(ring), ring) for ring in rings), key=lambda pair: -pair[0]):
        inside = _fill(ring, shape)
        hole = sum(bool(inside.any() and larger[inside].all()) for larger in outer) % 2
        result[inside] = ~result[inside] if xor else not hole
        total += -area if hole else area
        outer.append(inside)
    return result, total


def _area(ring: Floats) -> float:
    x, y = ring.T
    return abs(float(x @ np.roll(y, -1) - y @ np.roll(x, -1))) / 2


def _fill(ring: Floats, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Even-odd scan conversion: each edge toggles the pixels to the right of where it crosses a row."""
    start = ring.round(6)
    end = np.roll(start, -1, axis=0)
    low, high = (np.ceil(bound(start[:, 1], end[:, 1])).astype(int) for bound in (np.minimum, np.maximum))
    crossings = high - low
    edge = np.repeat(np.arange(len(ring)), crossings)
    row = low[edge] + np.arange(len(edge)) - np.repeat(crossings.cumsum() - crossings, crossings)
    (x0, y0), (x1, y1) = start[edge].T, end[edge].T
    column = np.ceil(x0 + (row - y0) * (x1 - x0) / (y1 - y0)).astype(int)
    toggles = np.zeros((shape[0], shape[1] + 1), bool)
    if len(edge):
        kept = (row >= 0) & (row < shape[0])
        np.logical_xor.at(toggles, (row[kept], column[kept].clip(0, shape[1])), True)
        band = toggles[max(row.min(), 0) : row.max() + 1]
        np.logical_xor.accumulate(band, axis=1, out=band)
    return toggles[:, :-1]
