"""Extract one region under many normalizations and discretizations, doing shared work once.

A study extracts all of a scan's normalizations and discretizations together. Most normalizations are `a·I +
b`, and resampling, wavelets and LoG are linear.

| Normalization | Resampling and filters | Texture under a bin count | Texture under a bin width |
|---|---|---|---|
| `a·I + b` | once for all | matrices once, features for each sign of `a` | once for each map |
| Any other, such as Nyúl or GMM | once for each map | once for each map | once for each map |

First-order features follow from those of the unnormalized image. The values equal those of normalizing and
extracting each setting directly, except where a voxel lies within rounding of a bin edge, and they do not
depend on which other settings are computed.

Nothing is shared between maps under `normalize`, `resegmentRange`, `intensity_range` or `round_intensities`,
for the non-linear image types, or for filters when PyRadiomics' resampled box overhangs the image.

The engine compiles the parts that a run uses, the first time they are used. The code is cached beside the
package, or in the user's cache folder if the package is read-only; `NUMBA_CACHE_DIR` names another place.
Processes that share the cache compile each part only once. With nowhere to write, each compiles afresh.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from radlake.errors import Refusal
from radlake.features.binning import Edges, pyradiomics_edges
from radlake.features.cells import Cells, Extracted, IntensityMap
from radlake.features.checks import checked_region, explain_undefined, flag_anisotropy
from radlake.features.filters import Filter
from radlake.features.filters.original import Original
from radlake.features.ibsi.processing import bin_edges
from radlake.features.measure import Intensities, Measurer, Setting
from radlake.features.memory import check_memory
from radlake.features.params import Discretization, Params
from radlake.features.preparation import Prepared, plan, prepare, require_finite
from radlake.features.region import Region
from radlake.imaging.field import Array, Field, Floats
from radlake.imaging.volume import Volume

__all__ = ["Extracted", "IntensityMap", "extract_grid"]

UNFILTERED = -1
"""Stands, among the image types' positions, for the families measured once and the count of grey levels."""


def extract_grid(
    image: Volume,
    mask: Volume,
    params: Params,
    cells: Cells,
    *,
    keep_pixel_type: bool = False,
    memory_bytes: int | None = None,
) -> list[Extracted | Refusal]:
    """Extract the features of every cell. A cell's values do not depend on which others are asked for.

    Args:
        image: The scan.
        mask: Non-zero in the region, on the scan's grid.
        params: What to compute; each cell's discretization replaces the file's general one.
        cells: Pairs of an intensity map, applied before anything else, and a discretization.
        keep_pixel_type: Whether cells without a map keep the image's pixel type through resampling, as
            PyRadiomics does. By default, and always under IBSI, everything is converted to float64 first.
        memory_bytes: A region that would need more is refused before anything is allocated.

    Returns:
        For each cell, its features or the reason why it has none.
    """
    # Non-finite voxels are found in the results and refused there.
    with np.errstate(all="ignore"):
        try:
            region = checked_region(image, mask)
            check_memory(image, mask, region, params, memory_bytes)
            extraction = _Extraction(image, region, params, keep_pixel_type)
        except Refusal as refusal:
            return [refusal] * len(cells)
        return extraction.run(cells)


@dataclass
class _Answer:
    """One cell's result, while it is being filled in."""

    bins: Discretization
    images: dict[tuple[int, int], Floats] = field(default_factory=dict)
    grey_levels: int = 0
    refusal: Refusal | None = None


_Readers = list[tuple[_Answer, float, float]]
"""The cells that read an image, each through a slope and an offset."""


