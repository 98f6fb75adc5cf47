"""Reading a wide feature table, beside pandas' exact parser; and what tables and sheets cost a night."""

import io
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from radlake.keys import person_ids
from radlake.readers.feature_tables import read_features
from radlake.readers.subjects import Known
from radlake.readers.table_options import TableSource
from radlake.stages import sheets
from radlake.stages.cohort import cohort_table
from radlake.stages.context import Context
from radlake.study.file import study_from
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


def deliver(context, count, *, scans, sheet, images):
    """Let the first people of a synthetic cohort have scans, and rows in the sheet."""
    random, folder = np.random.default_rng(0), Path(context.study.lake).parent
    people = pd.DataFrame(
        {"centre": random.choice(list("abcde"), count), "subject": random.permutation(count)}
    )
    people["subject"] = people["subject"].map("S{:05}".format)
    clinical = people.assign(
        age=random.normal(60, 9, count).round(1),
        sex=random.choice(["F", "M"], count),
        stage=random.choice(["1", "2", "4a"], count),
        days=random.integers(1, 3000, count),
        event=random.integers(0, 2, count),
    )
    clinical[:sheet].sort_values("subject").to_csv(folder / "clinical.csv", index=False)
    features = people.assign(
        **{f"stat_{name}": random.normal(size=count) for name in ("mean", "var", "min", "max")}
    )
    features[:scans].sort_values("subject").to_csv(folder / "features.csv", index=False)
    if images:
        ids = person_ids(people["centre"], people["subject"])
        labels = {"visit": "none", "sequence": "T1w", "phase": "none", "manufacturer": "GE"}
        context.publish(
            "scans", people.assign(person_id=ids, scan_id=ids, image_key=ids, **labels)[:scans], "images"
        )


def nights():
    """Print the CPU time of the stage and one `cohort_table`, and the bytes that the stage writes."""
    print(f"\n| Night, in a lake of {SCANS:,} scans | Scans from | CPU, s | Written, kB |\n|---|---|--:|--:|")
    for kind, source in {
        "images": {"manifest": "scans.csv"},
        "a table": {"features": "features.csv"},
    }.items():
        with tempfile.TemporaryDirectory() as name:
            sheet = {"path": "clinical.csv", "columns": ["age", "sex", "stage", "days", "event"]}
            survival = {"name": "os", "kind": "survival", "time": "days", "event": "event"}
            keys = {
                "name": "t",
                "lake": "lake",
                "sources": source,
                "clinical": sheet,
                "experiments": survival,
            }
            context = Context(study_from(keys, Path(name)))
            arrivals = {"first": (0, 0), "ten scans": (10, 0), "ten sheet rows": (10, 10), "quiet": (10, 10)}
            for night, (scans, sheet_rows) in arrivals.items():
                deliver(
                    context,
                    SCANS + 10,
                    scans=SCANS + scans,
                    sheet=SCANS + sheet_rows,
                    images=kind == "images",
                )
                before, began = set(Path(name).rglob("*")), time.process_time()
                sheets.run(context)
                if night != "quiet":
                    assert cohort_table(context.study, context.lake)["age"].count() == SCANS + sheet_rows
                seconds = time.process_time() - began
                written = sum(file.stat().st_size for file in set(Path(name).rglob("*.*")) - before)
                print(f"| {night} | {kind} | {seconds:.2f} | {written / 1000:,.0f} |")


if __name__ == "__main__":
    print_table("Feature tables", rows())
    nights()
