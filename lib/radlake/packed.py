"""Feature vectors are stored packed: an array of values, with the key of their list of names."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd


def unpack(rows: pd.DataFrame, keys: pd.Series, names: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """Turn rows of `vectors` into scans × features, matching different name lists by name.

    Args:
        rows: Has the columns `key`, `names_key` and `vector`.
        keys: The key of each wanted scan's vector, by `scan_id`.
        names: The feature names behind each `names_key`.
    """
    rows = rows.set_index("key").loc[keys].set_axis(keys.index)
    # DuckDB masks a vector's nulls, and stacking would bare whatever number lies beneath.
    parts = [
        pd.DataFrame(
            np.array([np.ma.filled(each, np.nan) for each in part], np.float64), part.index, names[names_key]
        )
        for names_key, part in rows["vector"].groupby(rows["names_key"])
    ]
    return parts[0] if len(parts) == 1 else pd.concat(parts).loc[keys.index]
