"""The groups that are harmonized together, planned from metadata alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from radlake.errors import Refusal, StudyError
from radlake.harmonize.batches import column, labels_of, require_groups
from radlake.keys import digest
from radlake.stages.cohort import cohort_table
from radlake.stages.context import Context
from radlake.study.study import Study

STAGE = "harmonize"
CELL = ["sequence", "phase", "region", "normalization", "discretization"]

UNHARMONIZED = """
SELECT c.scan_id, c.sequence, c.phase, c.region, c.normalization, c.discretization, c.key, v.names_key
FROM vectors v JOIN current_vectors c ON c.key = v.key
WHERE c.harmonization = 'none'
ORDER BY c.scan_id
"""


@dataclass(frozen=True, eq=False)
class Cell:
    """One sequence, phase, region, normalization and discretization.

    Attributes:
        recipe: Hash of the settings that made the features, so that no frozen fit outlives a change to them.
        scans: By `scan_id`: the unharmonized vector's `key` and `names_key`, the `person_id`, `in_reference`,
            `has_batch` (false when a batch variable is missing and no rule fills it) and `covariates_key`.
        cohort: The cohort's rows for those scans; cells with the same scans share the object.
        names: The feature names behind each `names_key`.
    """

    identity: dict[str, str]
    recipe: str
    scans: pd.DataFrame
    cohort: pd.DataFrame
    names: Mapping[str, list[str]]

    def describe(self) -> str:
        """Name the cell in a message."""
        return "/".join(part for part in self.identity.values() if part != "none")

    def covariates(self, study: Study, scan_ids: pd.Index) -> pd.DataFrame:
        """Return what a worker needs to know about these scans."""
        columns = dict.fromkeys(["person_id", *study.harmonization.variables()])
        return self.cohort.loc[scan_ids, list(columns)]


def load_cells(context: Context) -> list[Cell]:
    """List the cells that hold unharmonized vectors of the cohort."""
    study = context.study
    vectors = context.lake.sql(UNHARMONIZED)
    if vectors.empty:
        return []
    cohort = cohort_table(study, context.lake)
    vectors = vectors.join(_about_scans(study, cohort), on="scan_id", how="inner").set_index("scan_id")
    names = {key: context.lake.feature_names(key) for key in vectors["names_key"].unique()}
    recipes = _recipes(study)
    rows_of = cache(lambda *scan_ids: cohort.loc[pd.Index(scan_ids, name=vectors.index.name)])
    cells = []
    for parts, scans in vectors.drop(columns=CELL).groupby([vectors[part] for part in CELL]):
        identity = dict(zip(CELL, parts, strict=True))
        own = {key: names[key] for key in sorted(scans["names_key"].unique())}
        recipe = recipes.get(identity["normalization"], "")
        cells.append(Cell(identity, recipe, scans, rows_of(*scans.index), own))
    return cells


def _about_scans(study: Study, cohort: pd.DataFrame) -> pd.DataFrame:
    settings = study.harmonization
    try:
        labels = {name: labels_of(column(cohort, name)) for name in settings.variables()}
        for variable in settings.batch:
            require_groups(cohort[variable])
    except Refusal as refusal:
        raise StudyError(f"harmonization: {refusal}") from None
    has_batch = np.all([labels[variable] != "" for variable in settings.batch], axis=0)
    about = {
        "person_id": cohort["person_id"],
        "in_reference": list(map(study.reference.holds, cohort["centre"], cohort["subject"])),
        "has_batch": has_batch | (settings.on_missing_batch == "pool"),
        "covariates_key": [digest(*row) for row in zip(cohort.index, *labels.values(), strict=True)],
    }
    return pd.DataFrame(about, index=cohort.index)


def _recipes(study: Study) -> dict[str, str]:
    if not study.image_sources:
        return {}
    shared = digest(study.preprocessing, study.extraction.load_params())
    return {
        entry.label: digest(shared, entry.key_fields(without=("method", "bin_widths")))
        for entry in study.normalizations
    }


def unpack(rows: pd.DataFrame, keys: pd.Series, names: Mapping[str, list[str]]) -> pd.DataFrame:
    """Turn rows of `vectors` into scans × features, matching different name lists by name.

    Args:
        keys: The key of each wanted scan's vector, by `scan_id`.
    """
    rows = rows.set_index("key").loc[keys].set_axis(keys.index)
    # DuckDB masks a vector's nulls, and stacking would bare whatever number lies beneath.
    rows["vector"] = rows["vector"].map(lambda vector: np.ma.filled(vector, np.nan))
    parts = [
        pd.DataFrame(np.stack(list(part["vector"]), dtype=np.float64), part.index, names[names_key])
        for names_key, part in rows.groupby("names_key")
    ]
    return parts[0] if len(parts) == 1 else pd.concat(parts).loc[keys.index]
