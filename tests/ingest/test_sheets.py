import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from radlake.keys import person_id, scan_id
from radlake.lake import schemas
from radlake.lake.reader import Lake
from radlake.readers import subjects
from radlake.readers.outcomes import survival_outcome
from radlake.stages import sheets
from radlake.stages.cohort import cohort_table
from radlake.stages.context import Context
from radlake.stages.plans import reference_scans
from radlake.study.file import load_study, study_from

FEATURES = """subject,region,Scanner,f1,f2
P1,core,A,1,2
P1,rim,A,3,#NAME?
P2,core,B,5,6
P2,core,B,5,6
P3,core,B,7,8
P3,core,B,7,9
P4,core,B,oops,1
GONE,core,B,bad,1
"""
CLINICAL = "subject,name,days\nP1,Secret,100\nP2,Secret,200\nP4,Secret,400\nGONE,Secret,<5\n"
VALUES = "SELECT subject, region, feature, value FROM features ORDER BY ALL"
REFUSED = "SELECT item, reason FROM deliveries WHERE status = 'refused' AND person_id IS NULL"


def study_in(folder, features="features.csv"):
    source = {"features": features, "centre": "oslo", "sequence": "CT", "columns": "Scanner", "select": "f*"}
    clinical = {"path": "clinical.csv", "columns": "days"}
    return study_from({"name": "t", "lake": "lake", "sources": source, "clinical": clinical}, folder)


def previewed(study):
    lake = Lake(study.lake)
    return sheets.preview(study, lake, lake.arrow("FROM scans LIMIT 0")).deliveries.to_pylist()


@pytest.fixture(scope="module")
def first_run(tmp_path_factory, run_study):
    folder = tmp_path_factory.mktemp("sheets")
    (folder / "features.csv").write_text(FEATURES)
    (folder / "clinical.csv").write_text(CLINICAL)
    context = Context(study_in(folder))
    context.append("forgotten", [{"tombstone": person_id("oslo", "GONE")}])
    preview = previewed(context.study)
    assert list(context.lake.versions(schemas.tables())) == ["forgotten"]
    return folder, preview, run_study(context.study, "sheets").lake


@pytest.fixture
def folder(first_run, tmp_path):
    """The study after its first run, moved to another folder."""
    return shutil.copytree(first_run[0], tmp_path / "moved")


def test_a_table_becomes_scans_and_features(first_run):
    lake = first_run[2]
    assert [tuple(row.values()) for row in lake.rows(VALUES)] == [
        ("P1", "core", "f1", 1),
        ("P1", "core", "f2", 2),
        ("P1", "rim", "f1", 3),
        ("P1", "rim", "f2", None),
        ("P2", "core", "f1", 5),
        ("P2", "core", "f2", 6),
        ("P4", "core", "f1", None),
        ("P4", "core", "f2", 1),
    ]
    table = cohort_table(study_in(first_run[0]), lake).sort_values("subject")
    assert table[["Scanner", "scanner", "days"]].to_numpy().tolist() == [
        ["A", "A", 100],
        ["B", "B", 200],
        ["B", "B", 400],
    ]
    refused = lake.rows("SELECT item, reason FROM deliveries WHERE status = 'refused' ORDER BY item")
    assert [row["item"] for row in refused] == ["features.csv, row 6", "features.csv, row 8"]
    assert "are all P3 but differ in their features" in refused[0]["reason"]


def test_the_preview_is_what_the_run_records(first_run):
    _, preview, lake = first_run
    columns = ", ".join(preview[0])
    assert sorted(preview, key=str) == sorted(lake.rows(f"SELECT {columns} FROM deliveries"), key=str)


def test_forgotten_people_and_undeclared_columns_are_nowhere(first_run):
    everything = str(
        [first_run[2].rows(f"SELECT * FROM {table}") for table in schemas.tables() if table != "forgotten"]
    )
    assert "P1" in everything
    assert not [word for word in ("GONE", person_id("oslo", "GONE"), "Secret", "<5") if word in everything]


def test_unchanged_files_write_nothing_and_a_renamed_one_adds_nothing(folder, run_study):
    before = Lake(str(folder / "lake")).versions(schemas.tables())
    assert run_study(study_in(folder), "sheets").lake.versions(schemas.tables()) == before
    (folder / "features.csv").rename(folder / "final.csv")
    context = run_study(study_in(folder, "final.csv"), "sheets")
    assert context.tasks_run == 0
    assert context.lake.versions(["vectors", "scans"]).items() <= before.items()


