"""Runs stages in order, under the writer's lock."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from pathlib import Path

from radlake import registry
from radlake.errors import StudyError, suggestion
from radlake.keys import digest
from radlake.lake import repair, safeguard
from radlake.lake.lock import writer_lock
from radlake.lake.migration import migrate
from radlake.lake.record import STAGE_SECTIONS, LastRun, Record, settings_keys
from radlake.lake.schemas import FORMAT_VERSION
from radlake.normalize.registry import NORMALIZATIONS
from radlake.stages.context import Context
from radlake.storage import access, is_remote
from radlake.study.own_code import load_own_code
from radlake.study.study import Study

STAGES = tuple(STAGE_SECTIONS)
_MODULES = {"ingest": ("images", "sheets"), "evaluate": ("robustness", "evaluate", "models", "track")}
_LOOKING_OUTSIDE = ("images", "sheets", "track", "report")
"""The modules that depend on more than the lake's tables, and so run even when their stage is up to date."""


def validate(study: Study) -> None:
    """Make the checks of a study that need more than its file, and load the user's own methods."""
    if study.image_sources:
        for extraction in (study.extraction.general(), *study.extraction.variants().values()):
            extraction.load_params()
    for entry in (entry for entry in study.normalizations if entry.is_custom):
        NORMALIZATIONS.find(entry.method)
    load_own_code(study)


@contextmanager
def writing(context: Context, *, repairing: bool = False) -> Iterator[Record]:
    """Open a lake for writing: take its lock, check it for damage, and migrate it if it is old.

    It yields the lake's `Record`, and saves that on leaving.

    Args:
        context: Its study takes the defaults that a freeze has pinned.
        repairing: Whether to read every data file and take out the damaged ones, instead of stopping at one.
    """
    study, lake = context.study, context.lake
    if is_remote(study.lake):
        access.require_writable(study.lake)
    Record.read(study)  # Refuse another study's lake without waiting for it.
    with writer_lock(study.lake, lambda: context.say("Another run is writing to this lake; waiting for it.")):
        lake.reopen()  # How a table commits is settled as it is opened, and depends on the lock.
        context.record = record = Record.read(study)
        if repairing:
            repair.repair(study, lake, record, context.say)
        else:
            repair.check(lake, record)
        with lake.naming_damage():
            _bring_forward(context, record)
            context.study = record.pinned(study)
            try:
                yield record
            finally:
                safeguard.mirror(lake)
                record.tables = repair.tables_of(lake)
                record.write(study)


def _bring_forward(context: Context, record: Record) -> None:
    """Finish a migration or a repair."""
    lake = context.lake
    if record.format < FORMAT_VERSION:
        context.say(
            f"Migrating the lake to format {FORMAT_VERSION}; earlier releases will no longer open it."
        )
        migrate(lake)
        record.format, record.defaults = FORMAT_VERSION, {} if lake.rows("FROM frozen_fits") else None
    repair.finish(lake, record)
    record.write(context.study)


def run_stages(context: Context, stages: Iterable[str] = STAGES) -> None:
    """Bring these stages up to date."""
    wanted = set(stages)
    if "extract" in wanted:
        wanted.add("preprocess")  # Otherwise it could read volumes that are raw, or out of date.
    for stage in wanted.difference(STAGES):
        raise StudyError(f"unknown stage '{stage}'; {suggestion(stage, STAGES)}")
    validate(context.study)
    with writing(context) as record:
        run_locked(context, record, wanted)


def run_locked(context: Context, record: Record, stages: Iterable[str]) -> None:
    """Bring these stages up to date while the caller holds the lock."""
    began = time.monotonic()
    record.last_run = run = LastRun(started=datetime.now(UTC).replace(microsecond=0))
    record.code = digest(_source_key(), sorted(own.code_key for own in registry.LOADED.values()))
    record.write(context.study)
    ordered = sorted(stages, key=STAGES.index)
    try:
        for place, stage in enumerate(ordered):
            context.upcoming_modules = [
                name for it in ordered[place:] for name in _imports(context.study, it)
            ]
            _run_stage(context, record, stage)
        run.outcome = "done"
    except BaseException:
        run.outcome = "failed"
        raise
    finally:
        run.seconds, run.newly_refused = round(time.monotonic() - began, 1), len(context.newly_refused)


@cache
def _source_key() -> str:
    """Hash radlake's own code, so that another release looks at every stage again."""
    content = hashlib.sha256()
    for file in sorted(Path(registry.__file__).parent.rglob("*.py")):
        content.update(file.read_bytes())
    return content.hexdigest()


def _imports(study: Study, stage: str) -> list[str]:
    """Name a stage's modules, and the slow ones that it imports only once it has work."""
    late = {"extract": ["radlake.features.grid"], "report": ["radlake.report.pictures.page"]}
    drawing = ["radlake.report.page", "radlake.report.gather"] if stage == "report" else []
    own = [f"radlake.stages.{module}" for module in _MODULES.get(stage, (stage,))]
    return [*own, *drawing, *(late.get(stage, []) if study.image_sources else [])]


def _run_stage(context: Context, record: Record, stage: str) -> None:
    """Run a stage's modules. One that reads only tables is skipped if nothing before it has changed."""
    current = record.is_current(context.study, stage) and record.stamps.get(stage) == record.code
    context.before_commit = lambda: record.outdate(context.study, stage)
    for module in _MODULES.get(stage, (stage,)):
        if module in _LOOKING_OUTSIDE or not current:
            import_module(f"radlake.stages.{module}").run(context)
    record.stages[stage], record.stamps[stage] = settings_keys(context.study)[stage], record.code
    record.interrupted = [each for each in record.interrupted if each != stage]
    record.write(context.study)
