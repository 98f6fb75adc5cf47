"""The small study through spark-submit, on the loopback cluster of infra/cluster.sh."""

import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pyarrow import fs

from radlake import open_lake, storage
from radlake.lake.reader import Lake
from tests.end_to_end.small import STUDY, assert_same_views, copy_of, edit, logged, radlake
from tests.lake.test_lock import check_a_second_writer_waits_until_the_first_is_killed

pytestmark = pytest.mark.cluster
ROOT = Path(__file__).parents[2]


def sign_in_by_profile(patch, file):
    """Move the driver's keys into a profile. The workers, which have started, keep theirs in variables."""
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    file.write_text("[lab]\n" + "".join(f"{name.lower()} = {os.environ[name]}\n" for name in names))
    for name in names:
        patch.delenv(name)
    patch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    patch.setenv("AWS_PROFILE", "lab")


@pytest.fixture(scope="module")
def cluster(small, tmp_path_factory):
    """Start the cluster, and give its folder with its variables set. The local run comes first."""
    folder, script = tmp_path_factory.mktemp("cluster"), ROOT / "infra" / "cluster.sh"
    subprocess.run([script, "start", folder], env=os.environ | {"PYTHON": sys.executable}, check=True)
    try:
        with pytest.MonkeyPatch.context() as patch:
            for line in (folder / "env").read_text().splitlines():
                patch.setenv(*shlex.split(line)[1].split("=", 1))
            sign_in_by_profile(patch, folder / "aws-credentials")
            yield folder
    finally:
        subprocess.run([script, "stop", folder], check=True)


@pytest.fixture(scope="module")
def submitted(small, cluster, tmp_path_factory):
    """Run the study from and to S3, killing a worker while it extracts; give the study file and the log."""
    study = copy_of(small, tmp_path_factory.mktemp("sources"))
    system, _ = storage.filesystem("s3://radlake")
    for file in [study.with_name("clinical.csv"), *study.with_name("incoming").rglob("*.nii.gz")]:
        storage.write_bytes(f"s3://radlake/{file.relative_to(study.parent)}", file.read_bytes())
    edit(
        study,
        lake="s3://radlake/lake",
        sources=STUDY["sources"] | {"path": "s3://radlake/incoming"},
        clinical=STUDY["clinical"] | {"path": "s3://radlake/clinical.csv"},
    )
    submit = [
        Path(os.environ["SPARK_HOME"], "bin", "spark-submit"),
        "--master",
        os.environ["SPARK_MASTER_URL"],
    ]
    log = cluster / "driver.log"
    with (
        log.open("w") as out,
        subprocess.Popen(
            [*submit, ROOT / "jobs" / "run.py", study, "--verbose"], stdout=out, stderr=out
        ) as job,
    ):
        # The vectors table is created when extraction starts, and its first data file marks it under way.
        files = fs.FileSelector("radlake/lake/tables/vectors", allow_not_found=True)
        while job.poll() is None and not any(f.extension == "parquet" for f in system.get_file_info(files)):
            time.sleep(0.1)
        os.killpg(int((cluster / "worker2" / "pid").read_text()), signal.SIGKILL)
    assert job.returncode == 0, log.read_text()[-5000:]
    return study, log.read_text()


def test_results_equal_local_mode_although_a_worker_was_killed(small, submitted):
    study, log = submitted
    assert "Lost executor" in log
    assert_same_views(open_lake(study), Lake(str(small.with_name("lake"))))
    assert len(logged(study)[2]) == 6
    assert "nothing to compute" in radlake("run", study).out


def test_credentials_reach_no_log_table_or_run(cluster, submitted):
    system, _ = storage.filesystem("s3://radlake")
    stored = [f for f in system.get_file_info(fs.FileSelector("radlake/lake", recursive=True)) if f.is_file]
    local = [
        *cluster.glob("*.log"),
        *cluster.glob("*/log"),
        *cluster.rglob("std*"),
        *cluster.glob("mlflow/**/*"),
    ]
    texts = [storage.read_bytes(f"s3://{file.path}") for file in stored]
    texts += [file.read_bytes() for file in local if file.is_file()]
    assert len(stored) > 50
    secret = (cluster / "aws-credentials").read_bytes().split()[-1]
    assert not any(secret in text for text in texts)


def test_the_lock_holds_on_the_object_store(cluster):
    check_a_second_writer_waits_until_the_first_is_killed("s3://radlake/locked")
