"""Finds the centre signal that is left after each compared method."""

import pandas as pd

from radlake.report.facts import COMPARISON, METHOD, PLACE, Facts, where
from radlake.report.wording import Row


def at_place(frame: pd.DataFrame, place: Row) -> pd.DataFrame:
    """Return the rows of one sequence, phase and region, or of those that a combined place joins with +."""
    for column in PLACE:
        exact = frame[column] == place[column]
        parts = [part for part in frame[column].unique() if f"+{part}+" in f"+{place[column]}+"]
        frame = frame[exact if exact.any() else frame[column].isin(parts)]
    return frame


def with_signal(facts: Facts, ranking: pd.DataFrame) -> pd.DataFrame:
    """Add `identification`: how far above its null a method's most revealing result lies."""
    parts = []
    for _, methods in ranking.groupby(COMPARISON, sort=False):
        place = methods.iloc[0].to_dict()
        named = where(at_place(facts.identification, place), protocol=place["protocol"])
        excess = (named["value"] - named["null_mean"]).groupby([named[part] for part in METHOD]).max()
        parts.append(methods.join(excess.rename("identification"), on=METHOD))
    return pd.concat(parts)
