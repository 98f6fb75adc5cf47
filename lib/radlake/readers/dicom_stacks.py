"""Puts the slices of a series in order by position, and finds the grid that they form."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from radlake.errors import Refusal
from radlake.imaging.geometry import ROUNDING_COSINE, Floats, Grid, check_size, moved

ROUNDING_MM = 0.11
"""How far a slice may lie from its regular place when positions are written with one decimal."""
ROUNDING_SLICES = 0.02
ROUNDING_PIXELS = 1e-3
SAME_POSITION_MM = 0.01
FARTHEST_MM = 1e6
HALF_COPIED = (3, 0.25)
"""A series looks half copied when at least this number, and this share, of its slices are missing."""


class Incomplete(Refusal):
    """More of a delivery seems to be on its way."""


class Frame(NamedTuple):
    """One slice as its header describes it.

    Attributes:
        spacing: Between rows, then between columns.
        time: Its temporal position, trigger time and acquisition number.
        seconds: Its AcquisitionTime, since midnight.
        own: In a multi-frame file, the listed tags and marks in which it differs from the first frame.
    """

    position: list[float]
    orientation: list[float]
    spacing: list[float]
    slope: float = 1.0
    intercept: float = 0.0
    echo_ms: float = 0.0
    component: str = ""
    time: Sequence[float] = ()
    seconds: float = 0.0
    own: dict[str, Any] | None = None

    @property
    def moment(self) -> tuple[Any, ...]:
        """What tells it from other images of the same position and technique."""
        return self.echo_ms, self.component, *self.time, self.seconds

    @property
    def is_placed(self) -> bool:
        """Whether its geometry is whole."""
        sizes = (len(self.position), len(self.orientation), len(self.spacing))
        near = sum(map(abs, [*self.position, *self.orientation, *self.spacing])) < FARTHEST_MM
        scaled = math.isfinite(self.slope + self.intercept)
        return sizes == (3, 6, 2) and near and scaled and min(self.spacing) > 0 and any(self.orientation)

    def is_parallel_to(self, other: "Frame") -> bool:
        """Tell whether two slices share their axes and pixel size, but for rounding."""
        ours, theirs = self.orientation + self.spacing, other.orientation + other.spacing
        return ours == theirs or all(abs(a - b) < ROUNDING_COSINE for a, b in zip(ours, theirs, strict=True))

    def axes(self) -> Floats:
        """The directions of x, y and z, as columns."""
        along_row, along_column = np.reshape(self.orientation, (2, 3))
        axes = np.column_stack([along_row, along_column, np.cross(along_row, along_column)])
        lengths = np.linalg.norm(axes, axis=0)
        if not lengths.all():
            raise Refusal("its ImageOrientationPatient is not two directions; export it again")
        return np.asarray(axes / lengths)

    def grid(self, shape: tuple[int, ...], step_mm: float) -> Grid:
        """The grid that starts at this slice."""
        affine = np.eye(4)
        spacing = (self.spacing[1], self.spacing[0], step_mm)
        affine[:3, :3], affine[:3, 3] = self.axes() * spacing, self.position
        grid = Grid.from_affine(shape, affine)
        return Grid(shape, spacing, grid.origin_mm, grid.direction)


@dataclass(frozen=True)
class Layout:
    """Where a stack's slices go.

    Attributes:
        grid: The regular grid of the volume.
        offsets: When the slices must be resampled, each one's true x, y, z index on that grid.
    """

    grid: Grid
    offsets: tuple[tuple[float, ...], ...] = ()


def depth_mm(frame: Frame) -> float:
    """A slice's place along its normal."""
    (x, y, z), (a, b, c, d, e, f) = frame.position, frame.orientation
    return x * (b * f - c * e) + y * (c * d - a * f) + z * (a * e - b * d) + 0.0


