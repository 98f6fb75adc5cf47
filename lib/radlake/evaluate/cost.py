"""A rough estimate of the time that harmonization and experiments take, as measured on one core."""

from math import log, perm, prod, sqrt

from radlake.keys import NONE
from radlake.models.kinds import CentreIdentification, Classification, Divergence
from radlake.models.options import BaseExperiment, OutcomeExperiment
from radlake.study.study import Study

STEP_SECONDS = 1.5e-3
"""The fixed cost of a fold, and of each harmonization step in it."""
VALUE_SECONDS = 5e-8
"""What each of them adds for every feature of every scan."""
TEST_STEPS = 4
"""Testing for batch effects takes as long as this many steps."""
TREE_SECONDS = 9e-9
"""A tree costs this times n log n times the square root of the features."""
SELECTION_TREE_SECONDS, SELECTION_TREE_SHARE = 2.5e-6, 0.09
"""A tree of a selection, with its part of the other selectors, costs this and this share of such a tree."""
DENSITY_SECONDS = 1.2e-6
"""Per feature and scan, for the pairs among four or five centres."""
DISTINCT_FEATURES = 150
"""About as many features as a redundancy filter leaves."""


def estimate_seconds(
    study: Study, n_subjects: int, n_features: int, *, n_sequences: int = 1, n_phases: int = 1
) -> float:
    """Return the CPU seconds of evaluating every experiment; divide by the number of cores.

    Args:
        study: Its normalizations, discretizations, regions and harmonizations give the number of cells.
        n_subjects: People in the cohort.
        n_features: Features of one region of one scan.
        n_sequences: Sequences per person.
        n_phases: Phases per sequence.
    """
    found = {"sequences": n_sequences, "phases": n_phases, "regions": len(study.regions) or 1}
    extraction, total = study.extraction, 0.0
    for experiment in study.experiments:
        counts = {name: len(getattr(experiment, name)) or max(count, 1) for name, count in found.items()}
        blocks = prod(counts[name] for name in set(experiment.combine))
        cells = prod(counts.values()) / blocks * len(experiment.normalizations or study.normalizations)
        cells *= len(experiment.discretizations) or len(extraction.bin_counts + extraction.bin_widths) or 1
        n, p = max(n_subjects, 2), n_features * blocks
        for label in experiment.harmonizations or study.harmonization.labels():
            steps = 1 + blocks * _harmonization_steps(label, len(study.harmonization.batch)) / 2
            transform = steps * STEP_SECONDS + (1 + (steps - 1) / blocks) * VALUE_SECONDS * n * p
            for protocol in experiment.protocols(study.protocol):
                total += cells * _cell_seconds(experiment, protocol, transform, n, p)
    return total


def harmonization_seconds(study: Study, n_scans: float, n_features: int) -> float:
    """Return the CPU seconds of harmonizing one sequence and phase, and of testing it for batch effects."""
    settings, extraction = study.harmonization, study.extraction
    bins = len(extraction.bin_counts + extraction.bin_widths) or 1
    cells = (len(study.regions) or 1) * len(study.normalizations) * bins
    step = STEP_SECONDS + VALUE_SECONDS * n_scans * n_features
    steps = sum(TEST_STEPS + _harmonization_steps(label, len(settings.batch)) for label in settings.labels())
    return cells * (1 + settings.held_out_folds) * steps * step


def _harmonization_steps(label: str, n_variables: int) -> int:
    if "opnested" not in label:
        return 0 if label == NONE else 4 if label == "shrinkage" else 3
    variables = min(n_variables + label.endswith("+gmm"), 6)
    return sum(perm(variables, length) for length in range(1, variables + 1))


def _cell_seconds(experiment: BaseExperiment, protocol: str, transform: float, n: int, p: int) -> float:
    folds = experiment.folds * experiment.repeats_for(n)
    transforms = folds if protocol == "nested" else 1
    if isinstance(experiment, Divergence):
        densities = DENSITY_SECONDS * n * min(p, DISTINCT_FEATURES)
        return (experiment.permutations + 1) * (transforms * transform + densities) + 10 * densities
    fit = STEP_SECONDS / 3 * len(experiment.model_names())
    if isinstance(experiment, CentreIdentification | Classification) and "forest" in experiment.model_names():
        fit += experiment.trees * _tree_seconds(n, experiment.predictors.pca or p)
    if isinstance(experiment, CentreIdentification):
        return (experiment.permutations + 1) * (transforms * transform + folds * fit)
    if isinstance(experiment, OutcomeExperiment) and (selection := experiment.predictors.selection):
        left = min(p, DISTINCT_FEATURES) if experiment.predictors.redundancy else p
        tree = SELECTION_TREE_SECONDS + SELECTION_TREE_SHARE * _tree_seconds(n, left)
        transform += selection.counts(protocol)[0] * selection.trees * tree
    return (transforms + (protocol == "nested")) * transform + folds * fit


def _tree_seconds(n: int, p: int) -> float:
    return TREE_SECONDS * n * log(n) * sqrt(p)
