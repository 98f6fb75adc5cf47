import subprocess
import sys

from radlake.lake.lock import writer_lock

HOLDER = """
import sys
from radlake.lake.lock import writer_lock
with writer_lock(sys.argv[1], print):
    print("held", flush=True)
    sys.stdin.read()
"""


def check_a_second_writer_waits_until_the_first_is_killed(lake):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, lake], text=True, **pipes) as holder:
        assert holder.stdout.readline() == "held\n"
        with writer_lock(lake, on_wait=holder.kill):
            assert holder.wait(5) < 0


def test_a_killed_writer_frees_the_lock(tmp_path):
    check_a_second_writer_waits_until_the_first_is_killed(str(tmp_path / "lake"))
