"""Computes the features of a region under perturbation, fitting its normalizations anew each time.

Three shortcuts keep a perturbation about as cheap as one extraction:

- Only the region's surroundings are perturbed, straight onto the extraction grid. A filter that reads more
  than 15 mm away meets their edge.
- A normalization is fitted to an even sample of the whole scan's voxels, which gets the same intensity
  changes but does not move. A user's own normalization receives that sample as its scan.
- Its map is applied after the interpolation instead of before.

The ICCs compare perturbations only with each other, so what these shift in all of them alike cancels.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from radlake.errors import Refusal
from radlake.extract.derived import allowed_voxels, is_mr
from radlake.extract.methods import Measuring, Normalizing, slot_of
from radlake.features.filters.original import Original
from radlake.features.filters.pointwise import Pointwise
from radlake.features.params import Discretization, Params
from radlake.imaging.derived import DerivedRegion, lineage
from radlake.imaging.field import Array, Floats
from radlake.imaging.geometry import bounding_box
from radlake.imaging.perturbation_options import Strength
from radlake.imaging.perturbations import Perturbation, Sampling, Surroundings
from radlake.imaging.scanner import Noise
from radlake.imaging.volume import Volume
from radlake.keys import NONE
from radlake.normalize.fitting import fit_map
from radlake.normalize.maps import Map
from radlake.normalize.options import Normalization
from radlake.normalize.scan import Scan

SAMPLED_VOXELS = 2**16
"""A perturbed scan's normalizations are fitted to an even sample of at least this many of its voxels."""
PLAIN_MARGIN_MM, FILTER_MARGIN_MM, FILTER_MARGIN_VOXELS = 7.0, 15.0, 8
"""How much of the image is kept around a region: for IBSI's intensity peaks, and for filters."""
THICK = 1.2
"""The axis across the slices is the third, unless another's voxels are longer by this factor."""
_LINEAR = ("sitkLinear", "sitkNearestNeighbor")

Values = dict[tuple[str, str], Floats | Refusal]
"""The features of one perturbation, by normalization and discretization."""


@dataclass(frozen=True)
class Perturbing:
    """How a study perturbs its scans."""

    count: int
    strength: Strength
    seed: int
    derived: Mapping[str, DerivedRegion]