class _Extraction:
    def __init__(self, image: Volume, region: Region, params: Params, keep_pixel_type: bool) -> None:
        self.params, self.sampling = params, plan(image, region, params)
        self.keep_pixel_type = keep_pixel_type and params.ibsi is None
        self.image = Field(image.array)
        if not self.keep_pixel_type:
            self.image = self.image.then(partial(np.asarray, dtype=np.float64))

    def run(self, cells: Cells) -> list[Extracted | Refusal]:
        answers = [_Answer(bins) for _, bins in cells]
        maps = {id(intensity_map): intensity_map for intensity_map, _ in cells} | {id(None): None}
        filters: dict[int, Filter] = {UNFILTERED: Original()}
        if self.params.image_families:
            filters |= dict(enumerate(image_type.filter for image_type in self.params.image_types))
        shared = {position: self._is_shared(each) for position, each in filters.items()}
        passes: dict[int, dict[int, _Readers]] = defaultdict(lambda: defaultdict(list))
        # Cells with the same bins follow one another, so that opposite slopes can share their matrices.
        for answer, (intensity_map, _) in sorted(
            zip(answers, cells, strict=True), key=lambda each: each[0].bins.label
        ):
            line = None if intensity_map is None else intensity_map.affine
            for position in filters:
                if line is not None and line[0] != 0 and np.isfinite(line).all() and shared[position]:
                    passes[id(None)][position].append((answer, *line))
                else:
                    passes[id(intensity_map)][position].append((answer, 1.0, 0.0))
        for key, readers in passes.items():
            self._pass(maps[key], readers)
        flag = flag_anisotropy(self.sampling.region, self.params)
        return [answer.refusal or self._finish(answer, flag) for answer in answers]

    def _is_shared(self, image_filter: Filter) -> bool:
        """Tell whether an affine map passes through everything up to a filter's response."""
        settings, ibsi = self.params.region, self.params.ibsi
        if ibsi is not None and (ibsi.round_intensities or ibsi.intensity_range is not None):
            return False
        if settings.normalize or settings.resegment_range is not None or self.keep_pixel_type:
            return False
        # Voxels beyond the image are zero whatever the offset, and filters carry that into the region.
        return isinstance(image_filter, Original) if self.sampling.overhangs else image_filter.linear

    def _pass(self, intensity_map: IntensityMap | None, readers: dict[int, _Readers]) -> None:
        image = self.image if intensity_map is None else self.image.then(intensity_map)
        unfiltered = cache(lambda: self._intensities(prepare(image, self.sampling, self.params)))
        for position, cells in readers.items():
            try:
                if position == UNFILTERED:
                    self._describe(unfiltered(), cells)
                else:
                    self._measure(unfiltered(), position, cells)
            except Refusal as refusal:
                for answer, _, _ in cells:
                    answer.refusal = answer.refusal or refusal

    def _intensities(self, scan: Prepared, response: Array | None = None) -> Intensities:
        """Pair the unfiltered values, or a filter's response, with the convention's rule for bins."""
        edges: Edges = pyradiomics_edges
        if scan.ibsi is not None:
            bounds = scan.ibsi.intensity_range if response is None else None
            edges = bin_edges(None if bounds is None else bounds[0])
        return Intensities(
            scan.values if response is None else response, scan, edges, is_filtered=response is not None
        )

    def _describe(self, source: Intensities, cells: _Readers) -> None:
        """Fill in the families that are measured once, and the count of grey levels."""
        measurer = Measurer(source, self.params.general, self.params.whole_families)
        for answer, slope, offset in cells:
            setting = Setting(slope, offset, answer.bins)
            answer.images[UNFILTERED, 0] = measurer.features(setting)
            try:
                answer.grey_levels = len(source.histogram(source.simplest(setting)).grey)
            except Refusal as refusal:
                answer.refusal = refusal

    def _measure(self, unfiltered: Intensities, position: int, cells: _Readers) -> None:
        """Fill in the features of one image type."""
        image_type, families = self.params.image_types[position], self.params.image_families
        for index, (name, source, gain) in enumerate(self._derive(unfiltered, image_type.filter)):
            if source is None:
                for answer, _, _ in cells:
                    answer.images[position, index] = np.full(
                        sum(len(each.wanted) for each in families), np.nan
                    )
                continue
            measurer = Measurer(source, image_type.settings, families)
            for answer, slope, offset in (cell for cell in cells if cell[0].refusal is None):
                try:
                    setting = Setting(slope, offset * gain, image_type.bins(answer.bins))
                    answer.images[position, index] = measurer.features(setting)
                except Refusal as refusal:
                    answer.refusal = Refusal(f"{name}: {refusal}")

    def _derive(
        self, unfiltered: Intensities, image_filter: Filter
    ) -> Iterator[tuple[str, Intensities | None, float]]:
        """Yield each derived image's name, its intensities if it is defined, and the filter's gain."""
        if isinstance(image_filter, Original):
            yield "original", unfiltered, 1.0
            return
        scan = unfiltered.scan
        images = image_filter.derive(scan.image, scan.region)
        for name, (values, gain) in zip(image_filter.image_names(), images, strict=True):
            yield (
                name,
                None if values is None else self._intensities(scan, require_finite(values, name)),
                gain,
            )

    def _finish(self, answer: _Answer, flag: str | None) -> Extracted:
        values = np.concatenate([answer.images[key] for key in sorted(answer.images)])
        return Extracted(values, answer.grey_levels, explain_undefined(values, self.params), flag)
