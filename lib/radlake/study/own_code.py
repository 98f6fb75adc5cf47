"""Loads the methods that a study's author has written."""

from radlake.harmonize.registry import HARMONIZATIONS
from radlake.study.study import Study


def load_own_code(study: Study) -> None:
    """Run the files of a study's own models and harmonizations, which a stored model finds by their code."""
    for experiment in study.experiments:
        experiment.learners()
    for label in study.harmonization.labels():
        if study.harmonization.method_of(label) not in HARMONIZATIONS.built_in:
            study.harmonization.method(label)
