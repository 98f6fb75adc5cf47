"""Checks of experiments against the rest of the study file."""

from __future__ import annotations

from typing import TYPE_CHECKING

from radlake.keys import NONE
from radlake.study.experiments import OutcomeExperiment
from radlake.study.harmonization import lineage
from radlake.study.section import suggestion

if TYPE_CHECKING:
    from radlake.study.study import Study


def check_experiments(study: Study) -> None:
    """Raise ValueError for an unknown harmonization, or an outcome that a predictor or batch gives away."""
    labels = study.harmonization.labels()
    for experiment in study.experiments:
        about = f"experiment '{experiment.name}'"
        for label in sorted(set(experiment.harmonizations).difference(labels)):
            raise ValueError(
                f"{about}: '{label}' is not among harmonization.methods; {suggestion(label, labels)}"
            )
        if not isinstance(experiment, OutcomeExperiment):
            continue
        origins = {origin for name in experiment.outcome_columns() for origin in lineage(study, name)}
        inputs = {"clinical": experiment.clinical}
        if list(experiment.harmonizations or labels) != [NONE]:
            inputs["harmonization.batch"] = study.harmonization.batch
        for key, names in inputs.items():
            for name in (name for name in names if origins & lineage(study, name)):
                raise ValueError(f"{about}: {key} lists '{name}', which gives the outcome away; remove it")
