"""What the fits found, as the rows of flat tables. Each class names its table, whose schema describes it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from radlake.cell import Cell
from radlake.harmonize.diagnostics import BatchEffect, Diagnosis
from radlake.harmonize.tasks import Details
from radlake.keys import NONE


@dataclass(frozen=True, kw_only=True)
class Finding(Cell):
    """A row about one cell."""

    table: ClassVar[str]


@dataclass(frozen=True, kw_only=True)
class EffectRow(Finding, BatchEffect):
    """The counts of one batch variable."""

    table = "batch_effects"

    n_scans: int


@dataclass(frozen=True, kw_only=True)
class SummaryRow(Finding):
    """A fit as a whole."""

    table = "harmonization_fits"

    fit_key: str
    n_scans: int
    n_set_aside: int
    n_uncovered: int | None
    pooled_levels: list[str]
    batch_order: list[str] | None
    search: str | None
    gmm_feature: str | None
    n_affected_by_gmm: int | None
    notes: str | None


@dataclass(frozen=True, kw_only=True)
class OrderRow(Finding):
    """An order that OPNested scored."""

    table = "harmonization_orders"

    batch_order: list[str]
    score: int
    chosen: bool


@dataclass(frozen=True, kw_only=True)
class SetAsideRow(Finding):
    """A feature that could not be harmonized."""

    table = "set_aside_features"

    feature: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class EnrolmentRow(Finding):
    """A level that was added to a frozen fit."""

    table = "enrolments"

    variable: str
    level: str
    n_scans: int


def findings(cell: Cell, key: str, details: Details, diagnosis: Diagnosis) -> Iterator[Finding]:
    """List all that is known of one fit."""
    place, search = cell.as_dict(), details.search
    yield from (EffectRow(**place, **vars(effect), n_scans=details.n_scans) for effect in diagnosis.effects)
    if cell.harmonization == NONE:
        return
    yield SummaryRow(
        **place,
        fit_key=key,
        n_scans=details.n_scans,
        n_set_aside=len(details.set_aside),
        n_uncovered=diagnosis.n_uncovered,
        pooled_levels=[f"{batch.variable}: {level}" for batch in details.batches for level in batch.pooled],
        batch_order=list(search.order) if search else None,
        search=("greedy" if search.greedy else "exhaustive") if search else None,
        gmm_feature=details.gmm_feature,
        n_affected_by_gmm=diagnosis.n_affected_by_gmm,
        notes="; ".join([*details.warnings, *diagnosis.notes]) or None,
    )
    if search:
        for order, score in search.scores:
            yield OrderRow(**place, batch_order=list(order), score=score, chosen=order == search.order)
    yield from (SetAsideRow(**place, feature=name, reason=why) for name, why in details.set_aside.items())
    for each in details.enrolments:
        yield EnrolmentRow(**place, variable=each.variable, level=each.level, n_scans=each.n_scans)
