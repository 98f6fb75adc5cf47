import io
from dataclasses import replace

import openpyxl
import pandas as pd
import pytest

from radlake.errors import Refusal
from radlake.keys import person_id
from radlake.readers.clinical import read_sheet
from radlake.readers.labels import People
from radlake.readers.subjects import Known
from radlake.readers.table_options import Sheet


def read(content, *, kinds=None, forgotten=(), **keys):
    sheet = Sheet.model_validate({"path": "sheet.csv", "centre": "oslo", "columns": ["x"]} | keys)
    data = content if isinstance(content, bytes) else content.encode()
    read = read_sheet(data, sheet, Known(People(forgotten=forgotten), kinds or {}))
    return replace(read, values=read.values.to_pylist())


def column(cells, separator=";", **keys):
    rows = [f'{number}{separator}"{cell}"' for number, cell in enumerate(cells)]
    sheet = read("\n".join([f"subject{separator}x", *rows]), **keys)
    return [row["value"] for row in sheet.values], sheet.problems


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (
            ["1,5", "1.303", "1 234,5", "1.234.567", "1,125"],
            ";",
            ["1.5", "1303", "1234.5", "1234567", "1.125"],
        ),
        (["1,303", "12", "1.125", "12,417.5"], ",", ["1303", "12", "1.125", "12417.5"]),
        (["0.625", "1.250"], ";", ["0.625", "1.25"]),
        (["1,5", "2.5", "1E+3", "−4", "６１", "1'200"], ";", ["1.5", "2.5", "1000", "-4", "61", "1200"]),
        (["1", "", "NA", "unknown", "Not Available", "#DIV/0!", "999"], ",", ["1", *[None] * 5, "999"]),
    ],
)
def test_numbers_in_any_locale(cells, separator, expected):
    assert column(cells, separator) == (expected, [])


def test_other_columns_show_the_decimal_mark():
    sheet = read("subject;x;weight\n1;1.303;70,5\n2;274;81\n")
    assert [row["number"] for row in sheet.values] == [1303, 274]


def test_a_number_that_nothing_settles_is_reported_until_declared():
    values, (problem,) = column(["1.303", "274"])
    assert values == [None, "274"]
    assert "set `decimal`" in problem.reason
    assert column(["1.303", "274"], decimal="comma") == (["1303", "274"], [])
    assert column(["1.303", "274"], decimal="point") == (["1.303", "274"], [])


def test_a_workbook_tells_a_typed_number_from_text():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [["subject", "x"], ["a", 1.303], ["b", "1.303"]]:
        book.active.append(row)
    book.save(file)
    assert [row["number"] for row in read(file.getvalue(), decimal="comma").values] == [1.303, 1303]


def test_text_among_numbers_is_reported_by_row_and_column():
    values, problems = column(["3", "<5", "4", "inf", "7"])
    assert values == ["3", None, "4", None, "7"]
    assert [(each.row, each.person_id) for each in problems] == [
        (3, person_id("oslo", "1")),
        (5, person_id("oslo", "3")),
    ]
    assert problems[0].reason.startswith("'<5' in column 'x' is not a number")


def test_codes_are_missing_only_where_declared():
    sheet = read("subject,age,days\n1,999.0,999\n", columns=["age", "days"], missing={"age": 999})
    assert [row["number"] for row in sheet.values] == [None, 999]


def test_categories_keep_their_text():
    assert column(["007", "2.0", "4a", "none"], kinds={"x": "categorical"}) == (
        ["007", "2", "4a", "none"],
        [],
    )


@pytest.mark.parametrize(
    "cells",
    [
        ["2020-03-14", "2021-11-02 08:30:00"],
        ["14/03/2020", "02/11/2021"],
        ["3/14/20", "11/2/21"],
        ["14.03.2020", "2.11.2021"],
        ["14 Mar 2020", "November 2, 2021"],
        ["43904", "44502.5"],
        ["20200314", "02NOV2021"],
    ],
)
def test_dates_in_any_form(cells):
    assert column(cells, kinds={"x": "date"}) == (["2020-03-14", "2021-11-02"], [])


def test_an_ambiguous_order_is_refused_by_column_without_quoting_a_date():
    with pytest.raises(Refusal, match=r"^the dates in column 'x' do not show \D*$"):
        column(["01/02/2020", "03/04/2021"])
    assert column(["01/02/2020"], date_order="month-first")[0] == ["2020-01-02"]
    assert read("subject,x,y\n1,01/02/2020,31/01/2021", columns=["x", "y"]).values[0]["value"] == "2020-02-01"