def by_position(frames: Sequence[Frame]) -> list[list[int]]:
    """Group the indices of parallel frames by their place along the normal, in rising order."""
    depths = np.array([frame.position for frame in frames]) @ frames[0].axes()[:, 2]
    order = np.argsort(depths, kind="stable")
    starts = np.flatnonzero(np.diff(depths[order]) > SAME_POSITION_MM) + 1
    indices, bounds = order.tolist(), [0, *starts.tolist(), len(order)]
    return [indices[start:end] for start, end in pairwise(bounds)]


def lay_out(frames: Sequence[Frame], size: tuple[int, int], *, resample: bool) -> Layout:
    """Fit a grid to parallel slices, one per position and in order. A lone slice is 1 mm thick.

    Args:
        frames: The slices.
        size: Their rows and columns.
        resample: Allow gaps, uneven steps and a tilted gantry, and say how to interpolate them.

    Raises:
        Refusal: The slices are irregular; `Incomplete` when so many are missing that more may follow.
    """
    if len(frames) == 1:
        check_size(size, 2)
        return Layout(frames[0].grid((1, *size), 1.0))
    places = (np.array([frame.position for frame in frames]) - frames[0].position) @ frames[0].axes()
    depths, count = places[:, 2], len(frames)
    step = float(depths[-1]) / (count - 1)
    tolerance = min(max(ROUNDING_MM, ROUNDING_SLICES * step), step / 5)
    uneven = np.abs(depths - step * np.arange(count)).max() > tolerance
    drift = float(np.hypot(places[:, 0], places[:, 1]).max())
    tilted = drift > ROUNDING_MM + ROUNDING_COSINE * depths[-1]
    if uneven:
        usual = float(np.quantile(np.diff(depths), 0.5, method="lower"))
        if not resample:
            raise _gap(depths, depth_mm(frames[0]))
        count = round(depths[-1] / usual) + 1
        step = float(depths[-1]) / (count - 1)
    if tilted and not resample:
        raise Refusal(
            f"its slices are sheared by {np.degrees(np.arctan(drift / depths[-1])):.1f}° according to their "
            "ImagePositionPatient, as from a tilted gantry; set the source's 'resample_slices: true' to "
            "correct that"
        )
    grid = frames[0].grid((count, *size), round(step, 9))
    offsets = (places / grid.spacing_mm).round(6)
    if tilted:
        grid, offsets = widened(grid, offsets)
    check_size(grid.shape, 4 if uneven or tilted else 2)
    return Layout(grid, tuple(map(tuple, offsets.tolist())) if uneven or tilted else ())


def widened(grid: Grid, offsets: Floats) -> tuple[Grid, Floats]:
    """Add the rows and columns that the shifted slices reach."""
    low = np.append(np.floor(offsets[:, :2].min(axis=0) + ROUNDING_PIXELS), 0)
    columns, rows = np.ceil(offsets[:, :2].max(axis=0) - ROUNDING_PIXELS) - low[:2]
    shape = (grid.shape[0], grid.shape[1] + int(rows), grid.shape[2] + int(columns))
    origin = tuple(moved(low[None], grid.affine)[0].tolist())
    return replace(grid, shape=shape, origin_mm=origin), offsets - low


def _gap(depths: Floats, start_mm: float) -> Refusal:
    steps = np.diff(depths)
    widest, least = int(steps.argmax()), float(steps.min())
    multiples = steps / least
    missing = round(float(multiples.sum())) - len(steps)
    where = (
        f"a gap of {steps[widest]:.2f} mm between the slices at {start_mm + depths[widest]:.2f} and "
        f"{start_mm + depths[widest + 1]:.2f} mm, where others are {least:.2f} mm apart by "
        "their ImagePositionPatient"
    )
    remedy = "or set the source's 'resample_slices: true' to interpolate from the true positions"
    if not missing or np.abs(multiples - np.rint(multiples)).max() > 0.2:
        return Refusal(f"its slices are unevenly spaced, with {where}; export it again, {remedy}")
    half_copied = missing >= max(HALF_COPIED[0], HALF_COPIED[1] * (missing + len(depths)))
    kind = Incomplete if half_copied else Refusal
    return kind(f"{missing} slice(s) are missing, leaving {where}; deliver them, {remedy}")