@pytest.mark.parametrize("fault", ["missing", "renamed column"])
def test_a_faulty_delivery_holds_the_last_accepted_version(fault, first_run, folder, run_study):
    for file in (folder / "features.csv", folder / "clinical.csv"):
        file.write_text(file.read_text().replace("Scanner", "Device").replace("days", "OS"))
        if fault == "missing":
            file.unlink()
    lake = run_study(study_in(folder), "sheets").lake
    for query in (VALUES, "SELECT * FROM clinical ORDER BY ALL"):
        assert lake.rows(query) == first_run[2].rows(query)
    assert [row["reason"].endswith("stays in use") for row in lake.rows(REFUSED)] == [True, True]


def test_a_quiet_night_reads_no_rows_and_a_new_scan_parses_no_file(folder, monkeypatch):
    (folder / "clinical.csv").write_text("subject,days\nP1,100\nP2,200\nP4,400\nP9,900\n")
    context = Context(study_in(folder))
    sheets.run(context)
    monkeypatch.setattr(subjects, "parse_table", None)
    with monkeypatch.context() as quiet:
        quiet.setattr(sheets, "take_in", None)
        sheets.run(context)
    idle = "FROM deliveries WHERE reason = 'a row without a scan'"
    assert len(context.lake.rows(idle)) == 1
    scan = {"scan_id": "s", "person_id": person_id("oslo", "P9"), "centre": "oslo", "subject": "P9"}
    context.publish("scans", [scan | {"visit": "none"}], "images")
    sheets.run(context)
    assert context.lake.rows(idle) == []
    assert cohort_table(context.study, context.lake).days["s"] == 900


def test_a_corrected_outcome_changes_only_that_and_keeps_the_old_value(folder, run_study):
    before = Lake(str(folder / "lake")).versions(schemas.tables())
    (folder / "clinical.csv").write_text(CLINICAL.replace("200", "250"))
    lake = run_study(study_in(folder), "sheets").lake
    assert {table for table, _ in lake.versions(schemas.tables()).items() - before.items()} == {
        "clinical_history",
        "table_files",
    }
    as_of = (
        "SELECT number FROM clinical_history WHERE added <= $v AND coalesce(replaced > $v, true) ORDER BY 1"
    )
    version = before["clinical_history"]
    assert list(lake.sql(as_of, {"v": version}).number) == [100, 200, 400]
    assert list(lake.sql(as_of, {"v": version + 1}).number) == [100, 250, 400]


def test_a_corrected_row_adds_one_vector(first_run, folder, run_study):
    (folder / "features.csv").write_text(FEATURES.replace("oops", "0.5"))
    lake, count = run_study(study_in(folder), "sheets").lake, "SELECT count(*) AS n FROM vectors"
    assert lake.rows(count)[0]["n"] == first_run[2].rows(count)[0]["n"] + 1
    assert lake.rows(VALUES)[-2] == {"subject": "P4", "region": "core", "feature": "f1", "value": 0.5}


def test_tables_share_a_centre_in_any_case_and_state_constant_columns(tmp_path, run_study):
    (tmp_path / "a.csv").write_text("centre,subject,stat_mean\nnorth,1,1\nNorth,2,2\n")
    (tmp_path / "b.csv").write_text("centre,subject,stat_mean\nNORTH,3,3\n")
    sources = [{"features": f"{name}.csv", "constants": {"scanner": name}} for name in "ab"]
    study = study_from({"name": "t", "lake": "lake", "sources": sources}, tmp_path)
    table = cohort_table(study, run_study(study, "sheets").lake).sort_values("subject")
    assert list(table.person_id) == [person_id("North", subject) for subject in "123"]
    assert (set(table.centre), list(table.scanner)) == ({"North"}, list("aab"))


def test_the_reference_set_may_spell_a_centre_in_another_case(tmp_path, run_study):
    (tmp_path / "a.csv").write_text("centre,subject,stat_mean\nnorth,1,1\nsouth,2,2\n")
    keys = {"name": "t", "lake": "lake", "sources": {"features": "a.csv"}, "reference": {"centres": "North"}}
    chosen = reference_scans(run_study(study_from(keys, tmp_path), "sheets"))
    assert chosen["scan_id"].to_pylist() == [scan_id("north", "1", "none", "none", "none")]


def test_a_table_keeps_its_stored_spelling_beside_images_with_another(tmp_path, run_study):
    (tmp_path / "a.csv").write_text("centre,subject,stat_mean\nnorth,1,1\n")
    study = study_from({"name": "t", "lake": "lake", "sources": {"features": "a.csv"}}, tmp_path)
    image = {"scan_id": "s", "person_id": "p", "centre": "North", "subject": "2", "visit": "none"}
    run_study(study, "sheets").publish("scans", [image], "images")
    (tmp_path / "a.csv").write_text("centre,subject,stat_mean\nnorth,1,2\n")
    assert set(cohort_table(study, run_study(study, "sheets").lake).person_id) == {
        "p",
        person_id("north", "1"),
    }


