"""Takes one patient's files through preprocessing, normalization and extraction, as the stages would."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from radlake.errors import RadlakeError, Refusal
from radlake.features import grid
from radlake.imaging.series import BRAIN_MASK, Series
from radlake.imaging.volume import Volume
from radlake.keys import NONE
from radlake.models.arrays import Floats
from radlake.models.recipe import Block
from radlake.normalize import fitting
from radlake.normalize.matching import Standard
from radlake.normalize.options import Normalization
from radlake.normalize.registry import NORMALIZATIONS
from radlake.normalize.scan import Scan
from radlake.normalize.tissues import TISSUES
from radlake.predict.bundle import Acquisition, Method
from radlake.predict.files import Files
from radlake.predict.inputs import FILES, column_for, qualifiers
from radlake.stages.extract.scans import PreparedScan, tissue_lenders
from radlake.stages.preprocess import visits

ALGORITHMS = (visits.ALGORITHM, fitting.ALGORITHM, grid.ALGORITHM)

_Place = tuple[str, str]
"""A sequence and a phase."""


@dataclass(frozen=True)
class Extractor:
    """Computes the features that a model reads."""

    blocks: Sequence[Block]
    method: Method
    acquisition: Acquisition
    normalization: Normalization

    def __post_init__(self) -> None:
        if self.method.algorithms != ALGORITHMS:
            raise RadlakeError(
                "This radlake computes features differently from the one that made the model; use "
                "`radlake run`, or install the version that the model's requirements.txt names."
            )
        if self.method.code and str(NORMALIZATIONS.version(self.normalization.method)) != self.method.code:
            raise RadlakeError(
                f"The code of the normalization '{self.normalization.label}' has changed since the model was "
                "made; restore it, or use `radlake run`."
            )

    def features(self, paths: Mapping[str, str], *, preprocessed: bool) -> Floats:
        """Return the features of all blocks, end to end.

        Raises:
            Refusal: A file is missing or unusable, or a step refuses the scan.
        """
        files = Files(paths, self.method.regions, self.acquisition)
        raw = self.method.preprocessing.enabled and not preprocessed
        visit = {
            place: files.series(column, *place, to_preprocess=raw)
            for place, column in self._images(paths).items()
        }
        if raw:
            visit = self._preprocess(visit)
        scans = _scans(visit)
        parts = []
        for block, targets in zip(self.blocks, self.method.standards, strict=True):
            place = block.sequence, block.phase
            if (mask := visit[place].regions.get(block.region)) is None:
                raise Refusal(f"{block.sequence} has no mask of the region '{block.region}'; give one")
            parts.append(self._extract(block, scans[place], mask, targets))
        return np.concatenate(parts)

    def _images(self, paths: Mapping[str, str]) -> dict[_Place, str]:
        """Find the column of each scan that the model reads, and of the visit's other scans."""
        columns: dict[_Place, str] = {}
        for place in dict.fromkeys((block.sequence, block.phase) for block in self.blocks):
            column = column_for("image", paths, place)
            if column is None or column in columns.values():
                name = "/".join(part for part in place if part != NONE)
                raise Refusal(
                    f"the model reads {name}; give that scan an image of its own, as in {name}=FILE"
                )
            columns[place] = column
        phases = {block.phase for block in self.blocks}
        for column in sorted(set(paths).difference(columns.values())):
            if parts := qualifiers("image", column):
                own = parts[1:2] or phases
                columns = {(parts[0], phase): column for phase in own} | columns
        known = {*(part for place in columns for part in place), *self.method.regions}
        for column in paths:
            for unknown in {part for name in FILES for part in qualifiers(name, column) or ()} - known:
                raise Refusal(f"{column}: no image or region is called '{unknown}'; correct the name")
        return columns

    def _preprocess(self, visit: Mapping[_Place, Series]) -> dict[_Place, Series]:
        from radlake.imaging.visit import preprocess_visit  # Slow to import, and often not needed.

        prepared = {}
        for phase in dict.fromkeys(block.phase for block in self.blocks):
            group = [series for (_, own), series in visit.items() if own == phase]
            wanted = [block for block in self.blocks if block.phase == phase]
            self._require_target(group, {block.sequence for block in wanted})
            results = preprocess_visit(group, self.method.preprocessing, seed=self.method.seed)
            for series, result in zip(group, results, strict=True):
                for block in (block for block in wanted if block.sequence == series.sequence):
                    if why := result.refusal or result.refused_regions.get(block.region):
                        raise Refusal(f"{series.sequence}: {why}")
                if result.image is not None:
                    prepared[series.sequence, phase] = replace(
                        series, image=result.image, regions=result.regions, companions=result.companions
                    )
        return prepared

    def _require_target(self, group: Sequence[Series], read: set[str]) -> None:
        """On another grid than in training, a scan would silently get other features."""
        targets = self.acquisition.targets
        moved = any(series.kind == "MR" and series.sequence in read for series in group)
        if targets and moved and not any(series.sequence in targets for series in group):
            raise Refusal(
                f"the study registers each scan to {' or '.join(targets)}; give that image too, as in "
                f"{targets[0]}=FILE, or say that the scan is preprocessed"
            )

    def _extract(self, block: Block, scan: Scan, mask: Volume, targets: tuple[float, ...] | None) -> Floats:
        extraction, entry = self.method.extraction, self.normalization
        engine = grid.extract_grid
        if extraction.engine == "pyradiomics":
            from radlake.features.reference import extract_grid

            engine = extract_grid  # type: ignore[assignment]
        standard = None if targets is None else Standard(entry.method, targets)
        fitted = (
            None if entry.method == NONE else fitting.fit_map(scan, entry, region=mask, standard=standard)
        )
        params = extraction.load_params()
        (bins,) = extraction.discretizations(entry.model_copy(update={"bin_widths": ()}), params)
        (result,) = engine(scan.image, mask, params, [(fitted, bins)])
        if isinstance(result, Refusal):
            raise result
        position = {block.prefix + name: place for place, name in enumerate(params.feature_names())}
        return result.values[[position[name] for name in block.features]]


def _scans(visit: Mapping[_Place, Series]) -> dict[_Place, Scan]:
    """Arrange a visit for normalization, its T1-weighted scan lending tissue maps to the others."""
    scans, listed = {}, []
    for place, series in visit.items():
        tissues = {name: series.companions[name] for name in TISSUES if name in series.companions}
        brain = series.companions.get(BRAIN_MASK)
        scans[place] = Scan(series.image, series.sequence, series.modality, brain, tissues)
        listed.append(
            PreparedScan("", "", "", "", "", *place, series.modality, dict.fromkeys(tissues, ""), {})
        )
    for lender in tissue_lenders(listed).values():
        t1 = scans[lender.sequence, lender.phase]
        for borrower in (each for each in listed if each is not lender and not each.has_tissues):
            place = borrower.sequence, borrower.phase
            scans[place] = replace(scans[place], t1=t1)
    return scans