class PerturbedRegion:
    """One region of a scan. A derived region is derived again from its perturbed inputs.

    Args:
        scan_key: Seeds the perturbations, so that all the regions of a scan meet the same scanners.
        masks: The region's own mask, and those of the drawn regions that it is derived from.
    """

    def __init__(
        self,
        scan: Scan,
        scan_key: str,
        region: str,
        masks: Mapping[str, Volume],
        what: Measuring,
        perturbing: Perturbing,
    ) -> None:
        self._scan, self._region, self._what, self._perturbing = scan, region, what, perturbing
        self._seed = [perturbing.seed, int(scan_key, 16)]
        self._axis = _slice_axis(scan.image, what.params)
        drawn, self._derived = lineage([region], perturbing.derived)
        arrays = {name: self._sliced(mask.array) for name, mask in masks.items()}
        sides = zip(*map(bounding_box, arrays.values()), strict=True)
        box = tuple(slice(min(s.start for s in own), max(s.stop for s in own)) for own in sides)
        image = self._sliced(scan.image.array)
        spacing = self._reordered(scan.image.spacing_mm[::-1])
        self._sampling = self._choose_sampling(spacing, [side.stop - side.start for side in box])
        self._surroundings = Surroundings(
            image,
            spacing,
            box,
            drawn={name: arrays[name] for name in drawn},
            fixed={name: self._sliced(allowed_voxels(each, scan)) for name, each in self._derived.items()},
            sampling=self._sampling,
            strength=perturbing.strength,
            rng=np.random.default_rng([*self._seed, 1]),
        )
        self._shape = image.shape
        self._pivot = (float(np.abs(image[box]).mean()) or 1.0) if is_mr(scan) else None

    def features(self, how: Normalizing) -> Iterator[Values]:
        """Yield the features of each perturbation."""
        rng = np.random.default_rng([*self._seed, 0])
        for _ in range(self._perturbing.count):
            yield self._features(Perturbation.drawn(rng, self._perturbing.strength), how)

    def volumes(self, perturbation: Perturbation) -> tuple[Volume, Volume]:
        """Return the perturbed image around the region, and its mask, on the extraction grid.

        Raises:
            Refusal: If nothing is left of the region.
        """
        surroundings, spacing = self._surroundings, self._reordered(self._sampling.spacing_mm)
        pose = surroundings.pose(perturbation)
        masks, allowed = (
            {name: self._sliced(each) for name, each in own.items()}
            for own in surroundings.masks(perturbation, pose)
        )
        for name, region in self._derived.items():
            masks[name] = region.make(masks, spacing, allowed[name])
        if not (mask := self._sliced(masks[self._region])).any():
            raise Refusal("the perturbation left nothing of the region")
        pose = pose.within(box := surroundings.around(mask))
        voxels = surroundings.image(perturbation, pose)
        if self._pivot is not None:
            voxels = perturbation.scanner.apply(voxels, pose.places(self._shape), self._pivot)
        image = Volume(np.ascontiguousarray(self._sliced(voxels)), spacing[::-1])
        return image, image.with_array(np.ascontiguousarray(self._sliced(mask[box])).view(np.uint8))

    def _features(self, perturbation: Perturbation, how: Normalizing) -> Values:
        bins = {entry.label: self._what.bins[entry.label] for entry in how.normalizations}
        try:
            image, mask = self.volumes(perturbation)
        except Refusal as refusal:
            return {(label, each.label): refusal for label, own in bins.items() for each in own}
        found: Values = {}
        cells: dict[tuple[str, str], tuple[Map | None, Discretization]] = {}
        whole = None
        for entry in how.normalizations:
            if entry.method != NONE and entry.over != "region":
                whole = whole or self._whole(perturbation)
            try:
                fitted = self._fit(entry, how, whole, image, mask)
                cells |= {(entry.label, each.label): (fitted, each) for each in bins[entry.label]}
            except Refusal as refusal:
                found |= {(entry.label, each.label): refusal for each in bins[entry.label]}
        results = self._what.extract(image, mask, list(cells.values()))
        pairs = zip(cells, results, strict=True)
        return found | {cell: each if isinstance(each, Refusal) else each.values for cell, each in pairs}

    def _fit(
        self, entry: Normalization, how: Normalizing, whole: Scan | None, image: Volume, mask: Volume
    ) -> Map | None:
        if entry.method == NONE:
            return None
        learned = how.standards.get(slot_of(entry, self._scan.sequence, self._region))
        standard = learned.standard if learned else None
        if whole is None or entry.over == "region":
            near = Scan(image, self._scan.sequence, self._scan.modality)
            return fit_map(near, entry, region=mask, standard=standard)
        if how.over and entry.follows_sequence:
            entry = entry.model_copy(update={"over": how.over})
        return fit_map(whole, entry, standard=standard)

    def _whole(self, perturbation: Perturbation) -> Scan:
        """Return the sample of the whole scan, with this perturbation's intensities. Zeros stay padding."""
        sample, noise, places = self._sample
        voxels = sample.image.array
        voxels = voxels + noise.at(perturbation.noise_start) * (voxels != 0)
        if self._pivot is not None:
            voxels = self._sliced(perturbation.scanner.apply(self._sliced(voxels), places, self._pivot))
        return replace(sample, image=sample.image.with_array(voxels))

    @cached_property
    def _sample(self) -> tuple[Scan, Noise, list[Floats]]:
        shape = self._scan.image.array.shape
        steps = _steps(self._scan.image)
        sample = _thinned(self._scan, steps)
        noise = np.random.default_rng([*self._seed, 2]).standard_normal(sample.image.array.shape, np.float32)
        places = [(2 * np.arange(0, n, step) + 1) / n - 1 for n, step in zip(shape, steps, strict=True)]
        places[0], places[self._axis] = places[self._axis], places[0]
        return sample, Noise(self._surroundings.noise_sd * noise), places

    def _sliced(self, array: Array) -> Array:
        """Put the axis across the slices first, or put it back."""
        return array.swapaxes(0, self._axis)

    def _reordered(self, along: Sequence[float]) -> tuple[float, ...]:
        """Do the same to a number for each axis."""
        return tuple(along[{0: self._axis, self._axis: 0}.get(axis, axis)] for axis in range(3))

    def _choose_sampling(self, own_mm: Sequence[float], extent: Sequence[int]) -> Sampling:
        """Follow the extraction's settings, so that it need not resample again."""
        params, settings = self._what.params, self._what.params.region
        asked = params.ibsi.spacing_mm if params.ibsi else settings.interpolator and settings.spacing_mm
        asked = self._reordered((*(asked or (0.0, 0.0)), 0.0)[2::-1])
        spacing = tuple(
            new if new and n > 1 else old for new, old, n in zip(asked, own_mm, extent, strict=True)
        )
        resampled = not np.allclose(spacing, own_mm)
        linear = params.ibsi.interpolation != "spline" if params.ibsi else settings.interpolator in _LINEAR
        filters = [each.filter for each in params.image_types if not isinstance(each.filter, Original)]
        if settings.normalize or (not resampled and any(isinstance(each, Pointwise) for each in filters)):
            margin = [2**20] * 3  # These scale by the whole image's intensities.
        elif filters and resampled and not params.ibsi:
            margin = [settings.pad_distance] * 3
        elif filters:
            margin = [max(math.ceil(FILTER_MARGIN_MM / side), FILTER_MARGIN_VOXELS) for side in spacing]
        else:
            margin = [math.ceil(PLAIN_MARGIN_MM / side) if params.ibsi else 0 for side in spacing]
        by_slice = extent[0] == 1 or (_is_planar(params) and spacing[0] == own_mm[0])
        return Sampling(spacing, tuple(margin), not (linear and resampled), by_slice)


