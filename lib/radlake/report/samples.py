"""Reads a bounded sample of feature vectors and intensity percentiles, and turns them into curves.

Finding a sample's rows takes a pass over the largest tables. So the curves are remembered while the sample
stands, and the larger the lake, the more rarely does a new scan enter it.
"""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from radlake.cell import Cell
from radlake.harmonize.batches import labels_of
from radlake.keys import NONE, digest
from radlake.packed import unpack
from radlake.report.distributions import feature_densities, intensity_histograms, most_affected
from radlake.report.facts import PLACE, SMALLEST_GROUP, where
from radlake.report.signal import at_place
from radlake.report.source import Source
from radlake.report.wording import OUTCOME_KINDS
from radlake.study.study import Study

MAX_PLACES = 8
MAX_VARIABLES = 4
MAX_HARMONIZATIONS = 3
MAX_LEVELS = 20
SCANS_PER_LEVEL = 100
FEATURES_SHOWN = 2

Remember = Callable[[str, str, Callable[[], pd.DataFrame]], pd.DataFrame]
"""Takes a name, a key and a way to make a table, which it may skip if it has seen that key."""

_CELL = Cell.columns(without=("harmonization",))
_CELLS = f"SELECT DISTINCT {', '.join(_CELL)} FROM batch_effects ORDER BY ALL"
_SAMPLED = "scan_id IN $scans::VARCHAR[]"
"""DuckDB applies a list while it reads, and a subquery only after the views' joins."""
_VOLUMES = f"SELECT scan_id, key FROM prepared WHERE {_SAMPLED} ORDER BY ALL"
_KEYS = f"""
SELECT {", ".join(_CELL)}, scan_id, harmonization, key FROM current_vectors
SEMI JOIN (SELECT unnest($cells, recursive := true)) USING ({", ".join(_CELL)}) WHERE {_SAMPLED}
"""
_MAPS = f"""
SELECT DISTINCT scan_id, sequence, normalization, map_key AS key FROM raw_vectors
WHERE map_key IS NOT NULL AND {_SAMPLED} ORDER BY ALL
"""


def batch_levels(study: Study, cohort: pd.DataFrame) -> pd.DataFrame:
    """Return each scan's level of each batch variable and of the centre, as text; NaN when unknown."""
    names = [name for name in dict.fromkeys([*study.harmonization.batch, "centre"]) if name in cohort]
    levels = pd.DataFrame({name: labels_of(cohort[name]) for name in names}, cohort.index)
    return levels.where(levels != "")


def _sample(level: pd.Series, cohort: pd.DataFrame) -> pd.Series:
    """Keep some scans of each sequence and phase in each of the largest levels."""
    level = level[level.isin(level.value_counts().nlargest(MAX_LEVELS).index)]
    return level.groupby([level, cohort["sequence"], cohort["phase"]]).head(SCANS_PER_LEVEL)


def _key(lake: Source, cohort: pd.DataFrame, scans: list[str]) -> str:
    """Hash some scans' variables, images and masks."""
    return digest(cohort.loc[scans].to_csv(), lake.sql(_VOLUMES, {"scans": scans}).to_csv())


def _rows(lake: Source, table: str, keys: Collection[str], columns: Sequence[str]) -> pd.DataFrame:
    """Read some rows of a large table, by key, decoding one row group at a time and only if it holds one."""
    stored, wanted = lake.dataset(table), ds.field("key").isin(pa.array(keys, pa.string()))
    groups = (group for file in stored.get_fragments() for group in file.split_by_row_group())
    parts = [
        group.to_table(stored.schema, ["key", *columns], wanted, use_threads=False)
        for group in groups
        if group.count_rows(wanted)
    ]
    rows: pd.DataFrame = pa.concat_tables(parts).to_pandas()
    return rows.drop_duplicates("key").set_index("key")


def densities(
    study: Study,
    lake: Source,
    cohort: pd.DataFrame,
    levels: pd.DataFrame,
    ranking: pd.DataFrame,
    remember: Remember,
) -> pd.DataFrame:
    """Estimate the most affected features' densities by batch, in one cell of each place."""
    variables = [name for name in study.harmonization.batch if name in levels][:MAX_VARIABLES]
    if not variables or not (cells := list(_cells(lake, ranking))):
        return pd.DataFrame()
    samples = {variable: _sample(levels[variable], cohort) for variable in variables}
    scans = sorted({scan for sample in samples.values() for scan in sample.index})
    key = digest(cells, variables, _key(lake, cohort, scans))
    return remember("densities", key, lambda: _densities(study, lake, cohort, cells, samples, scans))


