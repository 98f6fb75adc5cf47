import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyspark
import pytest

from radlake import open_lake
from tests.end_to_end.small import assert_same_views, logged, radlake

COMMAND = [sys.executable, "-m", "radlake", "run"]
SUBMIT = [
    Path(pyspark.__file__).parent / "bin" / "spark-submit",
    Path(__file__).parents[2] / "jobs" / "run.py",
]


def failure_of(study, lake, command=COMMAND, **environment):
    done = subprocess.run(
        [*command, study, "--lake", lake], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "Traceback" not in done.stdout + done.stderr
    return done.stdout + done.stderr


def test_missing_java_is_explained(small, tmp_path):
    assert "needs Java 17 or 21" in failure_of(small, tmp_path, PATH=str(tmp_path), JAVA_HOME="")


@pytest.mark.parametrize("command", [COMMAND, SUBMIT], ids=["command", "spark-submit"])
def test_unreachable_jars_are_explained(small, tmp_path, command):
    jars = {"RADLAKE_JARS": str(tmp_path / "jars"), "RADLAKE_MAVEN_URL": tmp_path.as_uri()}
    said = failure_of(
        small, tmp_path, command, PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1", **jars
    )
    assert "Could not fetch io.delta" in said
    assert "radlake jars DIR" in said


def commits(lake):
    return len(list(lake.glob("tables/*/_delta_log/*.json")))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_a_killed_run_is_finished_by_the_next(small, tmp_path, seed):
    rng, lake = np.random.default_rng(seed), tmp_path / "lake"
    # One point in each tenth of a clean run's commits, and a moment after it.
    point = (seed + rng.random()) / 10 * commits(small.parent / "lake")
    with subprocess.Popen([*COMMAND, small, "--lake", lake], start_new_session=True) as run:
        while commits(lake) < point and run.poll() is None:
            time.sleep(0.02)
        time.sleep(rng.choice([0, 1]) * rng.random())
        os.killpg(run.pid, signal.SIGKILL)
    assert run.returncode == -signal.SIGKILL
    radlake("run", small, "--lake", lake)
    assert_same_views(open_lake(small, lake=lake), open_lake(small))
    assert len(logged(small, lake=lake)[2]) == 6


@pytest.mark.slow
def test_overlapping_runs_give_one_clean_run(small, tmp_path):
    runs = [
        subprocess.Popen([*COMMAND, small, "--lake", tmp_path], stderr=subprocess.PIPE, text=True)
        for _ in "ab"
    ]
    said = [run.communicate()[1] for run in runs]
    assert [run.returncode for run in runs] == [0, 0]
    assert sum("waiting for it" in text for text in said) == 1
    lake, clean = open_lake(small, lake=tmp_path), open_lake(small)
    assert_same_views(lake, clean)
    assert lake.dataset("vectors").count_rows() == clean.dataset("vectors").count_rows()


def test_ctrl_c_gets_one_line(small, tmp_path):
    command = [*COMMAND, small, "--lake", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as run:
        while not commits(tmp_path) and run.poll() is None:
            time.sleep(0.02)
        os.killpg(run.pid, signal.SIGINT)
        said = run.communicate()[1]
    assert (run.returncode, said) == (130, "Interrupted. The same command carries on from here.\n")