def _is_planar(params: Params) -> bool:
    return params.ibsi.by_slice if params.ibsi else params.planar or params.general.force_2d


def _slice_axis(image: Volume, params: Params) -> int:
    if _is_planar(params):
        return 0 if params.ibsi or params.planar else params.general.force_2d_dimension
    return int(np.argmax(np.multiply(image.spacing_mm[::-1], [THICK, 1, 1])))


def _steps(image: Volume) -> list[int]:
    """Choose how many voxels to step over along each axis, lengthening the shortest step first."""
    shape, steps = np.array(image.array.shape), np.ones(3, int)
    while True:
        longer = steps.copy()
        longer[np.argmin(np.where(shape > 8 * steps, steps * image.spacing_mm[::-1], np.inf))] += 1
        if np.prod(-(-shape // longer)) < SAMPLED_VOXELS:
            return list(map(int, steps))
        steps = longer


def _thinned(scan: Scan, steps: Sequence[int]) -> Scan:
    every = tuple(slice(None, None, step) for step in steps)
    spacing = tuple(side * step for side, step in zip(scan.image.spacing_mm, steps[::-1], strict=True))

    def thin(array: Array) -> Volume:
        return replace(scan.image, array=array[every].astype(np.float32), spacing_mm=spacing)

    return replace(
        scan,
        image=thin(scan.image.array),
        brain_mask=None if scan.brain is None else thin(scan.brain),
        tissues={name: thin(each.array) for name, each in scan.tissues.items()},
        t1=scan.t1 and _thinned(scan.t1, steps),
    )
