"""Print the IBSI compliance tables in Markdown: a summary, then every value. `make compliance` runs it.

`make compliance` compares radlake with every reference value of IBSI 1 (Zwanenburg et al. 2020) and IBSI 2
(Whybra et al. 2024). It needs their phantoms and tables in `../shared/data`. `tests/features/ibsi2.py` lists
each filter test's settings.

| Test | Reference values | Within tolerance |
|---|--:|--:|
| Digital phantom | 482 | 482 |
| CT phantom, configurations A and B, with diagnostics | 2 × 406 | all |
| CT phantom, configurations C, D and E, with diagnostics | 3 × 270 | all |
| IBSI 2's response maps | 33 | 33 |
| IBSI 2's features of the CT phantom | 323 | 323 |

The tables give three significant digits, often with a tolerance of 0, so values are also compared after
rounding.

On the CT, PET and MR of two sarcomas, in 3D and by slice, MIRP 2.7 gives the same values within a relative
1e-5 (`pytest -m slow tests/features/test_mirp.py`), with three exceptions:

- MIRP estimates Moran's I and Geary's C from samples of the voxels. radlake takes all pairs.
- Under `ivh_bin_width`, MIRP's range ends one empty bin higher than the IBSI manual's, which radlake follows.
- Where a slice has one grey level, MIRP leaves it out of the 2D `cm_inv_var`, and counts it as 1 in
  `cm_info_corr1`. radlake counts it as 0 in both.
"""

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
