"""Extract one region under many normalizations and discretizations, doing shared work once.

Resampling and most filters are linear, so the filtered image of a·I + b follows from that of I.
Such maps share one pass over the image as it is. Any other map gets a pass of its own.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from radlake.errors import Refusal
from radlake.features.cells import Cells, Extracted, IntensityMap
from radlake.features.checks import checked_region, explain_undefined, flag_anisotropy
from radlake.features.filters import Filter
from radlake.features.filters.original import Original
from radlake.features.measure import Measurer, Selection, Setting, require_finite
from radlake.features.memory import check_memory
from radlake.features.params import Discretization, Params
from radlake.features.region import Region
from radlake.features.resampling import plan_sampling
from radlake.features.shape import shape_features
from radlake.features.shape2d import shape2d_features
from radlake.features.standardize import standardize
from radlake.imaging.field import Field, Floats
from radlake.imaging.volume import Volume

__all__ = ["ALGORITHM", "Extracted", "IntensityMap", "extract_grid"]

ALGORITHM = 1
"""Raised whenever a change moves any feature's value, so that stored vectors are recomputed."""
UNFILTERED = -1
"""Stands, among the image types' positions, for the shape features and the count of grey levels."""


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
            PyRadiomics does. By default everything is converted to float64 first.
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
    shape: list[float] = field(default_factory=list)
    images: dict[tuple[int, int], Floats] = field(default_factory=dict)
    grey_levels: int = 0
    refusal: Refusal | None = None


_Readers = list[tuple[_Answer, float, float]]
"""The cells that read an image, each through a slope and an offset."""


class _Extraction:
    def __init__(self, image: Volume, region: Region, params: Params, keep_pixel_type: bool) -> None:
        self.params, self.selection = params, Selection(params)
        self.sampling = plan_sampling(image, region, params)
        self.sampling.region.check(params.region)
        self.image = Field(image.array)
        if not keep_pixel_type:
            self.image = self.image.then(partial(np.asarray, dtype=np.float64))
        self.keep_pixel_type = keep_pixel_type
        self.shapes: dict[Region, list[float]] = {}

    def run(self, cells: Cells) -> list[Extracted | Refusal]:
        answers = [_Answer(bins) for _, bins in cells]
        maps = {id(intensity_map): intensity_map for intensity_map, _ in cells} | {id(None): None}
        filters: dict[int, Filter] = {UNFILTERED: Original()}
        if self.params.image_features:
            filters |= dict(enumerate(image_type.filter for image_type in self.params.image_types))
        shared = {position: self._is_shared(each) for position, each in filters.items()}
        passes: dict[int, dict[int, _Readers]] = defaultdict(lambda: defaultdict(list))
        for answer, (intensity_map, _) in zip(answers, cells, strict=True):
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
        settings = self.params.region
        if settings.normalize or settings.resegment_range is not None or self.keep_pixel_type:
            return False
        # Voxels beyond the image are zero whatever the offset, and filters carry that into the region.
        return isinstance(image_filter, Original) if self.sampling.overhangs else image_filter.linear

    def _pass(self, intensity_map: IntensityMap | None, readers: dict[int, _Readers]) -> None:
        image = self.image if intensity_map is None else self.image.then(intensity_map)
        working = cache(lambda: self._prepare(image))
        for position, cells in readers.items():
            try:
                prepared, region = working()
                if position == UNFILTERED:
                    self._describe(prepared, region, cells)
                else:
                    self._measure(prepared, region, position, cells)
            except Refusal as refusal:
                for answer, _, _ in cells:
                    answer.refusal = answer.refusal or refusal

    def _prepare(self, image: Field) -> tuple[Field, Region]:
        settings = self.params.region
        image = self.sampling.apply(standardize(image, settings) if settings.normalize else image)
        require_finite(self.sampling.region.values(image), "normalized and resampled")
        return image, self.sampling.region.resegment(image, settings)

    def _describe(self, image: Field, region: Region, cells: _Readers) -> None:
        """Fill in the shape features and the count of grey levels."""
        # PyRadiomics cuts the drawn mask to the resegmented region's box, even when told to leave it alone.
        outline = (
            region if self.params.region.resegment_shape else self.sampling.region.clipped_to(region.box)
        )
        if outline not in self.shapes:
            self.shapes[outline] = self._shape(outline)
        values = region.values(image)
        count = cache(lambda setting: setting.discretize(values).occupied)
        for answer, slope, offset in cells:
            answer.shape = self.shapes[outline]
            try:
                answer.grey_levels = count(Setting(slope, offset, answer.bins).for_texture())
            except Refusal as refusal:
                answer.refusal = refusal

    def _shape(self, region: Region) -> list[float]:
        wanted, axis = self.params.shape_features, self.params.general.force_2d_dimension
        families = {
            family: shape_features(region) if family == "shape" else shape2d_features(region, axis)
            for family in dict(wanted)
        }
        return [families[family][name] for family, name in wanted]

    def _measure(self, image: Field, region: Region, position: int, cells: _Readers) -> None:
        """Fill in the features of one image type."""
        image_type = self.params.image_types[position]
        images = image_type.filter.derive(image, region)
        for index, (name, (values, gain)) in enumerate(zip(image_type.image_names(), images, strict=True)):
            if values is None:
                for answer, _, _ in cells:
                    answer.images[position, index] = np.full(len(self.selection.columns), np.nan)
                continue
            measurer = Measurer(require_finite(values, name), region, image_type.settings, self.selection)
            for answer, slope, offset in (cell for cell in cells if cell[0].refusal is None):
                try:
                    setting = Setting(slope, offset * gain, image_type.bins(answer.bins))
                    answer.images[position, index] = measurer.features(setting)
                except Refusal as refusal:
                    answer.refusal = Refusal(f"{name}: {refusal}")

    def _finish(self, answer: _Answer, flag: str | None) -> Extracted:
        values = np.concatenate([answer.shape, *(answer.images[key] for key in sorted(answer.images))])
        return Extracted(values, answer.grey_levels, explain_undefined(values, self.params), flag)
