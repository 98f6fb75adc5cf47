"""What a worker does with one region of the robustness step: perturb it, and keep only means and SDs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from radlake.errors import Refusal
from radlake.extract.maps import borrows_tissues
from radlake.extract.methods import Measuring, Normalizing
from radlake.extract.perturbed import PerturbedRegion, Perturbing
from radlake.extract.scans import PreparedScan, Read, tissue_lender
from radlake.extract.tasks import Kind
from radlake.extract.vectors import VectorRow
from radlake.imaging.derived import lineage
from radlake.imaging.field import Floats
from radlake.keys import digest

ALGORITHM = 1
"""Raise it when a change moves any perturbed feature."""
PRECISION = 2.0**-12
"""Summaries are rounded to about this share of their SD, so that they compress well."""


@dataclass(frozen=True)
class RegionTask:
    """A task: one region of a scan, with the other scans of its visit.

    Attributes:
        tasks: For each normalization that is due, the key under which its rows are stored.
    """

    person_id: str
    scan_id: str
    region: str
    scans: list[PreparedScan]
    tasks: dict[str, str]

    @property
    def scan(self) -> PreparedScan:
        """The scan to perturb."""
        return next(each for each in self.scans if each.scan_id == self.scan_id)


@dataclass(frozen=True)
class PerturbedRow:
    """A row of `perturbed`."""

    table: ClassVar[str] = "perturbed"

    task: str
    person_id: str
    scan_id: str
    sequence: str
    phase: str
    region: str
    normalization: str
    discretization: str
    names_key: str
    n_perturbations: int
    n_skipped: int
    reason: str | None
    mean_key: str | None = None
    sd_key: str | None = None


Methods = Mapping[Kind, tuple[Normalizing, Measuring]]


def perturb(
    task: RegionTask, read: Read, *, methods: Methods, perturbing: Perturbing
) -> Iterator[VectorRow | PerturbedRow]:
    """Summarise a region's perturbations. One that gives no features is counted and skipped."""
    scan = task.scan
    how, what = methods[scan.sequence, scan.modality]
    how = replace(how, normalizations=[each for each in how.normalizations if each.label in task.tasks])
    lender = tissue_lender(task.scans) if any(map(borrows_tissues, how.normalizations)) else None
    loaded = scan.load(read, t1=lender.load(read) if lender and lender is not scan else None)
    names = dict.fromkeys([task.region, *lineage([task.region], perturbing.derived)[0]])
    masks = {name: read(scan.regions[name]) for name in names}
    found = defaultdict(list)
    for values in PerturbedRegion(loaded, scan.scan_id, task.region, masks, what, perturbing).features(how):
        for cell, each in values.items():
            found[cell].append(each)
    for cell, own in found.items():
        kept = [each for each in own if not isinstance(each, Refusal)]
        reasons = Counter(str(each) for each in own if isinstance(each, Refusal))
        row = _row(
            task, *cell, what, len(kept), reasons.total(), max(reasons, key=reasons.__getitem__, default=None)
        )
        if len(kept) > 1:
            keys = [digest(row.task, row.discretization, part) for part in ("mean", "sd")]
            for key, vector in zip(keys, summary(np.array(kept)), strict=True):
                yield VectorRow(key, what.names_key, None, None, task.person_id, vector)
            row = replace(row, mean_key=keys[0], sd_key=keys[1])
        yield row


def summary(values: Floats) -> tuple[Floats, Floats]:
    """Return the mean and standard deviation of each column, rounded."""
    with np.errstate(invalid="ignore"):
        means, sds = values.mean(axis=0), values.std(axis=0, ddof=1)
        step = np.ldexp(PRECISION, np.frexp(sds)[1] - 1)
        return np.where(sds > 0, np.rint(means / step) * step, means), np.rint(sds / step) * step


def refused(task: RegionTask, reason: str, *, methods: Methods, count: int) -> list[PerturbedRow]:
    """Skip all of a region's perturbations."""
    what = methods[task.scan.sequence, task.scan.modality][1]
    cells = [(label, each.label) for label in task.tasks for each in what.bins[label]]
    return [_row(task, *cell, what, 0, count, reason) for cell in cells]


def _row(
    task: RegionTask, label: str, bins: str, what: Measuring, n_kept: int, n_skipped: int, reason: str | None
) -> PerturbedRow:
    place = task.person_id, task.scan_id, task.scan.sequence, task.scan.phase, task.region
    return PerturbedRow(task.tasks[label], *place, label, bins, what.names_key, n_kept, n_skipped, reason)
