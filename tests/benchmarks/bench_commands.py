"""The commands on the demo, in wall seconds from the shell: five beside release 0.2.0, then the others.

Both releases run the demo on 0.2.0's study file, from an empty cache of compiled kernels. Their commands take
turns, and each is timed once. It takes about six minutes on two cores.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from radlake import open_lake
from tests import released
from tests.benchmarks.timing import Row, print_table

TARGET = 2
STUDY = "radlake-demo/study.yaml"
IMAGE, MASK = (f"radlake-demo/incoming/north/N002/{name}.nii.gz" for name in ("T1wce", "seg"))
COMPARED = {
    "`demo`, first compilation included": "demo",
    "`run` with nothing new": f"run {STUDY}",
    "`maintain`": f"maintain {STUDY}",
    "`predict`, the whole lake": f"predict {STUDY}",
    "`forget`, with refitting everything": f"forget {STUDY} N001",
}
OTHERS = {
    "`init`": "init new.yaml",
    "`check`": f"check {STUDY}",
    "`status`": f"status {STUDY}",
    "`sql`, counting every feature value": ["sql", STUDY, "SELECT count(value) FROM features"],
    "`export`": f"export {STUDY} --out features.csv --sequence T1wce",
    "`features`, one scan, first call": f"features {IMAGE} {MASK}",
    "`features`, one scan": f"features {IMAGE} {MASK}",
    "`predict`, one scan": f"predict {STUDY} --sequence T1wce --image {IMAGE} --mask {MASK} "
    "--set centre=north --set age=60 --set sex=F",
    "`freeze`": f"freeze {STUDY}",
}
MEANS = """
SELECT value FROM features
WHERE feature = 'original_firstorder_Mean' AND normalization = 'zscore' AND harmonization = 'none'
ORDER BY subject, sequence
"""


@dataclass(frozen=True)
class Side:
    """A checkout of radlake, and the folder that it works in."""

    tree: Path
    folder: Path

    @classmethod
    def of(cls, tree, folder, study):
        """Copy a checkout's code, and make this file its demo's study. Neither side gets compiled kernels."""
        for name in ("lib", "conf", "schemas", "jobs"):
            shutil.copytree(tree / name, folder / "code" / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copyfile(study, folder / "code" / "conf" / "demo.yaml")
        subprocess.run(
            [sys.executable, "-m", "compileall", "-q", folder / "code"], check=True
        )  # As pip does.
        return cls(folder / "code", folder)

    def seconds(self, command):
        arguments = command.split() if isinstance(command, str) else command
        environment = released.environment(self.tree) | {"NUMBA_CACHE_DIR": str(self.folder / "kernels")}
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "radlake", *arguments],
            cwd=self.folder,
            env=environment,
            capture_output=True,
        )
        assert done.returncode == 0, done.stderr.decode()
        return time.perf_counter() - began


def check_answers(sides):
    """Both releases must have extracted, modelled and scored the 89 subjects that are left."""
    lakes = [open_lake(side.folder / STUDY) for side in sides]
    then, now = (lake.sql(MEANS)["value"] for lake in lakes)
    assert len(then) == 4 * 89
    np.testing.assert_allclose(now, then, rtol=1e-6)
    for lake in lakes:
        assert lake.rows("SELECT count(DISTINCT subject) AS n FROM predictions") == [{"n": 89}]


def main():
    if not released.is_available():
        print("\nThe benchmark of the commands is skipped: this clone lacks the commit of 0.2.0.")
        return
    with tempfile.TemporaryDirectory() as scratch, released.checkout() as tree:
        study = tree / "conf" / "demo.yaml"
        then = Side.of(tree, Path(scratch, "then"), study)
        now = Side.of(released.TODAY, Path(scratch, "now"), study)
        rows = (
            Row(name, "0.2.0", then.seconds(command), now.seconds(command), TARGET)
            for name, command in COMPARED.items()
        )
        print_table("Commands on the demo, wall seconds", rows)
        print("\n| Command | Seconds |\n|---|--:|")
        for name, command in OTHERS.items():
            print(f"| {name} | {now.seconds(command):.1f} |", flush=True)
        today = Side.of(released.TODAY, Path(scratch, "today"), released.TODAY / "conf" / "demo.yaml")
        print(f"| `demo` on today's study file, first compilation included | {today.seconds('demo'):.1f} |")
        check_answers([then, now])


if __name__ == "__main__":
    main()
