"""The tests of IBSI 1 (Zwanenburg et al. 2020), and radlake's results on them."""

import csv
from typing import get_args

from radlake.features.ibsi.settings import AggregationName
from radlake.features.single import extract_features

DIGITAL = {
    "standard": "ibsi",
    "round_intensities": True,
    "bin_width": 1,
    "aggregations": get_args(AggregationName),
}
TESTS = {
    "digital phantom": ("ibsi1-digital", "ibsi_1_dig_phantom.csv", DIGITAL),
    **{
        f"configuration {letter}": (
            "ibsi1-ct",
            f"ibsi_1_chest_config_{letter.lower()}.csv",
            {"standard": f"ibsi:{letter}", "diagnostics": True},
        )
        for letter in "ABCDE"
    },
}


def files(data, folder="ibsi1-ct"):
    return data / folder / "nifti/image/phantom.nii.gz", data / folder / "nifti/mask/mask.nii.gz"


def rows(data, test):
    """Yield the test, each tag that has a reference value, radlake's value, that one and its tolerance."""
    folder, table, params = TESTS[test]
    found = extract_features(*files(data, folder), params)
    with (data / folder / table).open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter=";"):
            if row["reference value"]:
                yield (
                    test,
                    row["tag"],
                    found[row["tag"]],
                    float(row["reference value"]),
                    float(row["tolerance"]),
                )


def complies(found, reference, tolerance):
    """The tables round most values to three significant digits, so either form of radlake's may match."""
    slack = tolerance + 1e-9 * abs(reference)
    return min(abs(found - reference), abs(float(f"{found:.3g}") - reference)) <= slack
