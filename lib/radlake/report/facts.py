"""Everything that the report shows. It is shared through MLflow, so no frame has a row about one person.

- A figure has at most 24 panels and 64 rows of methods. Its caption then says so, and its CSV has them all.
- A table has at most 500 rows.
- Densities are drawn for 8 combinations of sequence, phase and region, 4 batch variables and 3
  harmonizations, the recommended one first. Histograms are drawn for 8 sequences.
- Both use the 20 largest levels, and 100 scans of each sequence in the order of their hashed `scan_id`.
- The characteristics have 10 centres and 8 levels of a variable. The rest count under All, or as rarer
  values.
"""

from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from radlake.study.study import Study

PLACE = ["sequence", "phase", "region"]
COMPARISON = ["experiment", "protocol", "cohort", *PLACE]
"""The columns shared by methods that were scored on the same subjects and folds."""
METHOD = ["normalization", "harmonization"]

SMALLEST_GROUP = 3
"""Fewer people get no curve, histogram or outcome count of their own."""


@dataclass(frozen=True, kw_only=True)
class Facts:
    """The study and its aggregates. A frame that is not described here is its view or table, or part of it.

    Attributes:
        notice: Why the results may not be those that the study file asks for.
        current: The stages that last ran with today's study file.
        n_delivered: People of whom any image or row of features came; `n_accepted` have an accepted scan.
        n_flagged: Pictures of masks and registrations that carry a flag.
        n_outside_cohort: Accepted scans that the study file's `cohort` leaves out.
        people: Counts of people and scans by centre and sequence; a null stands for all, and comes last.
        characteristics: Clinical variables by centre, as text.
        lost: People without an accepted scan, by cause.
        steps: The preprocessing steps that any scan went through.
        cells: The cells that have features, and whether those came from images.
        models: The models that each experiment has scores of.
        outcomes: People by experiment, batch variable, level and outcome.
        deliveries: Items that were not accepted, by centre, status and cause.
        exclusions: Scans that experiments left out, by place and cause.
        dropped_methods: Normalizations that failed on too many scans to be compared.
        failures: Cells that could not be evaluated, by cause.
        effects: Shares of features with a batch effect, averaged over discretizations.
        identification: `centre_signal`, at each method's most revealing discretization.
        similarity: Shares of features that are alike between centres, with the shuffled-label null.
        stability: Mean correlation of the signature features between two normalizations.
        unseen: Each method's primary score at each held-out centre.
        survival: The chosen cells' Kaplan-Meier curves, on a regular grid of days.
        test_survival: The same for their test sets.
        test_scores: The rows of `results` that were measured on a test set.
        densities: The most affected features' densities by batch, for each harmonization.
        robustness: In what share of the discretizations each feature is robust, by method and source.
        histograms: Intensity densities by group of scans, for each sequence and normalization.
    """

    study: Study
    notice: str | None
    current: Collection[str]
    n_flagged: int
    n_delivered: int
    n_accepted: int
    n_models: int
    n_withdrawn: int
    n_frozen: int
    n_outside_cohort: int
    people: pd.DataFrame
    characteristics: pd.DataFrame
    lost: pd.DataFrame
    steps: pd.DataFrame
    cells: pd.DataFrame
    models: pd.DataFrame
    outcomes: pd.DataFrame
    associations: pd.DataFrame
    deliveries: pd.DataFrame
    exclusions: pd.DataFrame
    dropped_methods: pd.DataFrame
    failures: pd.DataFrame
    enrolments: pd.DataFrame
    drift: pd.DataFrame
    harmonization_notes: pd.DataFrame
    ranking: pd.DataFrame
    baselines: pd.DataFrame
    effects: pd.DataFrame
    identification: pd.DataFrame
    similarity: pd.DataFrame
    divergences: pd.DataFrame
    stability: pd.DataFrame
    refits: pd.DataFrame
    unseen: pd.DataFrame
    survival: pd.DataFrame
    calibration: pd.DataFrame
    signatures: pd.DataFrame
    coefficients: pd.DataFrame
    model_checks: pd.DataFrame
    baseline_survival: pd.DataFrame
    curves: pd.DataFrame
    test_sets: pd.DataFrame
    test_scores: pd.DataFrame
    test_survival: pd.DataFrame
    optimism: pd.DataFrame
    combinations: pd.DataFrame
    references: pd.DataFrame
    densities: pd.DataFrame
    histograms: pd.DataFrame
    robustness: pd.DataFrame


def where(frame: pd.DataFrame, **values: object) -> pd.DataFrame:
    """Return the rows that have these values."""
    for column, value in values.items():
        frame = frame[frame[column] == value]
    return frame
