import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import SimpleITK as sitk

from radlake import open_lake
from radlake.keys import person_id
from tests.end_to_end.small import assert_same_views, copy_of, logged, radlake

VALUES = "SELECT * FROM features WHERE subject <> ? ORDER BY ALL"


def everything_in(folder):
    """Every file of a lake as text, old versions included, with Parquet decoded."""
    for file in Path(folder).rglob("*"):
        if file.suffix == ".parquet":
            table = pq.read_table(file)
            yield file, str(table.drop_columns({"data", "vector"} & set(table.column_names)).to_pydict())
        elif file.is_file():
            yield file, file.read_bytes().decode("latin-1")


def rewrite(file, change):
    image = sitk.ReadImage(file)
    sitk.WriteImage(change(image), file)


def test_bad_cases_become_rows_and_a_frozen_lake_keeps_its_values(small, tmp_path):
    study = copy_of(small, tmp_path)
    radlake("freeze", study)
    model = min((tmp_path / "incoming").glob("*/*"))
    for name in ("corrupt", "empty", "outside", "good"):
        shutil.copytree(model, model.with_name(name))
    (model.with_name("corrupt") / "T1wce.nii.gz").write_bytes(
        (model / "T1wce.nii.gz").read_bytes()[:9] + b"\0" * 500
    )
    rewrite(model.with_name("empty") / "seg.nii.gz", lambda mask: mask * 0)
    rewrite(model.with_name("outside") / "seg.nii.gz", lambda mask: mask.SetOrigin((900, 900, 900)) or mask)
    rewrite(model.with_name("good") / "T1wce.nii.gz", lambda image: image + 7)

    said = radlake("run", study, expect=3).out
    lake = open_lake(study)
    refused = lake.sql("SELECT item, reason FROM deliveries WHERE status = 'refused'")
    assert {item.split("/")[1] for item in refused["item"]} == {"corrupt", "empty", "outside"}
    assert all(reason in said for reason in refused["reason"])
    assert len(lake.sql("SELECT DISTINCT normalization FROM features WHERE subject = 'good'")) == 3
    pd.testing.assert_frame_equal(
        lake.sql(VALUES, ["good"]), open_lake(small).sql(VALUES, ["good"]), check_exact=True
    )
    radlake("run", study)


def test_maintain_keeps_the_views_and_what_results_read(small, tmp_path):
    study = copy_of(small, tmp_path / "study")
    read = open_lake(study).sql("SELECT DISTINCT unnest(vector_keys) AS key FROM result_subjects")["key"]
    rewrite(
        min((study.parent / "incoming").glob("*/*/seg.nii.gz")), lambda mask: sitk.BinaryDilate(mask, [1] * 3)
    )
    radlake("run", study)
    before, lake = open_lake(copy_of(study, tmp_path / "before")), open_lake(study)

    radlake("maintain", study, "--keep-hours", "0")
    assert_same_views(lake, before)
    assert not lake.missing("vectors", read)
    assert lake.dataset("vectors").count_rows() < before.dataset("vectors").count_rows()
    assert len(list(Path(lake.location("vectors")).glob("*.parquet"))) == 1
    keys = lake.sql("SELECT key FROM prepared")["key"]
    for key, cell in before.locate(keys[:4]).items():
        np.testing.assert_array_equal(lake.locate([key])[key].load().array, cell.load().array)
    assert "nothing to compute" in radlake("run", study).out


def test_forget_leaves_nothing_even_of_a_frozen_template(small, tmp_path):
    study = copy_of(small, tmp_path)
    radlake("freeze", study)
    lake = open_lake(study)
    [victim] = lake.rows("SELECT centre, subject, scan_id FROM scans SEMI JOIN fits USING (person_id)")
    person = person_id(victim["centre"], victim["subject"])
    assert "Check the spelling" in radlake("forget", study, "nobody", expect=2).err

    fitted = "SELECT normalization, fit_key FROM harmonization_fits WHERE harmonization = 'combat'"
    before = lake.rows(fitted)

    radlake("forget", study, victim["subject"])
    assert [row["normalization"] for row in lake.rows(fitted) if row not in before] == ["histogram-matching"]
    radlake("run", study)
    traces = [
        f"'{victim['subject']}'",
        f"/{victim['subject']}",
        f": {victim['subject']}",
        victim["scan_id"],
        person,
    ]
    found = {
        file.parent.name for file, text in everything_in(lake.uri) if any(trace in text for trace in traces)
    }
    assert found == {"forgotten"}
    assert lake.rows("SELECT DISTINCT n_subjects FROM results WHERE is_primary") == [{"n_subjects": 27}]
    assert (
        lake.sql("SELECT DISTINCT scan_id FROM features WHERE normalization = 'histogram-matching'").size
        == 27
    )
    statuses = sorted(run.data.tags["radlake.status"] for run in logged(study)[2])
    assert statuses == ["current"] * 6 + ["withdrawn"] * 6


@pytest.mark.parametrize("command", ["freeze", "maintain", "status"])
def test_a_lake_that_is_not_there_is_not_created(small, tmp_path, command):
    assert "no lake at" in radlake(command, small, "--lake", tmp_path / "none", expect=1).err
    assert not (tmp_path / "none").exists()
