import io
import json
import math

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from radlake import extract_features, open_lake, register_catalogue
from radlake.lake import schemas
from tests.end_to_end.small import PARAMS, copy_of, edit, radlake


def first_subject(study):
    return min((study.parent / "incoming").glob("*/*"))


def test_the_view_holds_what_the_engine_gives_on_the_file(small):
    folder = first_subject(small)
    image = sitk.ReadImage(folder / "T1wce.nii.gz", sitk.sitkFloat64)
    expected = extract_features(
        image, folder / "seg.nii.gz", PARAMS | {"setting": PARAMS["setting"] | {"binCount": 32}}
    )
    query = """
        SELECT feature, value FROM features
        WHERE subject = ? AND normalization = 'none' AND harmonization = 'none'
    """
    stored = dict(open_lake(small).sql(query, [folder.name]).to_numpy())
    assert len(stored) == 14 + 2 * 93
    assert stored == pytest.approx(expected, rel=1e-9)


def test_a_second_run_computes_and_writes_nothing(small):
    def files():
        found = (file for file in (small.parent / "lake").rglob("*") if file.is_file())
        return {
            file: file.stat().st_mtime_ns for file in found if file.name not in ("study.json", "writer.lock")
        }

    before = files()
    assert "nothing to compute" in radlake("run", small).out
    assert files() == before


def test_sql_prints_each_format(small):
    query = "SELECT centre, count(*) AS n, 'nan'::DOUBLE AS x FROM scans GROUP BY centre ORDER BY centre"
    rows = json.loads(radlake("sql", small, query, "--format", "json").out)
    assert [(row["n"], row["x"]) for row in rows] == [(14, None), (14, None)]
    table = pd.read_csv(io.StringIO(radlake("sql", small, query, "--format", "csv").out))
    assert table["centre"].tolist() == [row["centre"] for row in rows]
    assert rows[0]["centre"] in radlake("sql", small, query).out
    assert "features" in radlake("sql", small, "SHOW TABLES").out
    assert "centr" in radlake("sql", small, "SELECT centr FROM scans", expect=2).err


@pytest.mark.parametrize(("name", "read"), [("wide.csv", pd.read_csv), ("wide.parquet", pd.read_parquet)])
def test_export_is_the_unharmonized_view_made_wide(small, tmp_path, name, read):
    radlake("export", small, "--out", tmp_path / name, "--cohort")
    wide = read(tmp_path / name).set_index(["scan_id", "normalization"]).sort_index()
    long = open_lake(small).sql("SELECT * FROM features WHERE harmonization = 'none'")
    expected = long.pivot(index=["scan_id", "normalization"], columns="feature", values="value")
    np.testing.assert_allclose(wide[expected.columns], expected, rtol=1e-12)
    assert wide["age"].notna().all()


def test_export_never_replaces_an_input(small, tmp_path):
    study = copy_of(small, tmp_path / "study")
    sheet = study.with_name("clinical.csv")
    before = sheet.read_bytes()
    assert "the study reads this file" in radlake("export", study, "--out", sheet, expect=2).err
    assert sheet.read_bytes() == before


def test_export_writes_normalized_images(small, tmp_path):
    radlake("export", small, "--images", tmp_path, "--normalization", "zscore")
    folder = first_subject(small)
    [written] = (tmp_path / folder.parent.name / folder.name).rglob("zscore.nii.gz")
    brain = sitk.GetArrayFromImage(sitk.ReadImage(folder / "brain.nii.gz")) > 0
    voxels = sitk.GetArrayFromImage(sitk.ReadImage(written))[brain]
    assert (voxels.mean(), voxels.std()) == pytest.approx((0, 1), abs=1e-4)


def test_exported_images_leave_out_whom_the_cohort_does(small, tmp_path):
    study = copy_of(small, tmp_path / "study")
    edit(study, cohort={"where": {"subject": ["N002"]}})
    radlake("export", study, "--images", tmp_path / "out", "--normalization", "none", "--cohort")
    assert [folder.name for folder in (tmp_path / "out").glob("*/*")] == ["N002"]


def test_status_gives_the_account_and_notices_an_edited_study(small, tmp_path):
    state = json.loads(radlake("status", small, "--json").out)
    assert [(row["scans"], row["refused"]) for row in state["centres"]] == [(14, 0), (14, 0)]
    assert (state["notice"], state["last_run"]["outcome"]) == (None, "done")
    study = copy_of(small, tmp_path)
    edit(study, normalizations=["none"])
    assert "changed since extract" in radlake("status", study).out
    assert "changed since extract" in radlake("sql", study, "SELECT 1").err
    edit(study, name="other")
    assert "holds the study 'small'" in radlake("run", study, expect=2).err


def comparable(rows):
    def plain(value):
        if isinstance(value, list):
            return [plain(item) for item in value]
        return f"{value:.9g}" if isinstance(value, float) and math.isfinite(value) else value

    return sorted(repr([plain(value) for value in row]) for row in rows)


@pytest.mark.parametrize(
    "views", [["features", "results"], pytest.param(schemas.views(), marks=pytest.mark.slow)]
)
def test_spark_and_duckdb_give_the_same_views(small, tmp_path, views):
    study = copy_of(small, tmp_path / "it's a study")
    database = f"lake_{len(views)}"
    spark, lake = register_catalogue(study, database=database), open_lake(study)
    for view in views:
        ours, theirs = lake.arrow(f"SELECT * FROM {view}"), spark.sql(f"SELECT * FROM {database}.{view}")
        assert theirs.columns == ours.column_names
        assert comparable(theirs.collect()) == comparable(row.values() for row in ours.to_pylist()), view
