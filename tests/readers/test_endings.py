from contextlib import suppress

import pytest

from radlake.errors import Refusal
from radlake.readers.clinical import read_sheet
from radlake.readers.subjects import Known
from radlake.readers.table_options import Sheet

HEADER = "subject,status,days\n"
ROWS = ["P1,dead,300\n", "P2,alive,45\n", "P3,dead,870\n", "P4,alive,1209\n"]


def days(before, now, **keys):
    sheet = Sheet.model_validate({"path": "c.csv", "centre": "a", "columns": "days"} | keys)
    known = Known(ending=read_sheet(before.encode(), sheet, Known()).ending)
    return read_sheet(now.encode(), sheet, known).values["number"].to_pylist()


@pytest.mark.parametrize("last_break", [True, False])
@pytest.mark.parametrize(("line_end", "padding"), [("\n", ""), ("\r\n", "\0" * 9)])
def test_no_cut_changes_a_value_or_loses_more_than_the_last_row(line_end, padding, last_break):
    whole, accepted = "".join([HEADER, *ROWS]).replace("\n", line_end), set()
    for length in range(len(whole)):
        with suppress(Refusal):
            accepted.add(tuple(days(whole if last_break else whole.rstrip(), whole[:length] + padding)))
    assert accepted == {(300, 45, 870, 1209), (300, 45, 870)}


def test_a_cut_shows_in_a_file_whose_rows_leave_out_their_empty_cells():
    whole = "subject,days,status\nP1,300\nP2,1209,alive\n"
    with pytest.raises(Refusal, match="stops within a row"):
        days(whole, whole[:-9])


def test_what_is_kept_of_an_ending_does_not_depend_on_what_cells_say():
    sheet = Sheet.model_validate({"path": "c.csv", "centre": "a", "columns": "days"})
    one, other = (
        read_sheet(f"subject,days,name\n1,2,{name}".encode(), sheet, Known()) for name in ("Ann", "Bob")
    )
    assert one.ending == other.ending


def test_a_new_row_may_be_cut_if_the_file_used_to_end_with_a_line_break():
    before = "".join([HEADER, *ROWS])
    with pytest.raises(Refusal, match="end its last row with a line break"):
        days(before, before + "P5,dead,12")


def test_a_longer_version_that_stops_before_the_old_end_is_cut():
    longer = "".join([HEADER, ROWS[0], "Q1,dead,1\nQ2,dead,2\nQ3,dead,3\n", ROWS[1]])
    with pytest.raises(Refusal, match="stops within a row"):
        days("".join([HEADER, *ROWS]).rstrip(), longer[:-2])


@pytest.mark.parametrize("last_break", ["\n", ""])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([*ROWS, "P5,dead,7"], [300, 45, 870, 1209, 7]),
        ([*ROWS[:3], "P4,dead,950"], [300, 45, 870, 950]),
        ([*ROWS[:3], "P04,alive,1209"], [300, 45, 870, 1209]),
        ([ROWS[0], ROWS[3]], [300, 1209]),
        (ROWS[::-1], [1209, 870, 45, 300]),
        (["Q1,dead,1\n", "Q2,dead,2"], [1, 2]),
    ],
    ids=["added", "corrected", "renamed", "removed", "sorted", "replaced"],
)
def test_an_edit_is_no_cut(rows, expected, last_break):
    before, now = ("".join([HEADER, *each]).rstrip() + last_break for each in (ROWS, rows))
    assert days(before, now) == expected


def test_the_last_subjects_can_be_removed_on_purpose():
    before, now = "".join([HEADER, *ROWS]), "".join([HEADER, *ROWS[:2]])
    with pytest.raises(Refusal, match="set `may_shrink: true`"):
        days(before, now)
    assert days(before, now, may_shrink=True) == [300, 45]
