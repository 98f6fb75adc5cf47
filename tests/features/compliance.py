"""Print the IBSI compliance tables in Markdown: a summary, then every value. `make compliance` runs it."""

import sys
from importlib.metadata import version

from tests.conftest import SHARED
from tests.features import ibsi1, ibsi2


def results(data):
    """Return each group's rows: test, name, radlake's value, the reference, the tolerance and the verdict."""
    groups = {f"IBSI 1, {test}": ibsi1.rows(data, test) for test in ibsi1.TESTS}
    groups["IBSI 2, response maps (largest difference in any voxel)"] = ibsi2.response_map_rows(data)
    groups["IBSI 2, features of the CT phantom"] = ibsi2.feature_rows(data)
    return {title: [(*row, ibsi1.complies(*row[2:])) for row in rows] for title, rows in groups.items()}


def main():
    if not (SHARED / "data").is_dir():
        sys.exit(f"IBSI's phantoms and reference values are not at {SHARED / 'data'}")
    groups = results(SHARED / "data")
    print(f"# IBSI compliance of radlake {version('radlake')}\n")
    print("A value complies if it, or it rounded to the tables' three digits, is within the tolerance.\n")
    print("| Test | Reference values | Within tolerance |\n|---|--:|--:|")
    for title, rows in groups.items():
        print(f"| {title} | {len(rows)} | {sum(row[-1] for row in rows)} |")
    for title, rows in groups.items():
        print(f"\n## {title}\n")
        print("| Test | Name | radlake | Reference | Tolerance | Complies |\n|---|---|--:|--:|--:|---|")
        for test, name, found, reference, tolerance, complies in rows:
            verdict = "yes" if complies else "NO"
            print(f"| {test} | {name} | {found:.6g} | {reference:g} | {tolerance:.3g} | {verdict} |")
    sys.exit(not all(row[-1] for rows in groups.values() for row in rows))


if __name__ == "__main__":
    main()
