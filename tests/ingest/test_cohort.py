import json

import pyarrow as pa
import pytest

from radlake.errors import StudyError
from radlake.ingest.sheets.clinical import VALUES
from radlake.keys import person_id
from radlake.stages import sheets
from radlake.stages.cohort import cohort_table
from radlake.stages.context import Context
from radlake.study.cohort import build_cohort
from radlake.study.file import study_from


def scan(subject, centre="oslo", visit="none", attributes=None, **columns):
    identity = {"centre": centre, "subject": subject, "visit": visit, "person_id": person_id(centre, subject)}
    about = {
        "scan_id": f"{centre}/{subject}/{visit}",
        "image_key": "k",
        "attributes": json.dumps(attributes or {}),
    }
    return identity | about | columns


@pytest.fixture
def ingest(tmp_path):
    """Run the stage beside these scans; return the cohort and the reasons in `deliveries`, by item."""

    def run(scans, files=None, **keys):
        for name, content in (files or {}).items():
            (tmp_path / name).write_text(content, "utf-8")
        sources = {"manifest": "scans.csv"}
        context = Context(study_from({"name": "t", "lake": "lake", "sources": sources} | keys, tmp_path))
        context.publish("scans", scans, "images")
        sheets.run(context)
        said = context.lake.rows("SELECT item, status || ': ' || reason AS reason FROM deliveries")
        return cohort_table(context.study, context.lake), {row["item"]: row["reason"] for row in said}

    return run


def values(column):
    return list(column.astype(object).where(column.notna(), None))


def test_spellings_merge_through_a_visible_map_and_settings_through_groups(ingest):
    makers = ["GE MEDICAL SYSTEMS", "ge healthcare", "Siemens", "Varian", None]
    scans = [scan(str(n), manufacturer=maker, slice_thickness_mm=n + 1.0) for n, maker in enumerate(makers)]
    variables = {
        "vendor": {"from": "manufacturer", "map": {"*": None, "GE*": "GE", "SIEMENS*": "Siemens"}},
        "slices": {"from": "slice_thickness_mm", "groups": {"thin": [None, 2], "thick": [2, 5]}},
    }
    table, said = ingest(scans, variables=variables)
    assert values(table.vendor) == ["GE", "GE", "Siemens", None, None]
    assert values(table.slices) == ["thin", "thick", "thick", "thick", None]
    assert "ge healthcare → GE (1)" in said["variable vendor"]
    assert said["variable slices"].endswith("thick (3), missing (1), thin (1)")


def test_categories_that_differ_in_case_merge_unless_kept(ingest):
    scans = [
        scan("1", attributes={"sex": "f", "gene": "Aa"}),
        scan("2", attributes={"sex": "F", "gene": "AA"}),
    ]
    table, said = ingest(scans, variables={"gene": {"keep_case": True}})
    assert (values(table.sex), values(table.gene)) == (["F", "F"], ["Aa", "AA"])
    assert "f → F (1)" in said["variable sex"]


def test_a_manifest_value_that_is_not_a_number_like_the_others_is_reported(ingest):
    scans = [scan(str(n), attributes={"grade": grade}) for n, grade in enumerate(["1", "2", "<3", "NA"])]
    table, said = ingest(scans)
    assert values(table.grade) == [1, 2, None, None]
    assert list(said) == ["2"]
    assert "its grade, '<3', is missing for now" in said["2"]
    table, said = ingest(scans, variables={"grade": {"type": "categorical"}})
    assert (values(table.grade), said) == (["1", "2", "<3", None], {})


def test_sheets_join_by_centre_and_visit_without_multiplying_rows(ingest):
    scans = [
        scan("1", visit="a"),
        scan("1", visit="b", attributes={"kvp": "1,5"}),
        scan("1", "rome", scanner="R"),
    ]
    files = {
        "people.csv": "centre,subject,age,grade,scanner\noslo,1,61,4,O\nrome,1,48,3,\n",
        "visits.csv": "subject,when,age\n1,b,63\n",
    }
    clinical = [
        {"path": "people.csv", "columns": ["age", "grade", "scanner"]},
        {"path": "visits.csv", "centre": "oslo", "visit": {"column": "when"}, "columns": "age"},
    ]
    table, _ = ingest(scans, files, clinical=clinical, variables={"grade": {"type": "categorical"}})
    assert (values(table.age), values(table.grade)) == ([61, 63, 48], ["4", "4", "3"])
    assert (values(table.scanner), values(table.kvp)) == (["O", "O", "R"], [None, 1.5, None])
    assert table.age.dtype == table.kvp.dtype == float


