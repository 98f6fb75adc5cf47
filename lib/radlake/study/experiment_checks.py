"""Checks of experiments against the rest of the study file."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from radlake.errors import suggestion
from radlake.keys import NONE
from radlake.models.options import OutcomeExperiment
from radlake.readers.table_options import ancestry

if TYPE_CHECKING:
    from radlake.study.study import Study


def check_experiments(study: Study) -> None:
    """Raise ValueError for an unknown harmonization, or an outcome that another column gives away."""
    labels = study.harmonization.labels()
    for experiment in study.experiments:
        for label in sorted(set(experiment.harmonizations).difference(labels)):
            raise ValueError(
                f"experiment '{experiment.name}': '{label}' is not among harmonization.methods; "
                + suggestion(label, labels)
            )
        if experiment.robust_above() and not study.robustness.within_people().sources:
            raise ValueError(
                f"experiment '{experiment.name}': predictors.robust needs perturbations, readers, retest or "
                "scanners; add `robustness: {perturbations: 20}`"
            )
        if isinstance(experiment, OutcomeExperiment):
            _check_outcome(study, experiment, labels)


def _check_outcome(study: Study, experiment: OutcomeExperiment, labels: list[str]) -> None:
    origins = {origin for name in experiment.outcome_columns() for origin in ancestry(name, study.variables)}

    def leaking(names: Iterable[str]) -> list[str]:
        return [name for name in names if origins.intersection(ancestry(name, study.variables))]

    if experiment.test and "nested" not in experiment.protocols(study.protocol):
        raise ValueError(
            f"experiment '{experiment.name}': only the nested protocol has a model to test; add it"
        )
    protected = leaking(study.harmonization.protect)
    if protected and labels != [NONE] and "nested" in experiment.protocols(study.protocol):
        raise ValueError(
            f"harmonization.protect lists {', '.join(protected)}, which would leak the outcome of "
            f"experiment '{experiment.name}' into the features; drop it, or set `protocol: as-published`"
        )
    inputs = {"clinical": experiment.clinical}
    if list(experiment.harmonizations or labels) != [NONE]:
        inputs["harmonization.batch"] = study.harmonization.batch
    for key, names in inputs.items():
        for name in leaking(names):
            raise ValueError(
                f"experiment '{experiment.name}': {key} lists '{name}', "
                "which gives the outcome away; remove it"
            )
