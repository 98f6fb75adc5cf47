"""Finds the models that a lake holds, without a JVM."""

import json
import os
from collections.abc import Mapping
from typing import NamedTuple

import pyarrow.dataset as ds

from radlake.errors import RadlakeError, StudyError, suggestion
from radlake.lake.fits import stored_fits
from radlake.lake.reader import Lake
from radlake.lake.record import Record
from radlake.predict.bundle import PLACE, Bundle, Summary
from radlake.predict.model import Model
from radlake.study.file import load_study
from radlake.study.own_code import load_own_code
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

    Examples:
        >>> model = load_model("study.yaml", sequence="T1wce")
        >>> patient = {"image": "image.nii.gz", "mask": "mask.nii.gz", "centre": "north", "age": 61}
        >>> list(model.predict(patient).columns)
        ['risk', 'note']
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
    load_own_code(settings)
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
    details = {key: json.loads(row.details or "") for key, row in stored_fits(lake, keys, "details").items()}
    found = [Listed(key, Summary.model_validate(each["summary"])) for key, each in details.items()]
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


def name_lists(lake: Lake) -> dict[str, list[str]]:
    """Return the feature names behind each `names_key`."""
    query = "SELECT names_key, list(feature ORDER BY position) AS names FROM feature_names GROUP BY ALL"
    return {row["names_key"]: row["names"] for row in lake.rows(query)}


def read_bundle(lake: Lake, key: str) -> Bundle:
    """Read a model that `fits` holds."""
    return Bundle.from_json(stored_fits(lake, [key], "estimates")[key].estimates or "")