def test_unmatched_rows_and_scans_are_listed_and_near_matches_not_joined(ingest):
    clinical = {"path": "c.csv", "centre": "oslo", "columns": "age"}
    scans = [scan("007"), scan("008"), scan("009"), scan("1", "rome")]
    table, said = ingest(scans, {"c.csv": "subject,age\n7,61\n008,48\nX,50\n"}, clinical=clinical)
    assert values(table.age) == [None, 48, None, None]
    assert "differs only in case, punctuation or leading zeros" in said["c.csv: 7"]
    assert "differs only in case, punctuation or leading zeros" in said["c.csv: 007"]
    assert (said["c.csv: X"], said["c.csv: 009"]) == (
        "waiting: a row without a scan",
        "waiting: a scan without a row",
    )
    assert said["c.csv: unmatched"] == "waiting: rows without scans: 2; scans without rows: 2"
    assert said["clinical data"].startswith("waiting: no sheet covers this centre; subjects: 1. Add")


@pytest.mark.parametrize("absent", [False, True])
def test_a_sheet_without_a_centre_is_not_held_once_there_are_two(ingest, tmp_path, absent):
    clinical = {"path": "c.csv", "columns": "age"}
    ingest([scan("1")], {"c.csv": "subject,age\n1,61\n"}, clinical=clinical)
    if absent:
        (tmp_path / "c.csv").unlink()
    assert values(ingest([scan("1")], clinical=clinical)[0].age) == [61]
    both = [scan("1"), scan("1", "rome")]
    table, said = ingest(both, clinical=clinical)
    assert values(table.age) == [None, None]
    assert said == ingest(both, clinical=clinical, lake="fresh")[1]


def test_a_sheet_that_loses_its_centre_column_is_held(ingest):
    clinical, both = {"path": "c.csv", "columns": "age"}, [scan("1"), scan("1", "rome")]
    ingest(both, {"c.csv": "centre,subject,age\noslo,1,61\n"}, clinical=clinical)
    table, said = ingest(both, {"c.csv": "site,subject,age\noslo,1,61\n"}, clinical=clinical)
    assert values(table.age) == [61, None]
    assert said["c.csv"].endswith("stays in use")


def test_a_sheet_for_any_centre_needs_identifiers_that_no_two_centres_share(ingest):
    clinical, files = (
        {"path": "c.csv", "centre": "any", "columns": "age"},
        {"c.csv": "ID,age\n1,61\n2,48\n3,5\n"},
    )
    assert "subjects: 0" in ingest([], files, clinical=clinical)[1]["c.csv"]
    table, said = ingest([scan("1"), scan("2", "rome")], clinical=clinical)
    assert values(table.age) == [61, 48]
    assert said["c.csv"].endswith("rows that wait for a scan to show their centre: 1")
    table, said = ingest([scan("1"), scan("1", "rome"), scan("2", "rome")], clinical=clinical)
    assert values(table.age) == [None] * 3
    assert said["c.csv"].startswith("refused: it says `centre: any`, but oslo and rome use the same")


def test_a_sheet_for_any_centre_that_matches_no_scan_is_pointed_out(ingest):
    clinical = {"path": "c.csv", "centre": "any", "columns": "age"}
    _, said = ingest([scan("P1"), scan("P2")], {"c.csv": "ID,age\nP-1,61\nP-2,48\n"}, clinical=clinical)
    assert "subjects: 2. Add their rows, or check that the sheet spells" in said["clinical data"]


def test_a_sheet_joins_scans_whose_centre_has_another_case_or_unicode_form(ingest):
    scans = [scan("1", "north"), scan("2", "north"), scan("1", "Zu\u0308rich")]
    files = {"c.csv": "centre,subject,age\nNorth,1,61\nNORTH,2,50\nZ\xfcrich,1,48\n"}
    keys = {"clinical": {"path": "c.csv", "columns": "age"}, "cohort": {"exclude": "North/2"}}
    table, _ = ingest(scans, files, **keys)
    assert table[["centre", "age"]].to_numpy().tolist() == [["Zu\u0308rich", 48], ["north", 61]]


def test_two_spellings_that_a_lake_holds_already_are_pointed_out(ingest):
    table, said = ingest([scan("1", "north"), scan("2", "North")])
    assert list(table.person_id) == [person_id("North", "2"), person_id("north", "1")]
    assert said["centre"].startswith("refused: the lake holds 'North' and 'north' as separate centres")


