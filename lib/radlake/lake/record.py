"""The file `study.json`: which study a lake holds, and which of its stages are up to date."""

from __future__ import annotations

import uuid
from contextlib import suppress
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from radlake import storage
from radlake.errors import RadlakeError, StudyError
from radlake.keys import digest
from radlake.lake.reader import Lake
from radlake.lake.schemas import FORMAT_VERSION
from radlake.options import Defaults, format_1_defaults, overlaid
from radlake.study.study import Study

RECORD_FILE = "study.json"
REPORT_FOLDER = "report"
COPY_FOLDER = "copy"
"""Holds a second copy of the record, and of all else that cannot be computed again."""

STAGE_SECTIONS = {
    "ingest": ("sources", "regions", "clinical", "variables", "preprocessing"),
    "preprocess": ("seed", "worker_memory_gb"),
    "extract": ("normalizations", "extraction", "reference"),
    "harmonize": ("cohort", "harmonization"),
    "evaluate": ("robustness", "protocol", "experiments"),
    "report": (),
}
"""The stages in order, each with the sections of the study file that it is the first to read."""


class LastRun(BaseModel):
    """A run that is still `running` when nobody holds the lock was killed."""

    started: datetime
    outcome: Literal["running", "done", "failed"] = "running"
    seconds: float | None = None
    newly_refused: int = 0


class Record(BaseModel):
    """The content of `study.json`.

    Attributes:
        stages: For each stage that is up to date, the hash of the settings it ran with.
        stamps: For a step that checks its own inputs, their hash when it last finished.
        lake_id: Tells this lake from others of the same name.
        code: Hash of the code of the last run: radlake's, and that of the user's own methods.
        repairs: How often `maintain` has dropped damaged files. It enters the key of every task, so that each
            looks again for what is missing.
        defaults: The defaults that a freeze has pinned; empty for those of format 1.
        tables: The tables that the lake has, so that the loss of a whole one shows.
        restoring: The tables that a repair has taken files out of, until it is finished.
        interrupted: The stages that `forget` or a repair has undone, and has yet to run again.
    """

    name: str
    format: int = 1
    lake_id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    code: str = ""
    repairs: int = 0
    defaults: Defaults | None = None
    stages: dict[str, str] = {}
    stamps: dict[str, str] = {}
    tables: list[str] = []
    restoring: list[str] = []
    interrupted: list[str] = []
    last_run: LastRun | None = None

    @classmethod
    def read(cls, study: Study) -> Record:
        """Read a lake's record, refusing another study's lake."""
        record = cls._stored(study) or cls._rebuilt(study)
        if record.name != study.name:
            raise StudyError(
                f"{study.lake} holds the study '{record.name}', not '{study.name}'. A lake holds one study: "
                "restore the name, or give another lake."
            )
        return record

    @classmethod
    def _stored(cls, study: Study) -> Record | None:
        for file in filter(storage.exists, _files(study)):
            with suppress(ValidationError):
                return cls.model_validate_json(storage.read_bytes(file))
        return None

    @classmethod
    def _rebuilt(cls, study: Study) -> Record:
        """Make a record for a new lake, or for one that has lost both copies of its own."""
        lake = Lake(study.lake)
        formats = {name: lake.format_of(name) for name in lake.stored_tables()}
        if formats.get("frozen_fits") == FORMAT_VERSION and lake.rows("FROM frozen_fits LIMIT 1"):
            raise RadlakeError(
                f"{' and '.join(_files(study))} are both lost or damaged. They hold the defaults that this "
                f"lake was frozen with: restore either from the backup."
            )
        return cls(name=study.name, format=1 if 1 in formats.values() else FORMAT_VERSION)

    @classmethod
    def existing(cls, study: Study) -> Record:
        """Read the record of a lake that must be there."""
        if not any(map(storage.exists, [*_files(study), f"{study.lake}/tables"])):
            raise RadlakeError(f"There is no lake at {study.lake} yet; use `radlake run`, or correct --lake.")
        return cls.read(study)

    def write(self, study: Study) -> None:
        """Store the record. The caller holds the lock."""
        for file in _files(study):
            storage.write_bytes(file, self.model_dump_json(indent=2).encode())

    def pinned(self, study: Study) -> Study:
        """Return the study under this lake's defaults, so that an upgrade moves nothing that is frozen."""
        if self.defaults is None and self.format == FORMAT_VERSION:
            return study
        return study.under(overlaid(format_1_defaults(), self.defaults or {}))

    def is_current(self, study: Study, stage: str) -> bool:
        """Tell whether a stage has finished with today's settings, and nothing before it changed since."""
        return self.stages.get(stage) == settings_keys(study)[stage]

    def outdate(self, study: Study, first: str) -> None:
        """Note, ahead of a change, that a stage and those after it must run again."""
        order = list(STAGE_SECTIONS)
        if stale := self.stages.keys() & order[order.index(first) :]:
            self.stages = {stage: key for stage, key in self.stages.items() if stage not in stale}
            self.write(study)

    def interrupt(self, study: Study, first: str) -> None:
        """Outdate a stage and those after it, noting which of them were up to date."""
        order = list(STAGE_SECTIONS)
        current = [stage for stage in order[order.index(first) :] if self.is_current(study, stage)]
        self.interrupted = sorted({*self.interrupted, *current})
        self.outdate(study, first)

    def notice(self, study: Study) -> str | None:
        """Say why the views may not be what the study file asks for, if they may not."""
        wanted = settings_keys(self.pinned(study))
        del wanted["report"]
        if changed := [stage for stage, key in wanted.items() if self.stages.get(stage, key) != key]:
            return f"The study file has changed since {', '.join(changed)} last ran; use `radlake run`."
        if pending := [stage for stage in wanted if stage not in self.stages]:
            return f"Not up to date: {', '.join(pending)}; use `radlake run`."
        return None


def _files(study: Study) -> list[str]:
    return [f"{study.lake}/{RECORD_FILE}", f"{study.lake}/{COPY_FOLDER}/{RECORD_FILE}"]


def settings_keys(study: Study) -> dict[str, str]:
    """Hash, for each stage, the settings that it and the stages before it read."""
    settings, keys, key = study.settings(for_key=True), {}, ""
    for stage, sections in STAGE_SECTIONS.items():
        parts = [settings[section] for section in sections if section in settings]
        if stage == "ingest" and any(source.manifest for source in study.image_sources):
            parts.append(sorted(study.named_columns()))
        params = study.extraction.params
        if stage == "extract" and isinstance(params, str) and storage.exists(params):
            parts.append(storage.read_bytes(params).hex())
        if stage == "extract":  # A test set leaves the reference set.
            parts += [each["test"] for each in settings["experiments"] if each.get("test")]
        keys[stage] = key = digest(key, parts)
    return keys