def _densities(
    study: Study,
    lake: Source,
    cohort: pd.DataFrame,
    cells: list[tuple[dict[str, str], str]],
    samples: dict[str, pd.Series],
    scans: list[str],
) -> pd.DataFrame:
    keys = lake.sql(_KEYS, {"cells": [cell for cell, _ in cells], "scans": scans})
    plans = [
        (cell | {"batch_variable": variable}, *plan)
        for cell, preferred in cells
        for variable, sample in samples.items()
        if (plan := _plan(study, where(keys, **cell), sample, cohort["person_id"], preferred))
    ]
    if not plans:
        return pd.DataFrame()
    wanted = list({key for _, own, _ in plans for key in own.to_numpy().ravel()})
    vectors = _rows(lake, "vectors", wanted, ["names_key", "vector"])
    names = {key: lake.feature_names(key) for key in vectors["names_key"].unique()}
    curves = []
    for about, own, level in plans:
        tables = {label: unpack(vectors.reset_index(), column, names) for label, column in own.items()}
        for feature in most_affected(tables[NONE], level, count=FEATURES_SHOWN):
            curves += [
                feature_densities(table[feature], level).assign(**about, harmonization=label, feature=feature)
                for label, table in tables.items()
                if feature in table
            ]
    return _joined(curves, ["level", "value_sd", "density"])


def _plan(
    study: Study, keys: pd.DataFrame, sample: pd.Series, people: pd.Series, preferred: str
) -> tuple[pd.DataFrame, pd.Series] | None:
    """Return the vector keys to draw, scans by harmonizations, and those scans' levels; None if too few."""
    table, settings = keys.pivot(index="scan_id", columns="harmonization", values="key"), study.harmonization
    labels = [each for each in settings.labels() if each != NONE and sample.name in settings.batch_of(each)]
    labels = sorted(filter(table.columns.__contains__, labels), key=lambda label: label != preferred)
    table = table.reindex(columns=[NONE, *labels[:MAX_HARMONIZATIONS]]).dropna()
    level = sample[sample.index.isin(table.index)]
    level = level[people[level.index].groupby(level).transform("nunique") >= SMALLEST_GROUP]
    return (table.loc[level.index], level) if level.nunique() > 1 else None


def _cells(lake: Source, ranking: pd.DataFrame) -> Iterator[tuple[dict[str, str], str]]:
    """Yield a cell for each place, and its harmonization: the recommended ones, else the untreated."""
    chosen = ranking[(ranking["place"] == 1) & ranking["kind"].isin(OUTCOME_KINDS)]
    rows = chosen.sort_values("protocol", ascending=False, kind="stable").to_dict("records")
    for _, cells in list(lake.sql(_CELLS).groupby(PLACE))[:MAX_PLACES]:
        options = [
            (where(at_place(cells, row), **{part: row[part] for part in _CELL[3:]}), row["harmonization"])
            for row in rows
        ]
        options += [(where(cells, normalization=NONE), NONE), (cells, NONE)]
        yield next(({part: own[part].iloc[0] for part in _CELL}, label) for own, label in options if len(own))


def histograms(
    study: Study, lake: Source, cohort: pd.DataFrame, levels: pd.DataFrame, remember: Remember
) -> pd.DataFrame:
    """Average the intensity histograms by centre; with one centre, by the first varying batch variable."""
    variable = "centre" if "centre" in levels or levels.columns.empty else levels.columns[0]
    level = levels[variable] if variable in levels else cohort[variable]
    shown = cohort["sequence"].isin(sorted(cohort["sequence"].unique())[:MAX_PLACES])
    sample = _sample(level[shown], cohort)
    key = digest(variable, _key(lake, cohort, list(sample.index)))
    return remember("histograms", key, lambda: _histograms(study, lake, cohort, sample))


def _histograms(study: Study, lake: Source, cohort: pd.DataFrame, level: pd.Series) -> pd.DataFrame:
    maps = lake.sql(_MAPS, {"scans": list(level.index)})
    if maps.empty:
        return pd.DataFrame()
    stored = _rows(lake, "intensity_maps", list(maps["key"]), ["quantiles_after"]).dropna()
    maps = maps.join(stored, on="key", how="inner").join(cohort["person_id"], on="scan_id")
    maps["level"] = level.reindex(maps["scan_id"]).to_numpy()
    enough = maps.groupby(["sequence", "normalization", "level"])["person_id"].transform("nunique")
    order = {entry.label: place for place, entry in enumerate(study.normalizations)}
    maps = maps[enough >= SMALLEST_GROUP].assign(order=lambda rows: rows["normalization"].map(order))
    curves = [
        intensity_histograms(np.stack(list(own["quantiles_after"])), own["level"].to_numpy()).assign(
            sequence=sequence, normalization=normalization, variable=level.name
        )
        for (sequence, _, normalization), own in maps.groupby(["sequence", "order", "normalization"])
    ]
    return _joined(curves, ["level", "intensity", "density"])


def _joined(curves: list[pd.DataFrame], last: list[str]) -> pd.DataFrame:
    if not curves:
        return pd.DataFrame()
    frame = pd.concat(curves)
    return frame[[*frame.columns.drop(last), *last]]
