"""Applies stored fits to the scans whose batches they know, and accounts for the others."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from radlake.harmonize.batches import SMALLEST_BATCH
from radlake.harmonize.fitted import Fitted
from radlake.keys import NONE, digest
from radlake.stages.context import Context, Group, Row
from radlake.stages.harmonize.cells import unpack
from radlake.stages.harmonize.fitting import Details, Fit, stored_fits

SCANS_PER_TASK = 2_000
FITS_PER_PASS = 200
"""Bounds the estimates that the driver holds at once."""


@dataclass(frozen=True, eq=False)
class Harmonized:
    """The vectors that one fit gives.

    Attributes:
        scans: By `scan_id`: the harmonized vector's `key`, and whether the fit learned from it (`fitted`).
    """

    fit: Fit
    scans: pd.DataFrame

    def current_rows(self) -> Iterator[Row]:
        """Yield the rows of `current_vectors`."""
        people, identity = self.fit.cell.scans.loc[self.scans.index, "person_id"], self.fit.identity
        for scan_id, person_id, key in zip(self.scans.index, people, self.scans["key"], strict=True):
            yield {"scan_id": scan_id, "person_id": person_id, "key": key, **identity}


@dataclass(frozen=True, eq=False)
class _Task:
    estimates: str
    keys: pd.Series
    source_keys: pd.Series
    covariates: pd.DataFrame
    names: Mapping[str, list[str]]


def harmonize_scans(context: Context, fits: Sequence[Fit]) -> tuple[list[Harmonized], list[Row]]:
    """Store the harmonized vectors that are missing.

    Returns:
        Each fit's vectors, and the rows of `deliveries` for the scans and fits that have none.
    """
    stems: dict[Fit, pd.Series] = {}
    account: list[Row] = []
    for fit in fits:
        if fit.details is None:
            item = f"{fit.label} harmonization of {fit.cell.identity['sequence']}"
            account.append({"item": item, "status": "refused", "reason": fit.reason})
        elif fit.label != NONE:
            stems[fit], unseen = _key_stems(fit, fit.details)
            account += [_delivery(fit, scan_id, "refused", reason) for scan_id, reason in unseen.items()]
        if fit.label != NONE:
            account += _without_batch(context, fit)

    # A vector's key says whether the fit learned from its scan. That is how a frozen fit's later
    # scans are told apart, without a list of people's scans in the fit.
    absent = context.lake.missing("vectors", (digest(stem, True) for own in stems.values() for stem in own))
    harmonized = []
    for fit, own in stems.items():
        fitted = own.index.isin(fit.learned_from) | np.array(
            [digest(stem, True) not in absent for stem in own], bool
        )
        keys = list(map(digest, own, fitted.tolist()))
        harmonized.append(Harmonized(fit, pd.DataFrame({"key": keys, "fitted": fitted}, index=own.index)))
    _compute_missing(context, harmonized)
    return harmonized, list({tuple(row.values()): row for row in account}.values())


def _key_stems(fit: Fit, details: Details) -> tuple[pd.Series, dict[str, str]]:
    """Hash what each scan's values depend on, and say why the other scans have none.

    An enrolment enters the hashes of its own level alone, so it moves no earlier row.
    """
    scans = fit.cell.scans[fit.cell.scans["has_batch"]]
    cohort = fit.cell.cohort.loc[scans.index]
    enrolled = {(each.variable, each.level): each.key for each in details.enrolments}
    enrolments: dict[str, list[str]] = defaultdict(list)
    unseen: dict[str, str] = {}
    for batch in details.batches:
        labels = batch.labels(cohort)
        sizes = Counter(labels[scans["in_reference"]])
        for scan_id, level in zip(scans.index, labels, strict=True):
            if (batch.variable, level) in enrolled:
                enrolments[scan_id].append(enrolled[batch.variable, level])
            elif level not in batch.levels and (fit.frozen or level not in sizes):
                unseen[scan_id] = batch.explain_unseen([level])
            elif level not in batch.levels:
                unseen[scan_id] = (
                    f"{batch.variable} '{level}' has fewer than {SMALLEST_BATCH} usable scans; deliver more, "
                    "merge levels under `variables`, or pool rare ones with harmonization.pool_below"
                )
    scans = scans.drop(list(unseen))
    parts = zip(scans.index, scans["key"], scans["covariates_key"], strict=True)
    stems = [digest(details.origin, key, covariates, enrolments.get(scan)) for scan, key, covariates in parts]
    return pd.Series(stems, index=scans.index, dtype=object), unseen


def _without_batch(context: Context, fit: Fit) -> Iterator[Row]:
    settings = context.study.harmonization
    lacking = fit.cell.cohort.loc[~fit.cell.scans["has_batch"], list(settings.batch)]
    for scan_id, missing in (lacking.isna() | (lacking == "")).iterrows():
        problem = f"not harmonized, because {' and '.join(lacking.columns[missing])} is missing"
        if settings.on_missing_batch == "exclude":
            yield _delivery(fit, scan_id, "ignored", f"{problem} and on_missing_batch is `exclude`")
        else:
            yield _delivery(fit, scan_id, "refused", f"{problem}; supply it")


def _delivery(fit: Fit, scan_id: str, status: str, reason: str) -> Row:
    scan = fit.cell.cohort.loc[scan_id]
    item = "/".join(scan[part] for part in ("subject", "visit", "sequence", "phase") if scan[part] != NONE)
    return {
        "centre": scan["centre"],
        "item": item,
        "status": status,
        "reason": reason,
        "person_id": scan["person_id"],
    }


def _compute_missing(context: Context, harmonized: Sequence[Harmonized]) -> None:
    missing = context.lake.missing("vectors", (key for each in harmonized for key in each.scans["key"]))
    wanted = [
        (each.fit, each.scans["key"][[key in missing for key in each.scans["key"]]]) for each in harmonized
    ]
    wanted = [(fit, keys) for fit, keys in wanted if len(keys)]
    for start in range(0, len(wanted), FITS_PER_PASS):
        share = wanted[start : start + FITS_PER_PASS]
        stored = stored_fits(context, [fit.key for fit, _ in share], "estimates")
        groups = []
        for fit, keys in share:
            for first in range(0, len(keys), SCANS_PER_TASK):
                own = keys.iloc[first : first + SCANS_PER_TASK]
                sources, covariates = (
                    fit.cell.scans.loc[own.index, "key"],
                    fit.cell.covariates(context.study, own.index),
                )
                task = _Task(stored[fit.key]["estimates"], own, sources, covariates, fit.cell.names)
                groups.append(Group(task, list(sources)))
        context.aggregate("vectors", groups, _harmonize, label="Harmonizing")


def with_features_of(fitted: Fitted, features: pd.DataFrame) -> pd.DataFrame:
    """Add, as missing, the fit's features that a later delivery lacks."""
    return features.reindex(columns=list(dict.fromkeys([*features.columns, *fitted.features])))


def _harmonize(task: _Task, rows: pd.DataFrame) -> Iterator[Row]:
    fitted = Fitted.from_json(task.estimates)
    features = with_features_of(fitted, unpack(rows, task.source_keys, task.names))
    values, groups = fitted.apply(features, task.covariates).to_numpy(), fitted.gmm_groups(features)
    positions = {key: features.columns.get_indexer(names) for key, names in task.names.items()}
    sources = rows.set_index("key").loc[task.source_keys, ["person_id", "names_key", "reason"]]
    for place, source in enumerate(sources.to_dict("records")):
        yield source | {
            "key": task.keys.iloc[place],
            "vector": values[place, positions[source["names_key"]]],
            "gmm_group": None if groups is None else groups.iloc[place],
        }
