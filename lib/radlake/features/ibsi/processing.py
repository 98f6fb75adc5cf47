"""IBSI's image processing: a grid centred on the image's, rounding, resegmentation and bin edges.

It follows the IBSI reference manual (Zwanenburg et al., arXiv:1612.07003), chapter 2.

Resegmentation changes the intensity mask only. Morphology and GLDZM's distances use the mask as it was
resampled.

Bins of a fixed width start at the lower bound of `intensity_range`. Without one, and on filtered images, they
start at the region's least intensity, so a grey level differs between scans; IBSI advises a bin count there.
The intensity-volume histogram of a filtered image always has a bin count.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from radlake.errors import Refusal
from radlake.features.binning import Edges, check_width
from radlake.features.ibsi.settings import IbsiSettings
from radlake.features.params import Params
from radlake.features.region import Region
from radlake.features.resampling import check_size
from radlake.features.settings import Discretization
from radlake.imaging.bspline import MARGIN, interpolate, spline_filter
from radlake.imaging.field import Array, Box, Field, Floats, grow
from radlake.imaging.linear import linear_slabs
from radlake.imaging.volume import Volume

SAME = 1e-6
"""Relative differences below this come from storing a spacing in single precision."""
ROUNDED_SPAN = 100
"""Fractional intensities that span less than this would be coarsened by rounding."""


@dataclass(frozen=True, eq=False)
class CentredGrid:
    """The grid that features are computed on.

    Attributes:
        settings: How to interpolate.
        drawn: The region on the scan's own grid.
        positions: Where the whole grid's voxels lie along the scan's z, y and x axes, as fractional indices.
        box: The part of the grid that the features and filters read.
        region: The region, within that box.
    """

    settings: IbsiSettings
    drawn: Region
    positions: tuple[Floats, ...]
    box: Box
    region: Region
    overhangs = False

    @property
    def _is_own(self) -> bool:
        return self.region.spacing_mm == self.drawn.spacing_mm

    def apply(self, image: Field) -> Field:
        """Resample and round the box.

        Raises:
            Refusal: If rounding would coarsen the intensities.
        """
        if self.settings.round_intensities:
            _check_rounding(image, self.drawn)
        if self._is_own:
            image = image.crop(self.box)
            return image.then(np.rint) if self.settings.round_intensities else image
        voxels = np.empty([side.stop - side.start for side in self.box])
        for part, slab in self.slabs(image, self.box):
            voxels[part] = slab
        return Field(voxels)

    def slabs(self, image: Field, box: Box) -> Iterator[tuple[slice, Floats]]:
        """Yield a part of the resampled and rounded image, a few slices at a time."""
        positions = [along[side] for along, side in zip(self.positions, box, strict=True)]
        for part, slab in _interpolate(
            image, positions, "linear" if self._is_own else self.settings.interpolation
        ):
            yield part, np.rint(slab, out=slab) if self.settings.round_intensities else slab


def _check_rounding(image: Field, region: Region) -> None:
    middle = len(region.inside) // 2
    values = image.crop(region.box).read((middle, region.inside[middle]))
    if len(values) and np.ptp(values) >= ROUNDED_SPAN:  # One slice usually settles it.
        return
    values = region.values(image)
    low, high = values.min(), values.max()
    if high - low < ROUNDED_SPAN and (np.abs(values - np.rint(values)) > 0.01).any():
        raise Refusal(
            f"round_intensities is for Hounsfield units, and would coarsen intensities from {low:.3g} to "
            f"{high:.3g}; set `round_intensities: false`, with a range and bins that suit them"
        )


def _interpolate(image: Field, positions: Sequence[Floats], method: str) -> Iterator[tuple[slice, Floats]]:
    if method == "spline":
        axes = zip(positions, image.shape, strict=True)
        yield slice(None), interpolate(image, [spline_filter(*axis, MARGIN, mirrored=False) for axis in axes])
    else:
        yield from linear_slabs(
            image, positions if method == "linear" else [np.floor(each + 0.5 + SAME) for each in positions]
        )


def plan_grid(image: Volume, drawn: Region, params: Params) -> CentredGrid:
    """Lay the new grid over an image and resample its region.

    Raises:
        Refusal: If the grid is too large, or nothing is left of the region on it.
    """
    settings, shape = params.ibsi, image.array.shape
    assert settings is not None
    spacing = tuple(
        own if asked == 0 or size == 1 or abs(asked - own) < SAME * own else asked
        for own, asked, size in zip(drawn.spacing_mm, settings.spacing_mm[::-1], shape, strict=True)
    )
    steps = [new / old for new, old in zip(spacing, drawn.spacing_mm, strict=True)]
    whole = tuple(math.ceil(size / step * (1 - SAME)) for size, step in zip(shape, steps, strict=True))
    reach = params.reach(spacing) or whole
    if spacing != drawn.spacing_mm:
        axes = zip(drawn.inside.shape, steps, reach, whole, strict=True)
        read = [min(math.ceil(size / step) + 2 * margin, limit) for size, step, margin, limit in axes]
        check_size(read[::-1], spacing[::-1], "spacing_mm")
    positions = tuple(
        (old - 1 - step * (new - 1)) / 2 + step * np.arange(new)
        for old, new, step in zip(shape, whole, steps, strict=True)
    )
    region = (
        drawn if spacing == drawn.spacing_mm else _resample_mask(drawn, shape, positions, spacing, settings)
    )
    box = grow(region.box, reach, whole)
    return CentredGrid(settings, drawn, positions, box, region.within(box))


def _resample_mask(
    drawn: Region,
    shape: tuple[int, ...],
    positions: Sequence[Floats],
    spacing: tuple[float, ...],
    settings: IbsiSettings,
) -> Region:
    window = grow(drawn.box, 1, shape)
    labels = np.zeros([side.stop - side.start for side in window], bool)
    labels[drawn.within(window).box] = drawn.inside
    box = tuple(
        slice(*along.searchsorted([side.start - 1, side.stop]).tolist())
        for along, side in zip(positions, drawn.box, strict=True)
    )
    inside = np.empty([side.stop - side.start for side in box], bool)
    if inside.size:
        near = [along[side] - outer.start for along, side, outer in zip(positions, box, window, strict=True)]
        for part, slab in _interpolate(Field(labels), near, settings.mask_interpolation):
            np.greater_equal(slab, settings.mask_threshold - SAME, out=inside[part])
    if not inside.any():
        sides = " × ".join(f"{side:g}" for side in spacing[::-1])
        raise Refusal(
            f"the region has {drawn.count} voxels, and none after resampling to {sides} mm; use a finer "
            "spacing_mm"
        )
    return Region.tight(box, inside, spacing)


def resegment(region: Region, values: Array, settings: IbsiSettings) -> Region:
    """Return the intensity mask: the voxels in the range, less the outliers among those."""
    if settings.intensity_range is None and settings.outlier_sigmas is None:
        return region
    low, high = settings.intensity_range or (-math.inf, None)
    kept = (values >= low) & (values <= (math.inf if high is None else high))
    if settings.outlier_sigmas is not None and kept.any():
        in_range = values[kept]
        kept &= np.abs(
            values - in_range.mean()
        ) <= settings.outlier_sigmas * in_range.std() + SAME * SAME * abs(in_range[0])
    return region.keeping(kept, values, "intensity_range" if settings.intensity_range else "outlier_sigmas")


def bin_edges(start: float | None) -> Edges:
    """Return IBSI's rule for bins. Those of a fixed size begin at `start`, or else at the least intensity."""

    def edges(low: np.floating, high: np.floating, bins: Discretization) -> Array:
        if bins.count is not None:
            return low + np.arange(bins.count + 1) * (high - low) / bins.count
        assert bins.width is not None
        first = float(low) if start is None else start
        check_width(first, high, bins.width)
        return first + np.arange((high - first) // bins.width + 3) * bins.width

    return edges
