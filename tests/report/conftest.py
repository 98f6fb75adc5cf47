from pathlib import Path

import pytest

from radlake.lake.record import STAGE_SECTIONS
from radlake.report.gather import gather
from radlake.stages import report
from radlake.stages.cohort import cohort_table
from tests.report.lakes import SUBJECT, Grid, write_lake


@pytest.fixture(scope="session")
def full(tmp_path_factory):
    """A context on a lake with every kind of result and of caveat. Tests must not change it."""
    grid = Grid()
    context = write_lake(tmp_path_factory.mktemp("full"), grid)
    place = {"sequence": "T1wce", "phase": "none", "region": "tumour"}
    refused = [
        {"centre": grid.centres[0], "item": f"/private-folder/{SUBJECT.format(n)}.nii", "status": "refused"}
        | {"reason": reason.format(SUBJECT.format(n))}
        for n, reason in enumerate(
            ["{}: it is empty (0 voxels)", "{}: it is empty (0 voxels)", "{}.nii is odd"]
        )
    ]
    context.append("deliveries", refused)
    left_out = {"experiment": "survival", "scan_id": "x", "reason": "it has no usable days or event"}
    context.append("exclusions", [place | left_out])
    context.append("enrolments", [place | {"variable": "centre", "level": grid.centres[1], "n_scans": 10}])
    context.append("frozen_fits", [{"stage": "harmonize", "slot": "a", "key": "b"}])
    context.append("withdrawn_results", [{"result_key": "a"}, {"result_key": "b"}])
    return context


@pytest.fixture(scope="session")
def folder(full):
    """That lake's written report."""
    report.run(full)
    return Path(full.study.lake, "report")


@pytest.fixture(scope="session")
def facts(full):
    return gather(
        full.study, full.lake, cohort_table(full.study, full.lake), notice=None, current=list(STAGE_SECTIONS)
    )
