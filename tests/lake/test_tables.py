import csv
import io
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable

from radlake.errors import DamageError, RadlakeError, Refusal, StudyError
from radlake.imaging.volume import Volume
from radlake.lake import datafiles, schemas, upkeep, writer
from radlake.lake.export import export_features
from radlake.lake.partitions import partition_labels
from radlake.lake.tasks import Block
from radlake.report.spreadsheets import write_csv
from radlake.stages.context import Context
from radlake.study.file import study_from
from tests.lake.current import make_current


@pytest.fixture
def context(tmp_path):
    return Context(study_from({"name": "s", "lake": "it's a laké #1 {50%} *?", "sources": []}, tmp_path))


@dataclass
class Numbered:
    number: int


@dataclass
class Named:
    name: str


def numbers(*bounds):
    return pa.table({"number": range(*bounds)})


def refusal(item):
    return {"centre": "a", "item": item, "status": "refused", "reason": "why"}


def test_every_view_answers_on_an_empty_lake(context):
    for name in schemas.views():
        assert context.lake.sql(f"SELECT * FROM {name}").empty


def test_publishing_touches_one_stage_and_only_when_rows_differ(context):
    context.account("one", [refusal("x"), refusal("y")])
    context.account("two", [refusal("z")])
    versions = context.lake.versions(["deliveries"])
    context.account("one", [refusal("y"), refusal("x")])
    assert context.lake.versions(["deliveries"]) == versions
    assert [row["item"] for row in context.newly_refused] == ["x", "y", "z"]
    context.account("one", [])
    assert context.lake.rows("SELECT item, stage FROM deliveries") == [{"item": "z", "stage": "two"}]


def test_a_table_that_was_created_with_other_comments_is_still_written(context):
    table = schemas.tables()["deliveries"]
    earlier = pa.schema([field.with_metadata({"comment": "Earlier words."}) for field in table.schema])
    DeltaTable.create(
        context.lake.location("deliveries"),
        earlier,
        configuration=table.properties,
        raise_if_key_not_exists=False,
    )
    context.account("one", [refusal("x")])
    context.append("deliveries", [refusal("y")])
    context.publish("deliveries", [refusal("z"), *context.lake.rows("FROM deliveries")])
    assert list(context.lake.sql("FROM deliveries ORDER BY item")["item"]) == ["x", "y", "z"]
    assert context.lake.delta("deliveries").schema().fields[0].metadata == {"comment": "Earlier words."}


def test_values_stay_out_of_the_delta_log(context):
    context.account("one", [refusal("DISTINCTIVE")])
    logs = [file.read_text() for file in Path(context.lake.uri).rglob("_delta_log/*.json")]
    assert logs
    assert not any("DISTINCTIVE" in log for log in logs)


def test_a_newer_format_is_refused(context):
    newer = {schemas.FORMAT_PROPERTY: str(schemas.FORMAT_VERSION + 1)}
    schema = schemas.tables()["scans"].schema
    DeltaTable.create(
        context.lake.location("scans"), schema, configuration=newer, raise_if_key_not_exists=False
    )
    with pytest.raises(RadlakeError, match="upgrade radlake"):
        context.lake.sql("SELECT * FROM scans")


def test_a_misspelt_view_gets_a_suggestion(context):
    with pytest.raises(StudyError, match="no view 'featurs'; did you mean 'features'"):
        context.lake.sql("SELECT * FROM featurs")


def test_text_cannot_become_a_formula():
    table = pa.table({"=name": ["=1+1", "@x", " +cmd", "-1.5e3", "007", None], "value": [-1.0] * 6})
    sink = io.BytesIO()
    write_csv(table.schema, table.to_batches(), sink)
    columns = list(zip(*csv.reader(io.StringIO(sink.getvalue().decode())), strict=True))
    assert columns == [("'=name", "'=1+1", "'@x", "' +cmd", "-1.5e3", "007", ""), ("value", *["-1"] * 6)]


def test_export_aligns_vectors_with_different_names(context, tmp_path):
    lists = {"1": ["a", "b"], "2": ["b", "c"]}
    values = {"1": [1.0, np.nan], "2": [3.0, 4.0]}
    cell = dict.fromkeys(
        ["sequence", "phase", "region", "normalization", "discretization", "harmonization"], "none"
    )
    context.append("scans", [{"scan_id": k, "centre": "c", "subject": k, "visit": "none"} for k in lists])
    for key in reversed(lists):
        context.append(
            "vectors", [{"key": key, "names_key": context.feature_names(lists[key]), "vector": values[key]}]
        )
    make_current(context, [{"scan_id": k, "key": k, **cell} for k in lists])
    assert export_features(context.lake, tmp_path / "out.parquet", only={}) == (2, 3)
    wide = pd.read_parquet(tmp_path / "out.parquet")
    np.testing.assert_array_equal(wide[["a", "b", "c"]], [[1, np.nan, np.nan], [np.nan, 3, 4]])
    with pytest.raises(StudyError, match="No features have the harmonization 'combat'"):
        export_features(context.lake, tmp_path / "out.csv", only={"harmonization": ["combat"]})
    with pytest.raises(StudyError, match="keeps none of these scans"):
        export_features(context.lake, tmp_path / "out.csv", only={}, variables=pd.DataFrame(index=["other"]))


