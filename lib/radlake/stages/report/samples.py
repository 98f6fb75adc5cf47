"""Reads a bounded sample of feature vectors and intensity percentiles, and turns them into curves."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from radlake.harmonize.batches import labels_of
from radlake.keys import NONE
from radlake.lake.reader import Lake
from radlake.report.distributions import feature_densities, intensity_histograms, most_affected
from radlake.report.facts import PLACE, SMALLEST_GROUP, where
from radlake.report.signal import at_place
from radlake.report.wording import OUTCOME_KINDS
from radlake.stages.harmonize.cells import CELL, unpack
from radlake.study.study import Study

MAX_PLACES = 8
MAX_VARIABLES = 4
MAX_HARMONIZATIONS = 3
MAX_LEVELS = 20
SCANS_PER_LEVEL = 200
FEATURES_SHOWN = 2

_CELLS = f"SELECT DISTINCT {', '.join(CELL)} FROM current_vectors WHERE harmonization = 'none' ORDER BY ALL"
_IN_CELL = " AND ".join(f"{part} = ${part}" for part in CELL)
_KEYS = f"SELECT scan_id, harmonization, key FROM current_vectors WHERE {_IN_CELL}"
_PERCENTILES = """
SELECT scan_id, sequence, normalization, quantiles_after FROM normalizations
WHERE quantiles_after IS NOT NULL AND scan_id IN (SELECT unnest($scans::VARCHAR[])) ORDER BY scan_id, region
"""


def batch_levels(study: Study, cohort: pd.DataFrame) -> pd.DataFrame:
    """Return each scan's level of each batch variable and of the centre, as text; NaN when unknown."""
    names = [name for name in dict.fromkeys([*study.harmonization.batch, "centre"]) if name in cohort]
    levels = pd.DataFrame({name: labels_of(cohort[name]) for name in names}, cohort.index)
    return levels.where(levels != "")


def _sample(level: pd.Series, people: pd.Series) -> pd.Series:
    """Keep some scans of each of the largest levels that have enough people."""
    sizes = people.groupby(level).nunique()
    level = level[level.isin(sizes[sizes >= SMALLEST_GROUP].nlargest(MAX_LEVELS).index)]
    return level.groupby(level).head(SCANS_PER_LEVEL)


def densities(
    study: Study, lake: Lake, levels: pd.DataFrame, people: pd.Series, ranking: pd.DataFrame
) -> pd.DataFrame:
    """Estimate the most affected features' densities by batch, in one cell of each place."""
    variables = [name for name in study.harmonization.batch if name in levels][:MAX_VARIABLES]
    plans = []
    for cell, preferred in _cells(lake, ranking) if variables else ():
        keys = lake.sql(_KEYS, cell).pivot(index="scan_id", columns="harmonization", values="key")
        for variable in variables:
            labels = [label for label in study.harmonization.labels() if label != NONE and label in keys]
            labels = [label for label in labels if variable in study.harmonization.batch_of(label)]
            labels.sort(key=lambda label: label != preferred)
            own = keys[[NONE, *labels[:MAX_HARMONIZATIONS]]].dropna()
            level = _sample(levels[variable][levels.index.isin(own.index)], people)
            if level.nunique() > 1:
                plans.append((cell | {"batch_variable": variable}, own.loc[level.index], level))
    if not plans:
        return pd.DataFrame()
    vectors = _vectors(lake, {key for _, keys, _ in plans for key in keys.to_numpy().ravel()})
    names = {key: lake.feature_names(key) for key in vectors["names_key"].unique()}
    curves = []
    for about, keys, level in plans:
        tables = {label: unpack(vectors, own, names) for label, own in keys.items()}
        for feature in most_affected(tables[NONE], level, count=FEATURES_SHOWN):
            curves += [
                feature_densities(table[feature], level).assign(**about, harmonization=label, feature=feature)
                for label, table in tables.items()
                if feature in table
            ]
    return _joined(curves, ["level", "value_sd", "density"])


def _cells(lake: Lake, ranking: pd.DataFrame) -> Iterator[tuple[dict[str, str], str]]:
    """Yield a cell for each place, and its harmonization: the recommended ones, else the untreated."""
    chosen = ranking[(ranking["place"] == 1) & ranking["kind"].isin(OUTCOME_KINDS)]
    chosen = chosen.sort_values("protocol", ascending=False, kind="stable").to_dict("records")
    for _, cells in list(lake.sql(_CELLS).groupby(PLACE))[:MAX_PLACES]:
        options = [
            (where(at_place(cells, row), **{part: row[part] for part in CELL[3:]}), row["harmonization"])
            for row in chosen
        ]
        options += [(where(cells, normalization=NONE), NONE), (cells, NONE)]
        yield next(({part: own[part].iloc[0] for part in CELL}, label) for own, label in options if len(own))


def _vectors(lake: Lake, keys: set[str]) -> pd.DataFrame:
    """Read some vectors, decoding only the row groups that hold one, and one of those at a time."""
    table, wanted = lake.dataset("vectors"), ds.field("key").isin(pa.array(list(keys), pa.string()))
    groups = (group for file in table.get_fragments() for group in file.split_by_row_group())
    parts = [
        group.to_table(table.schema, ["key", "names_key", "vector"], wanted)
        for group in groups
        if group.count_rows(wanted)
    ]
    rows: pd.DataFrame = pa.concat_tables(parts).to_pandas()
    return rows


def histograms(study: Study, lake: Lake, cohort: pd.DataFrame, levels: pd.DataFrame) -> pd.DataFrame:
    """Average the intensity histograms by centre; with one centre, by the first varying batch variable."""
    variable = "centre" if "centre" in levels or levels.columns.empty else levels.columns[0]
    level = levels[variable] if variable in levels else cohort[variable]
    sequences = list(level.groupby(cohort["sequence"]))[:MAX_PLACES]
    scans = [scan for _, own in sequences for scan in _sample(own, cohort["person_id"]).index]
    maps = lake.sql(_PERCENTILES, {"scans": scans}).join(cohort["person_id"], on="scan_id")
    maps["level"] = level.reindex(maps["scan_id"]).to_numpy()
    enough = maps.groupby(["sequence", "normalization", "level"])["person_id"].transform("nunique")
    order = {entry.label: place for place, entry in enumerate(study.normalizations)}
    maps = maps[enough >= SMALLEST_GROUP].assign(order=lambda rows: rows["normalization"].map(order))
    curves = [
        intensity_histograms(np.stack(list(own["quantiles_after"])), own["level"].to_numpy()).assign(
            sequence=sequence, normalization=normalization, variable=variable
        )
        for (sequence, _, normalization), own in maps.groupby(["sequence", "order", "normalization"])
    ]
    return _joined(curves, ["level", "intensity", "density"])


def _joined(curves: list[pd.DataFrame], last: list[str]) -> pd.DataFrame:
    if not curves:
        return pd.DataFrame()
    frame = pd.concat(curves)
    return frame[[*frame.columns.drop(last), *last]]
