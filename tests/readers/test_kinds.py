import pandas as pd
import pytest

from radlake.readers.kinds import infer_kind
from radlake.readers.variables import typed


@pytest.mark.parametrize(
    "cells",
    [
        "02 06 12 CS",
        "02 06 12",
        "12 14 19 CS DU",
        "1 2 3 3 4 4a",
        "1.0 2.0 1b1",
        "0 1 2 X",
        "0 0 1 2+",
        "6 7 8 3+4",
        "1 2 3 IV",
    ],
)
def test_codes_keep_every_value(cells):
    assert list(typed(pd.Series(cells.split()), None)) == cells.replace(".0", "").split()


@pytest.mark.parametrize(
    "cells", ["3 <5 4 inf 7", "61 48 6l", "61 48 NK", "0 1 1 ND", "1.5 2 4a", "0 0.5 10"]
)
def test_a_faulty_cell_does_not_make_amounts_categories(cells):
    assert infer_kind(pd.Series(cells.split())) == "numeric"


def test_many_zero_padded_values_are_amounts():
    assert list(typed(pd.Series([f"{age:03}" for age in range(30, 60)]), None)) == list(range(30, 60))


def test_two_words_among_many_ages_are_faulty_cells():
    assert infer_kind(pd.Series([*map(str, range(30, 60)), "NK", "ND"])) == "numeric"


def test_labels_of_groups_lose_no_value():
    assert list(typed(pd.Series(["12", "14", "Lyon"]), "labels")) == ["12", "14", "Lyon"]
    assert list(typed(pd.Series(["1.5", "3"]), "labels")) == [1.5, 3]
