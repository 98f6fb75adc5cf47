"""A frozen lake that release 0.2.0 wrote opens whole, and moves nothing once it is migrated."""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from radlake import load_model, open_lake
from radlake.lake import migration, schemas, writer
from radlake.lake.reader import Lake
from radlake.stages import predict
from radlake.stages.pipeline import STAGES, run_stages, writing
from radlake.study.file import load_study
from tests.in_process import InProcess
from tests.lake.format_1 import cohort

FROZEN = {
    "features": "SELECT * FROM features",
    "scans": "SELECT scan_id, image_key FROM scans",
    "regions": "SELECT * FROM regions",
    "prepared": "SELECT * FROM prepared",
    "normalizations": "SELECT * FROM normalizations",
    "clinical": "SELECT * FROM clinical",
    "enrolments": "SELECT * FROM enrolments",
    "fits": "SELECT sequence, normalization, harmonization, fit_key FROM harmonization_fits",
    "drift": "SELECT centre, normalization, harmonization, n_fitted, n_later FROM drift",
    "predictions": "SELECT subject, in_training, risk, model_key FROM predictions",
    "forgotten": "SELECT * FROM forgotten",
}


@pytest.fixture
def study(tmp_path):
    with tarfile.open(Path(cohort.__file__).with_name("lake.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "study.yaml"


def answers(lake, queries):
    return {name: lake.sql(f"FROM ({query}) ORDER BY ALL") for name, query in queries.items()}


def assert_same(lake, before, queries):
    for name, rows in answers(lake, queries).items():
        pd.testing.assert_frame_equal(rows, before[name], check_exact=True, obj=name)


def stored(study, table):
    """Read a table as 0.2.0 left it, without radlake."""
    files = DeltaTable(study.parent / "lake/tables" / table).file_uris()
    return pq.read_table(files).to_pandas()


@pytest.mark.filterwarnings("error")
def test_an_unmigrated_lake_is_read_whole_and_left_alone(study):
    files = sorted(study.parent.rglob("*"))
    lake = open_lake(study)
    current = stored(study, "current_vectors").sort_values("key", ignore_index=True)
    pd.testing.assert_frame_equal(lake.sql("FROM current_vectors ORDER BY key")[list(current)], current)
    assert len(lake.sql("FROM features")) == 4 * len(current) == 4 * 43 * 2 * 3
    scores = stored(study, "evaluations").query("part == 'score'").set_index(["key", "model", "name"])
    results = lake.sql("FROM results").set_index(["result_key", "model", "metric"])
    assert len(results)
    assert results["value"].tolist() == pytest.approx(scores["value"][results.index].tolist(), nan_ok=True)
    assert len(lake.sql("FROM recommendations")) == 1
    assert lake.sql("FROM batch_effects")["n_affected_held_out"].isna().all()

    images = study.parent.with_name(study.parent.name + "-images")
    images.mkdir()
    cohort.deliver(images, "east", [40])
    patient = pd.read_csv(images / "clinical.csv").iloc[0].to_dict()
    paths = {
        "image": images / "incoming/east/S40/T1w.nii.gz",
        "mask": images / "incoming/east/S40/seg.nii.gz",
    }
    [risk] = stored(study, "predictions").query("subject == 'S40'")["risk"]
    assert load_model(study).predict(patient | paths)["risk"].tolist() == pytest.approx([risk], rel=1e-12)
    assert sorted(study.parent.rglob("*")) == files


def test_a_migration_that_is_killed_reads_the_same_and_is_finished_later(study, monkeypatch):
    queries = FROZEN | {name: f"FROM {name}" for name in ("results", "current_vectors", "out_of_fold")}
    uri = str(study.parent / "lake")
    before, steps = answers(Lake(uri), queries), []

    def dying(function):
        def step(*arguments, **options):
            steps.append(function)
            if len(steps) % 12 == 0:
                raise KeyboardInterrupt
            return function(*arguments, **options)

        return step

    monkeypatch.setattr(
        migration, "create_table_with_add_actions", dying(migration.create_table_with_add_actions)
    )
    monkeypatch.setattr(writer, "create", dying(writer.create))
    for _ in range(20):
        try:
            migration.migrate(Lake(uri))
            break
        except KeyboardInterrupt:
            assert_same(Lake(uri), before, queries)
    lake = Lake(uri)
    assert len(steps) > 24
    assert_same(lake, before, queries)
    assert set(lake.stored_tables()) <= set(schemas.tables())
    assert {lake.format_of(name) for name in lake.stored_tables()} == {schemas.FORMAT_VERSION}


@pytest.mark.parametrize("sources", ["gone", "present"])
def test_after_migration_nothing_is_extracted_again_and_nothing_frozen_moves(study, sources):
    if sources == "present":
        cohort.deliver_first(study.parent)
        cohort.deliver_later(study.parent)
    before, pins = answers(open_lake(study), FROZEN), stored(study, "frozen_fits")
    vectors, models = len(stored(study, "vectors")), json.dumps(load_model(study).bundle.origin)

    context = InProcess(load_study(study))
    run_stages(context, STAGES[:-1])
    with writing(context) as record:
        predict.run(context, record, {})
    assert_same(context.lake, before, FROZEN)
    assert context.lake.dataset("vectors").count_rows() == vectors
    assert json.dumps(load_model(study).bundle.origin) == models
    assert set(pins.query("stage != 'models'")["key"]) <= set(context.lake.sql("FROM current_fits")["key"])
    assert context.lake.sql("FROM batch_effects")["n_affected_held_out"].notna().all()
