"""Runs stages in order, under the writer's lock."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import import_module

from radlake.errors import StudyError, suggestion
from radlake.lake.lock import writer_lock
from radlake.lake.migration import migrate
from radlake.lake.record import STAGE_SECTIONS, LastRun, Record, settings_keys
from radlake.lake.schemas import FORMAT_VERSION
from radlake.stages.context import Context
from radlake.study.study import Study

STAGES = tuple(STAGE_SECTIONS)
_MODULES = {"ingest": ("images", "sheets"), "evaluate": ("evaluate", "models", "track")}


def validate(study: Study) -> None:
    """Make the checks of a study that need more than its file, before Spark starts."""
    if study.image_sources:
        study.extraction.load_params()
    for method in [each.method for each in study.normalizations if each.is_custom]:
        from radlake.normalize.registry import NORMALIZATIONS

        NORMALIZATIONS.find(method)
    for experiment in study.experiments:
        experiment.learners()


@contextmanager
def writing(context: Context) -> Iterator[Record]:
    """Hold the lake's lock, and give its record, which is stored again when the block ends."""
    study = context.study
    Record.read(study)  # Refuse another study's lake without waiting for it.
    with writer_lock(study.lake, lambda: context.say("Another run is writing to this lake; waiting for it.")):
        context.record = record = Record.read(study)
        try:
            _upgrade(context, record)
            context.study = record.pinned(study)
            yield record
        finally:
            record.write(study)


def _upgrade(context: Context, record: Record) -> None:
    if record.format < FORMAT_VERSION:
        context.say(
            f"Migrating the lake to format {FORMAT_VERSION}; earlier releases will no longer open it."
        )
        migrate(context.lake)
        record.format, record.defaults = FORMAT_VERSION, {} if context.lake.rows("FROM frozen_fits") else None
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


def _modules(stage: str) -> list[str]:
    return [f"radlake.stages.{module}" for module in _MODULES.get(stage, (stage,))]


def _imports(study: Study, stage: str) -> list[str]:
    """Name a stage's modules, and the slow ones that it imports only once it has work."""
    late = {"extract": ["radlake.features.grid"], "report": ["radlake.report.pictures.page"]}
    drawing = ["radlake.report.page", "radlake.report.gather"] if stage == "report" else []
    return [*_modules(stage), *drawing, *(late.get(stage, []) if study.image_sources else [])]


def _run_stage(context: Context, record: Record, stage: str) -> None:
    context.before_commit = lambda: record.outdate(context.study, stage)
    for module in _modules(stage):
        import_module(module).run(context)
    record.stages[stage] = settings_keys(context.study)[stage]
    record.write(context.study)
