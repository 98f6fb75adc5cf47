"""The report stage: writes the page, its figures and the mask overlays, and logs the first two to MLflow.

Drawing code is imported only when something has changed, so a run with nothing new stays quick.
"""

import gc
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from radlake import storage
from radlake.keys import digest
from radlake.lake.reader import Lake
from radlake.lake.record import REPORT_FOLDER, Record, settings_keys
from radlake.lake.spreadsheets import csv_bytes
from radlake.stages import track
from radlake.stages.context import Context
from radlake.stages.report import queries
from radlake.tracking.tracker import Tracker

ALGORITHM = 1
"""Raise this when a change to the code changes what the pages show."""

PAGE, OVERLAYS = "report.html", "overlays.html"
_WRITTEN = "written.json"
_OVERLAY_TABLES = ("scans", "regions", "preprocessed", "quality_figures")
_ALLOCATIONS_PER_COLLECTION = 200_000


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Matplotlib makes so many small objects that looking for garbage would take a quarter of its time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@_collecting_rarely()
def run(context: Context) -> None:
    """Bring the report up to date."""
    study, lake = context.study, context.lake
    folder = f"{lake.uri}/{REPORT_FOLDER}"
    notice = Record.read(study).notice(study)
    key = digest(_state(lake, queries.tables_read()), settings_keys(study)["report"], notice)
    files = _write_once(context, PAGE, key, lambda: _report_files(context, notice))
    if study.image_sources:
        _write_once(context, OVERLAYS, _state(lake, _OVERLAY_TABLES), lambda: _overlay_files(context))

    def attach(tracker: Tracker) -> None:
        tracker.attach(REPORT_FOLDER, {name: storage.read_bytes(f"{folder}/{name}") for name in files})

    # The page belongs to the parent runs, so it is logged after them, and again whenever they change.
    if runs := _read_json(f"{lake.uri}/{track.LOGGED_FILE}").get("runs"):
        track.log_once(context, "report files", digest(key, runs), attach)


def _write_once(context: Context, page: str, key: str, make: Callable[[], dict[str, bytes]]) -> list[str]:
    """Write a page's files unless all are there for this key, remove its outdated ones, and name them."""
    folder = f"{context.lake.uri}/{REPORT_FOLDER}"
    written = _read_json(f"{folder}/{_WRITTEN}")
    before = written.get(page, {"key": None, "files": []})
    present = [name for name in before["files"] if storage.exists(f"{folder}/{name}")]
    if before["key"] == key and present == before["files"]:
        return present
    with context.console.status(f"Writing {page}"):
        files = make()
    for name, content in files.items():
        storage.write_bytes(f"{folder}/{name}", content)
    system, path = storage.filesystem(folder)
    for name in set(present).difference(files):
        system.delete_file(f"{path}/{name}")
    written[page] = {"key": key, "files": list(files)}
    storage.write_bytes(f"{folder}/{_WRITTEN}", json.dumps(written, indent=1).encode())
    return list(files)


def _read_json(file: str) -> dict[str, Any]:
    return dict(json.loads(storage.read_bytes(file))) if storage.exists(file) else {}


def _state(lake: Lake, tables: Iterable[str]) -> str:
    """Hash the versions of these tables, and of the code that draws them."""
    opened = {name: lake.delta(name) for name in tables}
    versions = {
        name: (table.metadata().id, table.version()) for name, table in opened.items() if table is not None
    }
    return digest(ALGORITHM, version("radlake"), versions)


def _report_files(context: Context, notice: str | None) -> dict[str, bytes]:
    from radlake.report.page import build_report
    from radlake.stages.report.gather import gather

    page, charts = build_report(gather(context.study, context.lake, notice=notice))
    files = {f"figures/{chart.name}.svg": chart.svg for chart in charts}
    return files | {f"figures/{chart.name}.csv": csv_bytes(chart.data) for chart in charts} | {PAGE: page}


def _overlay_files(context: Context) -> dict[str, bytes]:
    from radlake.stages.report.masks import mask_page

    return {OVERLAYS: mask_page(context.study.name, context.lake)}
