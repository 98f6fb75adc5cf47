"""The report of 20,000 scans against that of 2,000, from the shell: CPU seconds and peak memory.

Both lakes are synthetic, with 15 normalizations, 5 bin counts, 2 harmonizations and 4 features. Each has had
its report, and then gets ten scans a night. A night costs more if one of them enters the curves' sample.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from radlake.lake import schemas
from radlake.normalize.registry import NORMALIZATIONS
from radlake.stages import report
from tests.benchmarks.timing import Row, print_table
from tests.report.lakes import Grid, write_lake

PEOPLE = 100
GRID = Grid(
    centres=("north", "south", "west"),
    normalizations=tuple(NORMALIZATIONS.built_in)[:15],
    bin_counts=(16, 32, 48, 64, 128),
    experiments=(),
    people=PEOPLE,
    features=4,
)
TABLES = ("scans", "regions", "clinical_history", "intensity_maps", "vectors", "extracted", "harmonized")
IDENTIFIERS = {"scan_id", "person_id", "subject", "image_digest", "key", "map_key"}
COPIES_PER_FILE = 10
NIGHTS = 4


def add_copies(context, originals, first, last):
    """Deliver the lake's first people again under other names."""
    for table, rows in originals.items():
        names = IDENTIFIERS.intersection(schemas.tables()[table].schema.names)
        renamed = ", ".join(f"md5({name} || copy) AS {name}" for name in names)
        query = f"SELECT original.* REPLACE ({renamed}) FROM original, range(?, ?) AS copies (copy)"
        for start in range(first, last, COPIES_PER_FILE):
            span = [start, min(start + COPIES_PER_FILE, last)]
            context.append(table, context.lake.arrow(query, span, original=rows))


def report_cost(study: Path) -> tuple[float, float]:
    """Return the CPU seconds and peak gigabytes of writing the report in a new process."""
    # A child's peak starts at its parent's size, so a small process starts the report and measures it.
    code = (
        "import resource, subprocess, sys; "
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); "
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    command = [sys.executable, "-c", code, sys.executable, "-m", "radlake", "report", study]
    seconds, kilobytes = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}).split()
    assert len(list(study.parent.glob("lake/report/figures/*.svg"))) == 4
    return float(seconds), int(kilobytes) / 1e6


def main(folder: Path) -> None:
    context, study = write_lake(folder, GRID), folder / "study.yaml"
    study.write_text(context.study.model_dump_json(by_alias=True), "utf-8")
    originals = {table: context.lake.arrow(f"FROM {table}") for table in TABLES}
    ten, costs, copies = originals | {"scans": originals["scans"][:10]}, [], 1
    for size in (2_000, 20_000):
        add_copies(context, originals, copies, copies := size // PEOPLE)
        report.run(context)
        nights = []
        for night in range(size, size + NIGHTS):
            add_copies(context, ten, night, night + 1)
            nights.append(report_cost(study))
        costs.append(np.array(nights))
    small, large = costs
    rows = [
        Row(
            f"{what} on 20,000 scans, {how.__name__}",
            "on 2,000",
            how(small[:, n]),
            how(large[:, n]),
            1 / most,
        )
        for n, (what, most) in enumerate([("CPU", 1.5), ("Peak memory, GB,", 1.2)])
        for how in (np.mean, np.max)
    ]
    print_table("The report as the lake grows", rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
