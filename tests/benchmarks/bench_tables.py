"""Reading a wide feature table, beside pandas' exact parser."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from radlake.readers.feature_tables import read_features
from radlake.readers.subjects import Known
from radlake.readers.table_options import TableSource
from tests.benchmarks.timing import Row, best_of, print_table

SCANS, FEATURES = 20_000, 1_130


def synthetic_csv():
    values = np.random.default_rng(0).lognormal(0, 3, (FEATURES, SCANS))
    columns = {"subject": [f"S{number:05}" for number in range(SCANS)]}
    columns |= {f"feature{number:04}": column for number, column in enumerate(values)}
    file = io.BytesIO()
    pyarrow.csv.write_csv(pa.table(columns), file)
    return file.getvalue()


def rows():
    data, answers = synthetic_csv(), {}

    def ours():
        answers["ours"] = read_features(
            data, TableSource(features="synthetic.csv", select="f*"), Known()
        ).values

    def peer():
        answers["peer"] = pd.read_csv(io.BytesIO(data), index_col=0, float_precision="round_trip").to_numpy()

    seconds = best_of(peer, repeats=1), best_of(ours, repeats=1)
    np.testing.assert_array_equal(answers["ours"], answers["peer"])
    yield Row(f"Read and check a CSV of {SCANS:,} × {FEATURES:,}", "pandas, round-trip precision", *seconds)


if __name__ == "__main__":
    print_table("Feature tables", rows())