def test_a_scans_rows_may_complete_but_not_contradict_each_other(tmp_path, run_study):
    (tmp_path / "a.csv").write_text(
        "subject,region,kvp,Model,stat_mean\n1,a,80,,1\n1,b,,X,2\n2,a,80,,3\n2,b,90,,4\n"
    )
    source = {"features": "a.csv", "columns": ["kvp", "Model"]}
    study = study_from({"name": "t", "lake": "lake", "sources": source}, tmp_path)
    context = run_study(study, "sheets")
    assert cohort_table(study, context.lake)[["subject", "kvp", "model"]].to_numpy().tolist() == [
        ["1", 80, "X"]
    ]
    (refused,) = context.lake.rows("SELECT reason FROM deliveries WHERE status = 'refused'")
    assert refused["reason"].startswith("a.csv, row 4; a.csv, row 5 are all 2 but differ in 'kvp', so none")


def test_vectors_keep_the_keys_that_format_1_gave_them(tmp_path, run_study):
    (tmp_path / "a.csv").write_text("subject,original_glcm_Id,original_glcm_Idm\nZoë,0.5,\n", "utf-8")
    source = {"features": "a.csv", "centre": "Zürich", "sequence": "CT"}
    lake = run_study(study_from({"name": "t", "lake": "lake", "sources": source}, tmp_path), "sheets").lake
    assert lake.rows("SELECT key, scan_id FROM current_vectors") == [
        {"key": "2babf219bb8b5bcf69d5b4653763c81e", "scan_id": "3ab635441d55b0eaa78bc7c24b3886e4"}
    ]


def test_tables_whose_features_differ_are_flagged(tmp_path):
    (tmp_path / "a.csv").write_text("subject,f1,f2\n1,1,2\n")
    (tmp_path / "b.csv").write_text("subject,f1,F2\n1,1,2\n")
    sources = [{"features": f"{centre}.csv", "centre": centre, "select": "f*"} for centre in "ab"]
    study = study_from({"name": "t", "lake": "lake", "sources": sources}, tmp_path)
    assert previewed(study)[1]["reason"].endswith("this table and a.csv: F2, f2")


def test_the_radiogenomics_study_gives_191_patients_by_102_features(data, run_study, tmp_path):
    context = run_study(data.parent / "studies" / "radiogenomics.yaml", "sheets", lake=tmp_path)
    table = cohort_table(context.study, context.lake).dropna(subset=list(context.study.harmonization.batch))
    found = context.lake.sql("SELECT * FROM features").pivot(
        index="subject", columns="feature", values="value"
    )
    found = found.loc[table.subject]
    file = data / "opnested-radiogenomics" / "Sandy-Captk.csv"
    expected = pd.read_csv(file, index_col=0, na_values="#NAME?", float_precision="round_trip")
    assert found.shape == (191, 102)
    np.testing.assert_array_equal(found, expected.loc[found.index, found.columns])
    assert table.vendor.value_counts().to_dict() == {"GE": 139, "Siemens": 52}
    assert context.newly_refused == []


def test_upenn_gives_four_sequences_and_25_censored_times(data, run_study, tmp_path):
    study = load_study(Path(__file__).parents[1] / "studies" / "upenn-sources.yaml", lake=tmp_path)
    context = run_study(study, "sheets")
    counts = "SELECT count(DISTINCT subject), count(DISTINCT sequence), count(DISTINCT feature), count(value)"
    assert context.lake.sql(f"{counts} FROM features").iloc[0].tolist() == [604, 4, 144, 604 * 4 * 144]
    table, survival = cohort_table(study, context.lake).query("sequence == 'T1w'"), study.experiments[0]
    outcome = survival_outcome(table, time=survival.time, event=survival.event)
    assert (len(outcome), (~outcome.event).sum()) == (604, 25)
    assert context.newly_refused == []


def test_a_sheet_can_be_previewed_before_a_manifest_has_shown_its_centre(tmp_path):
    (tmp_path / "clinical.csv").write_text("subject,days\nP1,100\n")
    keys = {"sources": {"manifest": "scans.csv"}, "clinical": {"path": "clinical.csv", "columns": "days"}}
    study = study_from({"name": "t", "lake": "lake"} | keys, tmp_path)
    assert [row["status"] for row in previewed(study)] == ["accepted"]
