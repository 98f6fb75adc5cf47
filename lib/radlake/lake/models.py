"""Finds the models that a lake holds, without a JVM."""

import json
import os
from collections.abc import Mapping
from typing import NamedTuple

import pyarrow.dataset as ds

from radlake.errors import RadlakeError, StudyError, suggestion
from radlake.keys import digest
from radlake.lake import schemas
from radlake.lake.reader import Lake
from radlake.lake.record import Record
from radlake.predict.bundle import PLACE, Bundle, Summary
from radlake.predict.model import Model
from radlake.study.file import load_study
from radlake.study.study import Study

STAGE = "models"
NO_MODEL = (
    "The lake holds no model; give the study a survival or classification experiment under the nested "
    "protocol, and use `radlake run`."
)


class Listed(NamedTuple):
    """A model's row of `fits`, without the model itself."""

    key: str
    summary: Summary


def load_model(
    study: str | os.PathLike[str] | Study,
    *,
    experiment: str | None = None,
    cohort: str | None = None,
    sequence: str | None = None,
    phase: str | None = None,
    region: str | None = None,
    lake: str | os.PathLike[str] | None = None,
) -> Model:
    """Read one of a study's models. Give as many of the names as it takes to leave one.

    Args:
        study: The study file.
        experiment: This and the next four are spelled as in the `models` view.
        lake: Overrides the file's `lake`.

    Raises:
        StudyError: No model, or several, have these names.
    """
    settings = study if isinstance(study, Study) else load_study(study, lake=lake)
    Record.existing(settings)
    reader = Lake(settings.lake)
    found = select(reader, dict(zip(PLACE, (experiment, cohort, sequence, phase, region), strict=True)))
    if len(found) > 1:
        choices = {name: sorted({each.summary.place[name] for each in found}) for name in PLACE}
        open_ = [f"{name} ({', '.join(values)})" for name, values in choices.items() if len(values) > 1]
        raise StudyError(f"{len(found)} models fit; choose the {' and the '.join(open_)}.")
    bundle = read_bundle(reader, found[0].key)
    if bundle.method:
        settings.extraction.load_own_filters()
    own = (
        each
        for each in settings.normalizations
        if each.is_custom and each.label == bundle.summary.normalization
    )
    return Model(bundle, next(own, None) if bundle.method and bundle.method.code else None)


def current_models(lake: Lake) -> list[Listed]:
    """List the models in use."""
    keys = lake.dataset("current_fits").to_table(["key"], ds.field("stage") == STAGE)["key"].to_pylist()
    rows = _cells(lake, keys, "details")
    found = [Listed(key, Summary.model_validate(json.loads(text)["summary"])) for key, text in rows.items()]
    return sorted(found, key=lambda each: tuple(each.summary.place.values()))


def select(lake: Lake, wanted: Mapping[str, str | None]) -> list[Listed]:
    """List the models in use that have these values of `PLACE`; there is at least one."""
    if not (found := current_models(lake)):
        raise RadlakeError(NO_MODEL)
    for name, value in wanted.items():
        known = sorted({each.summary.place[name] for each in found})
        if value is not None and value not in known:
            raise StudyError(f"No model has the {name} '{value}'; {suggestion(value, known)}")
        found = [each for each in found if value in (None, each.summary.place[name])]
    return found


def withdrawn_results(lake: Lake) -> set[str]:
    """Return the keys of the results that included a forgotten person."""
    return {row["result_key"] for row in lake.rows("SELECT result_key FROM withdrawn_results")}


def state_of(lake: Lake, *queries: str) -> str:
    """Hash the versions of the tables behind these views or queries."""
    names = [name for name in schemas.needed_by(" ".join(queries)) if name in schemas.tables()]
    opened = {name: table for name in names if (table := lake.delta(name)) is not None}
    return digest({name: (table.metadata().id, table.version()) for name, table in opened.items()})


def read_bundle(lake: Lake, key: str) -> Bundle:
    """Read a model that `fits` holds."""
    return Bundle.from_json(_cells(lake, [key], "estimates")[key])


def _cells(lake: Lake, keys: list[str], column: str) -> dict[str, str]:
    """Read a column of `fits` only from the files that hold these keys, as the others can be large."""
    if not keys:
        return {}
    wanted = ds.field("key").isin(keys)
    cells: dict[str, str] = {}
    for file in lake.dataset("fits").get_fragments():
        if file.count_rows(filter=wanted):
            rows = file.to_table(columns=["key", column], filter=wanted).to_pylist()
            cells |= {row["key"]: row[column] for row in rows}
    return cells
