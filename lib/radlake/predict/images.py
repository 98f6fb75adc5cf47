"""Takes one patient's files through preprocessing, normalization and extraction, as the stages would."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from radlake.errors import RadlakeError, Refusal
from radlake.extract.derived import derive
from radlake.extract.maps import VisitMaps
from radlake.extract.methods import ALGORITHMS, Learned, Measuring, Normalizing, method_key, slot_of
from radlake.extract.scans import PreparedScan
from radlake.extract.vectors import VisitVectors
from radlake.imaging.derived import lineage
from radlake.imaging.series import Series
from radlake.imaging.volume import Volume
from radlake.keys import NONE, digest
from radlake.models.arrays import Floats
from radlake.models.recipe import Block
from radlake.normalize.matching import Standard
from radlake.normalize.options import Normalization
from radlake.predict.bundle import Acquisition, Method
from radlake.predict.files import Files
from radlake.predict.inputs import FILES, column_for, qualifiers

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
        if self.method.code and method_key(self.normalization) != self.method.code:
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
        volumes: dict[str, Volume] = {}
        scans = {place: _listed(place, series, volumes) for place, series in visit.items()}
        for place, scan in scans.items():
            scans[place] = self._with_derived(scan, volumes)
        vectors = VisitVectors(VisitMaps(list(scans.values()), volumes.__getitem__), volumes.__getitem__)
        blocks = zip(self.blocks, self.method.standards, strict=True)
        return np.concatenate(
            [self._extract(block, own, scans[block.sequence, block.phase], vectors) for block, own in blocks]
        )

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

    def _with_derived(self, scan: PreparedScan, volumes: dict[str, Volume]) -> PreparedScan:
        """Add the derived regions that the model reads of a scan."""
        read = [
            each.region for each in self.blocks if (each.sequence, each.phase) == (scan.sequence, scan.phase)
        ]
        keys = {}
        for name, mask in derive(scan, volumes.__getitem__, lineage(read, self.method.derived)[1]):
            if isinstance(mask, Refusal):
                raise Refusal(f"{scan.sequence}/{name}: {mask}")
            keys[name] = digest(scan.scan_id, "derived", name)
            volumes[keys[name]] = mask
        return replace(scan, regions=scan.regions | keys)

    def _extract(
        self, block: Block, targets: tuple[float, ...] | None, scan: PreparedScan, vectors: VisitVectors
    ) -> Floats:
        if block.region not in scan.regions:
            raise Refusal(f"{block.sequence} has no mask of the region '{block.region}'; give one")
        entry = self.normalization.model_copy(update={"bin_widths": ()})
        standards = (
            {}
            if targets is None
            else {
                slot_of(entry, block.sequence, block.region): Learned(
                    digest(targets), Standard(entry.method, targets)
                )
            }
        )
        how = Normalizing([entry], self.acquisition.over.get(block.sequence), None, standards)
        what = Measuring.of(self.method.extraction, [entry])
        for row in vectors.extract(scan, how, what, [block.region]):
            if row.key:
                position = {
                    block.prefix + name: place for place, name in enumerate(what.params.feature_names())
                }
                return np.asarray(vectors.new[row.key].vector[[position[name] for name in block.features]])
            if row.status != "accepted":
                break
        raise Refusal(str(row.reason))


def _listed(place: _Place, series: Series, volumes: dict[str, Volume]) -> PreparedScan:
    """Describe a scan as the extract stage would, adding its volumes to those that are held by key."""

    def keys(kind: str, own: Mapping[str, Volume]) -> dict[str, str]:
        volumes.update({digest(place, kind, name): volume for name, volume in own.items()})
        return {name: digest(place, kind, name) for name in own}

    roles = keys("role", {"image": series.image, **series.companions})
    return PreparedScan(digest(place), *place, series.modality, roles, keys("region", series.regions))