def test_a_sheet_cut_short_is_held_until_it_is_whole(ingest):
    whole, scans = "subject,days\n1,300\n2,1209\n", [scan("1"), scan("2")]
    clinical = {"path": "c.csv", "columns": "days"}
    ingest(scans, {"c.csv": whole}, clinical=clinical)
    for _ in range(2):
        table, said = ingest(scans, {"c.csv": whole[:-3]}, clinical=clinical)
        assert values(table.days) == [300, 1209]
        assert said["c.csv"].startswith("refused: it seems to have been cut short")
    assert values(ingest(scans, {"c.csv": whole[:-3] + "\n"}, clinical=clinical)[0].days) == [300, 12]


def test_values_that_change_places_are_corrected(ingest):
    clinical, scans = {"path": "c.csv", "columns": ["a", "b"]}, [scan("1")]
    ingest(scans, {"c.csv": "subject,a,b\n1,2,3\n"}, clinical=clinical)
    table, _ = ingest(scans, {"c.csv": "subject,a,b\n1,3,2\n"}, clinical=clinical)
    assert (values(table.a), values(table.b)) == ([3], [2])


def test_a_frozen_level_keeps_its_spelling(tmp_path):
    study = study_from({"name": "t", "lake": "lake", "sources": {"manifest": "scans.csv"}}, tmp_path)
    scans = [scan(str(n), attributes={"site": site}) for n, site in enumerate(["02", "CS", "06"])]
    clinical = VALUES.empty_table()
    cohort = build_cohort(study, pa.Table.from_pylist(scans), clinical, {"site": ["2", "cs"]})
    assert values(cohort.table.site) == ["2", "cs", "06"]


def test_sheets_that_disagree_give_no_value(ingest):
    files = {"a.csv": "subject,age\n1,61\n2,50\n", "b.csv": "subject,age\n1,62\n2,50.0\n"}
    table, said = ingest(
        [scan("1"), scan("2")], files, clinical=[{"path": n, "columns": "age"} for n in files]
    )
    assert values(table.age) == [None, 50]
    assert said["1"].startswith("refused: a.csv and b.csv disagree about 'age'")


def test_a_negative_follow_up_is_refused_for_that_subject(ingest):
    files = {"c.csv": "subject,from,to,event\n1,43904,2020-03-01,1\n2,43904,2020-04-01,0\n"}
    experiment = {"name": "os", "kind": "survival", "time": {"start": "from", "end": "to"}, "event": "event"}
    clinical = {"path": "c.csv", "columns": ["from", "to", "event"]}
    table, said = ingest([scan("1"), scan("2")], files, clinical=clinical, experiments=experiment)
    assert values(table["from"]) == ["2020-03-14"] * 2
    assert [item for item, reason in said.items() if reason.startswith("refused")] == ["1 in experiment os"]


def test_each_centre_shows_the_order_of_its_manifests_dates(ingest):
    dates = {
        "a": ["01/02/2020", "31/01/2020"],
        "b": ["01/02/2020", "01/31/2020"],
        "c": ["01/02/2020", "2020-03-04"],
    }
    scans = [
        scan(str(n), centre, attributes={"seen": text})
        for centre, texts in dates.items()
        for n, text in enumerate(texts)
    ]
    table, said = ingest(scans, variables={"seen": {"type": "date"}})
    assert values(table.seen) == ["2020-02-01", "2020-01-31", "2020-01-02", "2020-01-31", None, "2020-03-04"]
    assert "'01/02/2020', is missing for now, since it does not show whether the day" in said["0"]


def test_cohort_rules(ingest):
    scans = [
        scan(s, c, field_strength=f)
        for s, c, f in [("1", "a", 3.0), ("1", "b", 3.0), ("2", "a", 3.0), ("3", "a", 1.5)]
    ]
    table, said = ingest(scans, cohort={"exclude": ["b/1", "2", "typo"], "where": {"field_strength": 3.0}})
    assert list(table.index) == ["a/1/none"]
    assert list(said) == ["cohort.exclude[3]"]


def test_a_variable_from_an_unknown_column_stops_with_a_suggestion(ingest):
    variables = {"vendor": {"from": "manufactuer"}}
    assert ingest([], variables=variables)[0].empty
    with pytest.raises(StudyError, match=r"variables\.vendor: .* did you mean 'manufacturer'"):
        ingest([scan("1")], variables=variables)
