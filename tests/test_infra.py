import os
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "infra" / "cluster.sh"


def test_a_second_start_keeps_the_running_clusters_credentials(tmp_path):
    (tmp_path / "s3").mkdir()
    (tmp_path / "s3" / "pid").touch()
    (tmp_path / "env").write_text("first")
    no_python = os.environ | {"PYTHON": "true"}  # Without the guard, still nothing could start.
    done = subprocess.run([SCRIPT, "start", tmp_path], env=no_python, capture_output=True, text=True)
    assert (done.returncode, (tmp_path / "env").read_text()) == (1, "first")
    assert "not stopped" in done.stderr
