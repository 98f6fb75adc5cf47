"""Ranks regions by how likely their masks are to be wrong, from metadata alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from radlake.report.wording import Row

OUTLYING_SD = 3.0
LEAST_SPREAD = 0.2
"""Of log volumes. In a cohort of near-equal regions, a slightly different one is no outlier."""
CHANGED_RATIO = 1.25
_MAD_TO_SD = 1.4826


class Flag(NamedTuple):
    """A reason to look at a mask. Weights add up to its suspicion."""

    weight: float
    text: str


def by_suspicion(regions: pd.DataFrame) -> pd.DataFrame:
    """Add the column `flags` and sort: the heaviest flags first, then the rest with centres taking turns.

    Args:
        regions: One row per scan and region, with the columns of `regions`, the scan's centre and sequence,
            `n_sharing` (people with this very image), and `covered` and `volume_ratio` from preprocessing.
    """
    logs = np.log(regions["volume_ml"].astype(float))
    kinds = [regions[column] for column in ("sequence", "phase", "region")]
    deviation = logs - logs.groupby(kinds).transform("median")
    spread = (_MAD_TO_SD * deviation.abs().groupby(kinds).transform("median")).clip(lower=LEAST_SPREAD)
    table = regions.assign(relative=np.exp(deviation), outlying=(deviation / spread).abs().fillna(0))
    table["flags"] = [list(_flags(row)) for row in table.to_dict("records")]
    table["weight"] = [sum(flag.weight for flag in flags) for flags in table["flags"]]
    table = table.sort_values("outlying", ascending=False, kind="stable")
    table["repeat"] = table.groupby(["person_id", "weight"]).cumcount()
    table["turn"] = table.groupby(["centre", "repeat", "weight"]).cumcount()
    return table.sort_values(["weight", "repeat", "turn"], ascending=[False, True, True], kind="stable")


def _flags(row: Row) -> Iterator[Flag]:
    if row["n_sharing"] > 1:
        yield Flag(8, "the image is identical to another subject's")
    if row["outlying"] > OUTLYING_SD:
        yield Flag(min(row["outlying"], 8), f"{row['relative']:.2g} times the median volume")
    ratios = {
        "placed on the image": row["volume_ml"] / row["source_volume_ml"],
        "registered": row["volume_ratio"],
    }
    for when, ratio in ratios.items():
        if ratio > CHANGED_RATIO or ratio < 1 / CHANGED_RATIO:
            yield Flag(4, f"its volume changed by {ratio - 1:+.0%} when {when}")
    if row["covered"] < 0.99:
        yield Flag(3, f"only {row['covered']:.0%} of it is in the field of view")
    if row["touches_border"]:
        yield Flag(2, "it touches the image's border")
    if row["lesions"] > 1:
        yield Flag(min(1 + np.log2(row["lesions"]) / 2, 3), f"{row['lesions']:.0f} disconnected pieces")