def test_an_impossible_date_is_reported():
    values, (problem,) = column(["2020-02-30", "2020-02-03"])
    assert values == [None, "2020-02-03"]
    assert "is not a date" in problem.reason


def test_repeated_rows_merge_and_contradictory_ones_are_refused():
    sheet = read("subject,x,name\n007,1,A\n7,2,B\n007,1.0,C\n007,,D\n7,3,E\n")
    assert [(row["subject"], row["number"]) for row in sheet.values] == [("007", 1)]
    assert sheet.repairs == ("repeated rows merged: 2",)
    assert [each.reason[:43] for each in sheet.problems] == ["rows 3, 6 are all 7 but differ in 'x', so n"]


def test_centres_visits_new_names_and_units():
    sheet = read(
        "Site,PatientID,OS\na,P1_pre,12\nb,P1_pre,24\nb,P2,1\n,P3_pre,2\n",
        centre={"column": "site"},
        subject_pattern="(?P<subject>.+)_(?P<visit>.+)",
        columns={"days": "OS"},
        units={"days": "months"},
    )
    said = [(row["centre"], row["subject"], row["visit"], row["name"], row["number"]) for row in sheet.values]
    assert said == [("a", "P1", "pre", "days", 365.25), ("b", "P1", "pre", "days", 730.5)]
    assert [(each.row, each.reason.partition(";")[0]) for each in sheet.problems] == [
        (4, "its subject does not match subject_pattern"),
        (5, "it has no centre"),
    ]


def test_site_codes_and_stages_are_kept():
    assert column(["02", "06", "12", "CS"]) == (["02", "06", "12", "CS"], [])
    assert column(["1", "2", "3", "4a"]) == (["1", "2", "3", "4a"], [])


def test_the_centre_may_be_part_of_the_identifier_and_a_column_constant():
    content = "subject,x\nTCGA-02-0003,1\nTCGA-CS-4941,2\nTCGA-cs-4942,3\nother,4\n"
    sheet = read(content, centre={"pattern": "TCGA-(..)-"}, constants={"set": "test"})
    said = [(row["centre"], row["subject"], row["value"]) for row in sheet.values if row["name"] == "set"]
    assert said == [
        ("02", "TCGA-02-0003", "test"),
        ("CS", "TCGA-CS-4941", "test"),
        ("CS", "TCGA-cs-4942", "test"),
    ]
    assert [(each.row, each.reason) for each in sheet.problems] == [
        (5, "the pattern finds no centre; correct either")
    ]


def test_nothing_of_a_forgotten_person_or_an_undeclared_column_comes_out():
    sheet = read("subject,x,name\nP1,1,Secret\nGONE,<5,Secret\n", forgotten={person_id("oslo", "GONE")})
    assert [row["subject"] for row in sheet.values] == ["P1"]
    assert not {"GONE", "<5", "Secret"} & set(repr(sheet).split("'"))


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("subject,x\n", {}, "a header but no rows"),
        ("who,x\n1,2", {}, "name the right one in `subject`"),
        ("who,x\n1,2", {"subject": 2}, "it has 2 columns"),
        ("subject,x\n1,2", {"centre": None}, "set `centre`"),
        ("subject,x\n1,2", {"subject_pattern": "(P.)"}, "no row can be used"),
    ],
)
def test_a_sheet_that_cannot_be_placed_is_refused(content, keys, message):
    with pytest.raises(Refusal, match=message):
        read(content, **keys)


def test_the_footnotes_of_the_sarcoma_sheet_are_no_subjects(data):
    sheet = read((data / "clinical-sheets" / "INFOclinical_STS.xlsx").read_bytes(), columns="Age")
    assert [row["subject"] for row in sheet.values] == [f"STS_{number:03}" for number in range(1, 52)]


def test_the_ucsf_sheet_equals_pandas(data):
    file = data / "clinical-sheets" / "UCSF-PDGM-metadata_v2.csv"
    expected = pd.read_csv(file, index_col="ID", na_values="unknown").sort_index()
    sheet = read(file.read_bytes(), columns=list(expected.columns))
    assert sheet.problems == []
    found = pd.DataFrame(sheet.values).set_index(["name", "subject"]).sort_index()
    assert len(expected) == 501
    for name, values in expected.items():
        own = found.loc[name]["value" if values.dtype == object else "number"]
        assert own.dropna().to_dict() == values.dropna().to_dict()
