import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from radlake.report import samples
from radlake.stages import report, track
from radlake.tracking.tracker import connect
from tests.report.lakes import SUBJECT, Grid, context_of, write_lake

SMALL = Grid(centres=("a", "b"), normalizations=("none",), bin_counts=(32,), experiments=("centre",))


def stamps(context):
    folder = Path(context.study.lake, "report")
    return {str(file.relative_to(folder)): file.stat().st_mtime_ns for file in folder.rglob("*.*")}


def test_only_what_changed_is_written_again(tmp_path):
    context = write_lake(tmp_path, SMALL)
    report.run(context)
    first, page = stamps(context), Path(context.study.lake, "report/report.html").read_bytes()
    context.append("accepted_files", [{"person_id": "x"}])
    report.run(context)
    assert stamps(context) == first

    Path(context.study.lake, "report/figures/batch-effects.csv").unlink()
    report.run(context)
    assert (
        stamps(context).keys() == first.keys() and stamps(context)["overlays.html"] == first["overlays.html"]
    )
    assert Path(context.study.lake, "report/report.html").read_bytes() == page

    context.publish("batch_effects", [])
    report.run(context)
    assert "a fixed bin count of 32" in Path(context.study.lake, "report/report.html").read_text("utf-8")
    assert {"figures/batch-effects.svg", "figures/batch-effects.csv"} <= first.keys() - stamps(context).keys()


def test_curves_are_drawn_again_only_when_their_sample_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "SCANS_PER_LEVEL", 5)
    context = write_lake(tmp_path, replace(SMALL, experiments=()))
    (scan,) = context.lake.rows("FROM scans WHERE subject = ?", [SUBJECT.format(0)])

    def after_delivering(*scan_ids):
        context.append(
            "scans", [scan | {"scan_id": name, "person_id": name, "subject": name} for name in scan_ids]
        )
        report.run(context)
        return stamps(context)["curves/densities.parquet"]

    assert after_delivering() == after_delivering("last in order") != after_delivering("0")


def test_a_night_with_nothing_new_loads_nothing_heavy(full, folder):
    study = Path(full.study.lake).with_name("study.yaml")
    study.write_text(full.study.model_dump_json(by_alias=True), "utf-8")
    code = """
import sys
import radlake.cli.summary
from radlake.stages import context, report
from radlake.study.file import load_study
report.run(context.Context(load_study(sys.argv[1])))
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", code, study], capture_output=True, text=True, check=True)
    assert not {"matplotlib", "jinja2", "PIL", "mlflow", "pyspark", "numba"}.intersection(
        loaded.stdout.split()
    )


@pytest.mark.filterwarnings("ignore:::mlflow", "ignore:::sqlalchemy")
def test_parent_runs_get_the_page_and_current_figures_but_never_the_overlays(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    context = write_lake(tmp_path, replace(SMALL, experiments=("centre", "divergence")))
    track.run(context)
    report.run(context)
    context.publish("batch_effects", [])
    report.run(context)
    shared = {name for name in stamps(context) if name.startswith(("report.html", "figures/"))}
    with connect(context.study) as tracker:
        parents = tracker.current_parents()
        assert parents.keys() == {"centre", "divergence"}
        for name, run in parents.items():
            (tmp_path / name).mkdir()
            copy = Path(tracker.client.download_artifacts(run.info.run_id, "report", str(tmp_path / name)))
            assert {str(file.relative_to(copy)) for file in copy.rglob("*.*")} == shared
            page = (copy / "report.html").read_text("utf-8")
            assert "Batch effects left by" not in page and re.findall('<a href="([^#].*?)"', page) == []
    assert "spark" not in vars(context)


def test_a_changed_study_file_is_announced(tmp_path):
    study = write_lake(tmp_path, SMALL).study
    report.run(context_of(study.model_copy(update={"seed": 7})))
    assert "The study file has changed" in Path(study.lake, "report/report.html").read_text("utf-8")
