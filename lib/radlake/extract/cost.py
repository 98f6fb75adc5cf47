"""A rough estimate of the CPU seconds from a scan's files to its features, as measured on one core."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from radlake.imaging.options import Preprocessing
from radlake.study.study import Study


@dataclass(frozen=True)
class Cost:
    """The seconds that a step takes whatever its input, and those that each voxel adds."""

    fixed: float
    per_voxel: float

    def of(self, voxels: float) -> float:
        """Return the seconds for this many voxels."""
        return self.fixed + self.per_voxel * voxels


READING = Cost(0.005, 1.8e-8)
READING_MASK = Cost(0.001, 5e-9)
STORING = Cost(0.005, 2e-8)
BRAIN_EXTRACTION = Cost(0.7, 4e-8)
N4 = {"radlake": Cost(0.08, 2.5e-8), "simpleitk": Cost(2.8, 2.5e-8)}
REGISTRATION = Cost(0.33, 2e-8)
RESAMPLING = Cost(0, 5e-8)
RECONSTRUCTION = {"radlake": Cost(0, 9e-8), "simpleitk": Cost(0, 3e-7)}
"""For each stack, by the voxels of the result."""
LOADING = Cost(0.005, 1.5e-8)
NORMALIZATION = Cost(0.001, 1.5e-9)
FEATURES = Cost(0.013, 2.8e-6)
"""For 1,130 features under one discretization, by the voxels of the resampled region."""
FURTHER_DISCRETIZATION, FURTHER_NORMALIZATION = 0.4, 0.2
"""Shares of the first one's time, since they have much of their work in common."""
PYRADIOMICS_SLOWDOWN = 18
NARROWEST = 200
"""Resampling and shape make a short list of features cost as much as this many."""


@dataclass(frozen=True)
class ScanSize:
    """What decides how long a scan takes.

    Attributes:
        visit: The same for the scans that are preprocessed together.
        voxel_ml: The volume of one voxel.
        stack_voxels: The voxels of each further stack.
        regions_ml: The volume of each region, by name.
        companions: The roles of the masks and tissue maps that came with it.
    """

    visit: str
    sequence: str
    modality: str | None
    voxels: int
    voxel_ml: float
    stack_voxels: list[int]
    regions_ml: dict[str, float]
    companions: list[str]


def seconds_per_scan(study: Study, sample: Sequence[ScanSize]) -> dict[str, float]:
    """Return the mean CPU seconds of ingestion, preprocessing and extraction over some whole visits."""
    visits = defaultdict(list)
    for scan in sample:
        visits[scan.visit].append(scan)
    totals = {"ingest": sum(map(_ingestion, sample)), "preprocess": 0.0, "extract": 0.0}
    features = {key: _Features(study, *key) for key in {(scan.sequence, scan.modality) for scan in sample}}
    for scans in visits.values():
        settings, mr = study.preprocessing, [scan for scan in scans if scan.modality in ("MR", None)]
        target = _target(mr, settings) if mr and settings.registration else None
        shared_ml = {name: ml for scan in scans for name, ml in scan.regions_ml.items()}
        for scan in scans:
            grid = target if target and scan in mr else scan
            if settings.enabled:
                totals["preprocess"] += _preprocessing(scan, target, settings, is_mr=scan in mr)
            regions_ml = shared_ml if grid is target else scan.regions_ml
            totals["extract"] += features[scan.sequence, scan.modality].seconds(grid, regions_ml, settings)
    return {stage: seconds / max(len(sample), 1) for stage, seconds in totals.items()}


def _ingestion(scan: ScanSize) -> float:
    masks = len(scan.regions_ml) + len(scan.companions)
    return sum(map(READING.of, [scan.voxels, *scan.stack_voxels])) + masks * READING_MASK.of(scan.voxels)


def _target(mr: Sequence[ScanSize], settings: Preprocessing) -> ScanSize:
    named = (scan for name in settings.target for scan in mr if scan.sequence.lower() == name.lower())
    return next(named, min(mr, key=lambda scan: scan.voxel_ml))


def _voxels(scan: ScanSize, settings: Preprocessing) -> float:
    """Return the voxels of a scan's own grid once any stacks are merged."""
    merged = settings.reconstruct and scan.stack_voxels
    return scan.voxels * (1000 * scan.voxel_ml / settings.reconstruction_mm**3 if merged else 1)


def _preprocessing(scan: ScanSize, target: ScanSize | None, settings: Preprocessing, *, is_mr: bool) -> float:
    moves, voxels = target not in (None, scan), _voxels(target or scan, settings)
    seconds = LOADING.of(scan.voxels) + moves * REGISTRATION.of(_voxels(scan, settings))
    if not is_mr:
        return seconds
    stacks = [scan.voxels, *scan.stack_voxels * settings.reconstruct]
    if settings.brain_extraction and not moves and "brain_mask" not in scan.companions:
        seconds += BRAIN_EXTRACTION.of(voxels)
    if settings.corrects(scan.sequence):
        seconds += sum(map(N4[settings.n4].of, stacks))
    if len(stacks) > 1:
        seconds += sum(map(REGISTRATION.of, stacks[1:])) + len(stacks) * RECONSTRUCTION[settings.n4].of(
            voxels
        )
    else:
        seconds += moves * RESAMPLING.of(voxels)
    return seconds + STORING.of(voxels)


class _Features:
    """The cost of extraction under the settings of one sequence and modality."""

    def __init__(self, study: Study, sequence: str, modality: str | None) -> None:
        extraction = study.extraction.for_scan(sequence, modality)
        params = extraction.load_params()
        bins = [len(extraction.discretizations(entry, params)) for entry in study.normalizations]
        cells = (1 + FURTHER_DISCRETIZATION * (max(bins) - 1)) * (1 + FURTHER_NORMALIZATION * (len(bins) - 1))
        if extraction.engine == "pyradiomics":
            cells = PYRADIOMICS_SLOWDOWN * sum(bins)
        self._normalizations = len(bins)
        self._scale = cells * max(len(params.feature_names()), NARROWEST) / 1130
        self._spacing_mm = (params.ibsi or params.region).spacing_mm

    def seconds(self, grid: ScanSize, regions_ml: dict[str, float], settings: Preprocessing) -> float:
        voxels = _voxels(grid, settings)
        own_mm = (1000 * grid.voxel_ml * grid.voxels / voxels) ** (1 / 3)
        voxel_ml = prod(step_mm or own_mm for step_mm in self._spacing_mm or (0, 0, 0)) / 1000
        features = self._scale * sum(FEATURES.of(ml / voxel_ml) for ml in regions_ml.values())
        return features and features + LOADING.of(voxels) + self._normalizations * NORMALIZATION.of(voxels)
