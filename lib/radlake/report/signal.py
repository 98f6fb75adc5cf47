"""Finds the centre signal that is left after each compared method."""

import pandas as pd

from radlake.report.facts import COMPARISON, METHOD, PLACE, Facts, where
from radlake.report.wording import Row

SHARES = ["share_in_sample", "share_held_out"]


def at_place(frame: pd.DataFrame, place: Row) -> pd.DataFrame:
    """Return the rows of one sequence, phase and region, or of those that a combined place joins with +."""
    for column in PLACE:
        exact = frame[column] == place[column]
        parts = [part for part in frame[column].unique() if f"+{part}+" in f"+{place[column]}+"]
        frame = frame[exact if exact.any() else frame[column].isin(parts)]
    return frame


def effects_left(facts: Facts, row: Row) -> pd.DataFrame:
    """Return the shares of features that each batch variable still affects after a row's method."""
    own = where(at_place(facts.effects, row), **{part: row[part] for part in METHOD})
    return own.groupby("batch_variable")[SHARES].agg(lambda shares: shares.mean(skipna=False))


def identification_left(facts: Facts, row: Row) -> pd.DataFrame:
    """Return each centre-identification experiment's most revealing result for a row's method."""
    own = where(at_place(facts.identification, row), **{part: row[part] for part in METHOD})
    own = own.assign(excess=own["value"] - own["null_high"])
    return own.sort_values(["protocol", "excess"], ascending=False).drop_duplicates("experiment")


def with_signal(facts: Facts, ranking: pd.DataFrame) -> pd.DataFrame:
    """Add `share_held_out`, over all batch variables, and `identification`, the most above its null."""
    parts = []
    for _, methods in ranking.groupby(COMPARISON, sort=False):
        place = methods.iloc[0].to_dict()
        effects = at_place(facts.effects, place).groupby(METHOD)["share_held_out"].mean()
        named = where(at_place(facts.identification, place), protocol=place["protocol"])
        excess = (named["value"] - named["null_mean"]).groupby([named[part] for part in METHOD]).max()
        parts.append(methods.join(effects, on=METHOD).join(excess.rename("identification"), on=METHOD))
    return pd.concat(parts)
