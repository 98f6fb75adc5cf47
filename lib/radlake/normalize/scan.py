"""One scan as the methods see it: its volumes, and the voxels that a map may be fitted to.

A normalization's `over` chooses the voxels that its statistics come from:

- `auto`: The brain if it is known for 90% of a sequence's reference scans, else the foreground for all of
  them. A freeze and a stored model keep that choice. A scan that cannot follow it is refused, as it is by the
  methods that need the brain.
- `brain`: The brain mask; else the union of three supplied tissue maps; else the positive voxels of a
  stripped image.
- `foreground`: Voxels brighter than the image's mean.
- `image`: All voxels.
- `region`: The region being measured; each region gets its own map and standard.

An image counts as stripped when its six faces are at least 90% zero and its positive voxels fill at most
2,200 ml. That misses a slab through a stripped brain, and takes in a small head on a background of zeros; for
those, supply a brain mask or turn on brain extraction, which looks for a skull.

Scans of one sequence must share their unit. One whose known unit is not the commonest, or for PET not SUV, is
refused.

CT padding is left out of statistics, taken as every voxel at or below −1024 HU or at the image's lowest
value. So are non-finite voxels, from Python. A study stores those as 0 and keeps them out of every mask, so
they count as background under `image` and `foreground`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radlake.errors import Refusal
from radlake.imaging.geometry import ROUNDING_VOXELS, Grid, moved
from radlake.imaging.volume import Volume
from radlake.normalize.sample import Sample
from radlake.normalize.sequences import is_ct, weighting
from radlake.normalize.tissues import TISSUES, memberships

LOWEST_HU = -1024
"""CT values up to this are padding from outside the field of view, or air clipped by the scanner."""
LARGEST_BRAIN_ML = 2200
SLAB_VOXELS = 1 << 18

Selector = Callable[[slice], NDArray[np.bool_]]
"""Says which voxels of a slab of slices are chosen."""


@dataclass(frozen=True, eq=False)
class Scan:
    """An image with whatever is known about it. Masks and tissue maps lie on the image's grid.

    What one method works out, the next reuses, so fit all the maps of a scan from one `Scan`.

    Attributes:
        sequence: Its name, such as T1w or FLAIR, which tells the brain methods where white matter is.
        modality: MR, CT and so on, if known.
        brain_mask: Non-zero inside the brain.
        tissues: Masks or probability maps named csf, gm and wm.
        t1: The same visit's T1-weighted scan, which lends its tissue maps to a scan without any.
    """

    image: Volume
    sequence: str = ""
    modality: str | None = None
    brain_mask: Volume | None = None
    tissues: Mapping[str, Volume] = field(default_factory=dict)
    t1: Scan | None = None
    _samples: dict[str | Volume, Sample] = field(default_factory=dict, init=False, repr=False)
    _tissue_means: dict[str, float] = field(default_factory=dict, init=False, repr=False)

    def sample(self, over: str = "auto", region: Volume | None = None) -> Sample:
        """Return the intensities of the image, foreground, brain or region; `auto` prefers the brain.

        Non-finite voxels and CT padding are always left out.

        Raises:
            Refusal: If those voxels are not known, or there are none.
        """
        if over == "auto":
            over = "foreground" if self._brain is None else "brain"
        which = region if over == "region" and region is not None else over
        if which not in self._samples:
            values = self._gather(self._selector(over, region))
            if not values.size:
                raise Refusal(f"the {over} has no voxels to fit a map to; check the image and its masks")
            self._samples[which] = Sample(values, over)
        return self._samples[which]

    def tissue_mean(self, tissue: str) -> float:
        """Return the mean intensity of csf, gm or wm within this scan's brain, weighted by membership.

        Raises:
            Refusal: If the tissue is neither supplied nor found in a T1-weighted scan on this grid.
        """
        if tissue not in self._tissue_means:
            source = self._tissue_source(tissue)
            inside, weights = source._membership(tissue)
            values = self.image.array[inside]
            usable = self._measured(values) & self._brain_mask[inside]
            if not usable.all():
                values, weights = values[usable], weights[usable]
            total = float(weights.sum(dtype=np.float64))
            if not total > 0:
                raise Refusal(f"the {tissue} map is empty inside the brain; supply one that marks the tissue")
            self._tissue_means[tissue] = float(np.multiply(values, weights, dtype=np.float64).sum()) / total
        return self._tissue_means[tissue]

    @property
    def brain(self) -> NDArray[np.bool_] | None:
        """The brain's voxels, if a mask, the tissue maps or a stripped image show them."""
        return None if self._brain is None else self._brain_mask

    def _tissue_source(self, tissue: str) -> Scan:
        if tissue in self.tissues:
            return self
        if self.t1 is not None and _same_grid(self.image, self.t1.image):
            return self.t1
        if weighting(self.sequence) == "t1":
            return self
        lack = "has no T1-weighted scan" if self.t1 is None else "has its T1-weighted scan on another grid"
        raise Refusal(
            f"there is no {tissue} map, and the visit {lack}; supply tissue maps, "
            "or a T1w scan with preprocessing.register on"
        )

    def _membership(self, tissue: str) -> tuple[NDArray[np.bool_], NDArray[np.float32]]:
        """Give the voxels that may belong to a tissue, and how much each does."""
        if tissue in self.tissues:
            inside = self.tissues[tissue].array > 0
            return inside, self.tissues[tissue].array[inside].astype(np.float32)
        inside, weights = self._segmentation
        return inside, weights[TISSUES.index(tissue)]

    @cached_property
    def _segmentation(self) -> tuple[NDArray[np.bool_], NDArray[np.float32]]:
        inside = self._brain_mask & self._measured(self.image.array)
        return inside, memberships(self.image.array[inside], self.sample("brain"))

    @cached_property
    def _brain_mask(self) -> NDArray[np.bool_]:
        return self._selector("brain", None)(slice(None))

    @cached_property
    def _brain(self) -> Selector | None:
        if (mask := self.brain_mask) is not None:
            return lambda slab: mask.array[slab] != 0
        if len(self.tissues) == len(TISSUES):
            return lambda slab: np.any([each.array[slab] > 0 for each in self.tissues.values()], axis=0)
        if not is_ct(self.sequence, self.modality) and _floats_in_zeros(self.image):
            return lambda slab: self.image.array[slab] > 0
        return None

    def _selector(self, over: str, region: Volume | None) -> Selector:
        array = self.image.array
        if over == "image":
            return lambda slab: np.ones(array[slab].shape, bool)
        if over == "foreground":
            mean = self._image_mean()
            return lambda slab: array[slab] > mean
        if over == "region" and region is not None:
            return lambda slab: region.array[slab] != 0
        if over == "brain" and self._brain is not None:
            return self._brain
        remedy = (
            "turn on preprocessing.brain_extraction or supply a brain_mask" if over == "brain" else "give one"
        )
        raise Refusal(f"the map is fitted to the {over}, and there is no mask of it; {remedy}")

    def _image_mean(self) -> float:
        total, count = 0.0, 0
        for slab in self._slabs():
            voxels = self._usable(self.image.array[slab].ravel())
            total, count = total + float(voxels.sum(dtype=np.float64)), count + voxels.size
        return total / max(count, 1)

    def _gather(self, chosen: Selector) -> NDArray[Any]:
        """Copy the chosen voxels slab by slab; the untouched end of the buffer takes no memory."""
        array = self.image.array
        values, count = np.empty(array.size, array.dtype), 0
        for slab in self._slabs():
            voxels = self._usable(array[slab][chosen(slab)])
            values[count : count + voxels.size] = voxels
            count += voxels.size
        return values[:count]

    def _slabs(self) -> Iterator[slice]:
        array = self.image.array
        step = max(1, SLAB_VOXELS // array[0].size)
        return (slice(start, start + step) for start in range(0, len(array), step))

    def _usable(self, voxels: NDArray[Any]) -> NDArray[Any]:
        measured = self._measured(voxels)
        return voxels if measured.all() else voxels[measured]

    def _measured(self, voxels: NDArray[Any]) -> NDArray[np.bool_]:
        measured: NDArray[np.bool_] = np.isfinite(voxels)
        if is_ct(self.sequence, self.modality):
            measured &= voxels > self._padding_hu
        return measured

    @cached_property
    def _padding_hu(self) -> float:
        """Ingestion gives declared padding the lowest measured value, so that value is left out too."""
        return max(LOWEST_HU, float(np.fmin.reduce(self.image.array, axis=None)))


def _floats_in_zeros(image: Volume) -> bool:
    """Recognise a stripped brain cheaply: nothing larger than one, with zeros on all six sides.

    `imaging.brain.stripped_brain` looks for a skull instead, which takes longer than fitting every map.
    """
    faces = (np.moveaxis(image.array, axis, 0)[end] for axis in range(3) for end in (0, -1))
    if any(np.count_nonzero(face) > 0.1 * face.size for face in faces):
        return False
    return bool(0 < 8 * np.count_nonzero(image.array[::2, ::2, ::2] > 0) * image.voxel_ml <= LARGEST_BRAIN_ML)


def _same_grid(one: Volume, other: Volume) -> bool:
    first, second = Grid.of(one), Grid.of(other)
    drift = second.indices(moved(first.corners(), first.affine)) - first.corners()
    return first.shape == second.shape and bool(np.abs(drift).max() <= ROUNDING_VOXELS)
