"""A damaged lake says which file is at fault, and `maintain` brings it back."""

import shutil
import tarfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from radlake import open_lake
from radlake.stages import context
from tests.end_to_end.small import assert_same_views, copy_of, radlake
from tests.in_process import InProcess
from tests.lake.format_1 import cohort

VIEWS = ("scans", "regions", "features", "results", "enrolments", "frozen_fits", "forgotten", "drift")


@pytest.fixture(scope="module", autouse=True)
def without_spark():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(context.Context, "workers", property(InProcess.workers.func))
        yield


@pytest.fixture(scope="module")
def sound(tmp_path_factory, without_spark):
    """The frozen lake of release 0.2.0 beside its sources, migrated and given checksums."""
    folder = tmp_path_factory.mktemp("sound")
    with tarfile.open(Path(cohort.__file__).with_name("lake.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    cohort.deliver_first(folder)
    cohort.deliver_later(folder)
    for command in ("ingest", "extract", "harmonize", "evaluate"):
        radlake(command, folder / "study.yaml")
    radlake("maintain", folder / "study.yaml", "--keep-hours", "0")
    return folder / "study.yaml"


@pytest.fixture
def study(sound, tmp_path):
    return copy_of(sound, tmp_path)


def largest_file(study, table):
    return max((study.parent / "lake" / table).glob("*.parquet"), key=lambda file: file.stat().st_size)


def flip_a_bit(file):
    """Change one feature value."""
    content, group = bytearray(file.read_bytes()), pq.read_metadata(file).row_group(0)
    [chunk] = [
        each for each in map(group.column, range(group.num_columns)) if "vector" in each.path_in_schema
    ]
    content[chunk.data_page_offset + chunk.total_compressed_size // 2] ^= 4
    file.write_bytes(content)


def test_each_kind_of_damage_is_named_and_repaired(sound, study):
    tables = study.parent / "lake/tables"
    flip_a_bit(flipped := largest_file(study, "tables/vectors"))
    assert str(flipped) in radlake("sql", study, "FROM features", expect=1).err

    (deleted := largest_file(study, "tables/fits")).unlink()
    said = radlake("run", study, expect=1).err
    assert f"{deleted} is missing" in said
    assert "radlake maintain" in said

    (cut := largest_file(study, "tables/volumes")).write_bytes(cut.read_bytes()[:-100])
    shutil.rmtree(tables / "forgotten")
    min((tables / "result_scores/_delta_log").glob("*.json")).write_text("{")
    largest_file(study, "tables/frozen_fits").unlink()
    (study.parent / "lake/study.json").write_text("")
    said = radlake("maintain", study).err
    assert all(str(each) in said for each in (flipped, deleted, cut, tables / "forgotten"))
    # Features that release 0.2.0 computed may come back with other last digits.
    assert_same_views(open_lake(study), open_lake(sound), VIEWS, exact=False)


@pytest.mark.parametrize("table", ["frozen_fits", "forgotten", "fits"])
def test_what_cannot_be_computed_again_is_asked_for_when_both_copies_are_lost(study, table):
    for file in study.parent.glob(f"lake/**/tables/{table}/*.parquet"):
        file.unlink()
    assert "restore the lake from its backup" in radlake("maintain", study, expect=1).err
    assert "damaged" in radlake("run", study, expect=1).err


def test_a_frozen_lake_that_has_lost_both_records_asks_for_one(study):
    for file in study.parent.glob("lake/**/study.json"):
        file.write_text("")
    assert "restore either from the backup" in radlake("run", study, expect=1).err


def test_forget_removes_what_a_killed_run_left(study):
    folder = study.parent / "lake/tables/scans"
    strays = [folder / name for name in ("part-0.parquet#1", "part-1", "part-2.parquet", ".part-3.parquet")]
    for file in strays:
        shutil.copy(largest_file(study, "tables/scans"), file)
    radlake("forget", study, "S15")
    assert not any(file.exists() for file in strays)
    assert open_lake(study).rows("FROM scans WHERE subject = 'S15'") == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_gets_one_line(study):
    (study.parent / "lake/study.json.partial").symlink_to("/dev/full")
    [line] = radlake("run", study, expect=1).err.splitlines()
    assert "the disk is full" in line
