"""`radlake features` on a table of scans."""

import io
import os
import signal

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from typer.testing import CliRunner

import radlake
from radlake.cli import app
from radlake.errors import Refusal, StudyError
from radlake.scans.workers import run_each
from tests.features.oracle import as_sitk, lesion

PARAMS = "featureClass: {firstorder: [Mean, Entropy]}\nimageType: {Original: {}, Wavelet: {}}\n"


def command(*arguments):
    return CliRunner().invoke(app, ["features", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def folder(tmp_path):
    image, mask = lesion()
    labels = mask.with_array(mask.array * (1 + (np.arange(27) > 12)).astype(np.uint8))
    (tmp_path / "scans").mkdir()
    for name, each in zip(("image", "labels"), as_sitk(image, labels), strict=True):
        sitk.WriteImage(each, tmp_path / f"scans/{name}.nrrd")
        sitk.WriteImage(each[:, :, 9], tmp_path / f"scans/{name}-2d.nrrd")
    (tmp_path / "params.yaml").write_text(PARAMS)
    return tmp_path


def test_rows_keep_their_order_and_text_and_bad_ones_do_not_stop_the_others(folder):
    rows = [
        "ID;image;MASK;Label;Note",
        "007;scans/image.nrrd;scans/labels.nrrd;;=1+1",
        "008;scans/gone.nrrd;scans/labels.nrrd;;Genève",
        r"009;scans\image.nrrd;scans/labels.nrrd;2.0;",
        "010;scans/image.nrrd;scans/labels.nrrd;3;",
        "011;scans/image.nrrd;;;",
        "012;scans/image.nrrd;scans/labels.nrrd;two;",
        "013;scans/image-2d.nrrd;scans/labels-2d.nrrd;;",
    ]
    (folder / "list.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    result = command(folder / "list.csv", "--params", folder / "params.yaml", "--jobs", 2)
    assert result.exit_code == 3
    assert "Row 3 is refused" in result.stderr
    assert "7/7" in result.stderr
    table = pd.read_csv(io.StringIO(result.stdout), dtype={"ID": str}, index_col="ID")
    assert list(table.index) == ["007", "008", "009", "010", "011", "012", "013"]
    assert list(table["Note"][:2]) == ["'=1+1", "Genève"]
    assert list(table.index[table["radlake_status"] == "ok"]) == ["007", "009", "013"]
    reasons = {"008": "gone.nrrd", "010": "no label 3", "011": "Mask is blank", "012": "Label is 'two'"}
    for name, reason in reasons.items():
        assert reason in table.loc[name, "radlake_reason"]
    for name, suffix, label in (("007", "", 1), ("009", "", 2), ("013", "-2d", 1)):
        (folder / "own.yaml").write_text(f"{PARAMS}setting: {{label: {label}}}")
        files = (folder / f"scans/{part}{suffix}.nrrd" for part in ("image", "labels"))
        found = table.loc[name].filter(like="_firstorder_").dropna().to_dict()
        assert found == pytest.approx(radlake.extract_features(*files, folder / "own.yaml"))


def test_maps_are_written_for_one_scan_and_for_each_row(folder):
    files, options = (
        (folder / "scans/image.nrrd", folder / "scans/labels.nrrd"),
        ("--params", folder / "params.yaml"),
    )
    assert command(*files, *options, "--maps", folder / "one").exit_code == 0
    (folder / "list.csv").write_text("Image,Mask\nscans/image.nrrd,scans/labels.nrrd\n")
    result = command(folder / "list.csv", *options, "--maps", folder / "all", "--out", folder / "out.csv")
    assert (result.exit_code, result.stdout) == (0, "")
    assert list(pd.read_csv(folder / "out.csv")["radlake_maps"]) == [str(folder / "all/row-2")]
    expected = radlake.extract_maps(*files, folder / "params.yaml")
    for place in ("one", "all/row-2"):
        assert {file.stem for file in (folder / place).iterdir()} == set(expected)
        written = sitk.ReadImage(folder / place / "wavelet-HLH_firstorder_Entropy.nrrd")
        assert not sitk.GetArrayFromImage(written - expected["wavelet-HLH_firstorder_Entropy"]).any()


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("Image,Label\na,1\n", ["list.csv"], "has no column Mask"),
        ("Image,Mask\n", ["list.csv"], "lists no scan|no rows"),
        ("", ["absent.csv"], "cannot be read"),
        ("", ["scans/image.nrrd"], "is an image; give its mask"),
        ("Image,Mask\na,b\n", ["list.csv", "--out", "./list.csv"], "would overwrite the input"),
        ("Image,Mask\na,b\n", ["list.csv", "--out", "no/out.csv"], "not a file in an existing folder"),
        ("Image,Mask\na,b\n", ["list.csv", "--params", "absent.yaml"], "cannot read the parameter file"),
    ],
)
def test_wrong_usage_stops_before_any_work(folder, monkeypatch, text, arguments, message):
    monkeypatch.chdir(folder)
    (folder / "list.csv").write_text(text)
    with pytest.raises(StudyError, match=message):
        command(*arguments)


def test_a_task_that_kills_its_worker_fails_alone(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    harmless = signal.SIGWINCH
    results = dict(run_each(signal.raise_signal, [harmless, signal.SIGKILL, "text", harmless], 1))
    assert (results[0], results[3]) == (None, None)
    assert isinstance(results[1], Refusal)
    assert "lack of memory" in str(results[1])
    assert "TypeError" in str(results[2])