def test_only_a_finished_batch_is_committed_and_vacuum_removes_the_rest(context):
    def work(task):
        if task.number == 11:
            raise Refusal("stop")
        yield Block("vectors", [{"key": str(task.number), "vector": np.array([task.number, np.nan])}])

    context.map(numbers(3), Numbered, work, into=["vectors"], label="")
    with pytest.raises(RadlakeError, match="stop"):
        context.map(numbers(3, 12), Numbered, work, into=["vectors"], label="")
    table = Path(context.lake.location("vectors"))
    assert len(list(table.glob("*.parquet"))) > 3
    upkeep.vacuum(context.lake, "vectors", keep_hours=0)
    assert len(list(table.glob("*.parquet"))) == 3
    expected = [{"key": str(number), "vector": [number, None]} for number in range(3)]
    assert context.lake.rows("SELECT key, vector FROM vectors ORDER BY key") == expected
    in_spark = context.spark.read.format("delta").load(f"file:{table}").select("key", "vector")
    assert [row.asDict() for row in in_spark.sort("key").collect()] == expected


def test_a_worker_that_cannot_reach_the_lake_says_so(tmp_path):
    with pytest.raises(RadlakeError, match="every worker can read and write the lake"):
        datafiles.write(
            str(tmp_path / "absent"), "fits", [writer.arrow_of("fits", [{"key": "k"}])], most_bytes=0
        )


def test_a_query_leaves_nothing_behind(context):
    for _ in range(2):
        assert context.lake.rows("CREATE TABLE mine AS SELECT 1 AS n; FROM mine") == [{"n": 1}]


def test_spark_stores_voxels_and_aggregates_groups(context):
    def voxels(seed):
        return np.random.default_rng(seed).normal(size=(20, 50, 50)).astype(np.float32)

    def store(task):
        data = Volume(voxels(task.number), (1, 2, 3)).encode()
        yield Block("volumes", [{"key": f"k{task.number}", "data": data}])
        yield Block("vectors", [{"key": f"k{task.number}", "reason": str(task.number)}])

    def join(task, rows):
        yield Block("fits", [{"key": task.name, "estimates": ",".join(rows["reason"])}])

    def refuse(_):
        raise Refusal('P1: "this" is wrong')

    context.map(numbers(30), Numbered, store, into=["volumes", "vectors"], label="")
    for key, address in context.lake.locate(["k3", "k17", "k29"]).items():
        volume = address.load()
        np.testing.assert_array_equal(volume.array, voxels(int(key[1:])))
        assert volume.spacing_mm == (1, 2, 3)
    groups = pa.table({"name": list("abc"), "vector_keys": [["k2", "k1"], [], ["k2"]]})
    joined = context.map(groups, Named, join, into=[], label="")["fits"].sort_by("key")
    assert joined["estimates"].to_pylist() == ["1,2", "", "2"]
    assert context.map(groups.slice(1, 1), Named, join, into=[], label="")["fits"]["key"].to_pylist() == ["b"]
    with pytest.raises(RadlakeError, match=r'^P1: "this" is wrong$'):
        context.map(numbers(1), Numbered, refuse, into=[], label="")


def test_local_workers_take_the_drivers_pyspark_and_not_a_zipped_copy(context):
    def work(_):
        yield Block("fits", [{"key": sys.modules["pyspark"].__file__}])

    found = context.map(numbers(1), Numbered, work, into=[], label="")["fits"]["key"]
    assert found.to_pylist() == [sys.modules["pyspark"].__file__]


def test_a_task_that_kills_its_worker_is_isolated(context):
    def work(task):
        if task.number == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        yield Block("fits", [{"key": str(task.number)}])

    def crashed(task, reason):
        yield Block("fits", [{"key": str(task.number), "reason": reason}])

    context.map(numbers(4), Numbered, work, into=["fits"], label="", crashed=crashed)
    rows = context.lake.rows("SELECT key, reason LIKE '%lack of memory%' AS lost FROM fits ORDER BY key")
    assert [tuple(row.values()) for row in rows] == [("0", None), ("1", None), ("2", True), ("3", None)]


def test_publishing_rewrites_only_the_files_that_change(context):
    def rows(*people, reason="why"):
        return [refusal(person) | {"person_id": person, "reason": reason} for person in people]

    context.publish("deliveries", rows("a", "b", "b"), "one")
    first = context.lake.files("deliveries").keys()
    context.publish("deliveries", rows("a", "b", "b", "c"), "one")
    assert first < context.lake.files("deliveries").keys()
    context.publish("deliveries", rows("c", reason="other"), "one", people=["c"])
    assert first < context.lake.files("deliveries").keys()
    context.publish("deliveries", rows("b"), "one", people=["b"])
    found = context.lake.rows("SELECT item, reason FROM deliveries ORDER BY ALL")
    assert [tuple(row.values()) for row in found] == [("a", "why"), ("b", "why"), ("c", "other")]


def test_spark_gives_each_partition_one_share(context):
    labels = partition_labels(np.arange(8), 8).tolist()
    rows = context.spark.createDataFrame(pa.table({"label": pa.array(labels, pa.int32())}))
    placed = rows.repartition(8, "label").selectExpr("label", "spark_partition_id()").collect()
    assert dict(placed) == dict(zip(labels, range(8), strict=True))


def test_spark_names_a_file_of_vectors_that_has_changed(context):
    context.append("vectors", [{"key": "k", "vector": np.random.default_rng(0).normal(size=2000)}])
    (file,) = Path(context.lake.location("vectors")).glob("*.parquet")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    with pytest.raises(DamageError, match=file.name):
        context.map(
            pa.table({"name": ["a"], "vector_keys": [["k"]]}), Named, lambda *_: [], into=[], label=""
        )
