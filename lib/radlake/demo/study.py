"""Writes the demo: a synthetic cohort, and the study file that reads it."""

from pathlib import Path

from threadpoolctl import threadpool_limits

from radlake.demo.brains import write_cohort
from radlake.errors import StudyError
from radlake.resources import locate

SUBJECTS_PER_CENTRE = 30
_MARKER = ".radlake-demo"


def write_demo(folder: Path, *, subjects_per_centre: int = SUBJECTS_PER_CENTRE) -> Path:
    """Fill a new folder and return its study file. An earlier demo is kept, with the user's edits."""
    study, marker = folder / "study.yaml", folder / _MARKER
    if not marker.exists() and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise StudyError(f"{folder} already holds other files; give the demo a new or empty folder.")
    if not study.exists():
        folder.mkdir(parents=True, exist_ok=True)
        marker.touch()
        with threadpool_limits(1):  # On arrays this small, further threads only wait, and take a core each.
            write_cohort(folder, subjects_per_centre=subjects_per_centre)
        study.write_bytes((locate("conf") / "demo.yaml").read_bytes())
    return study
