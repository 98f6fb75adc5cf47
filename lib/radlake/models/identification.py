"""Centre identification, beside the same pipeline rerun on shuffled labels.

Harmonization uses the centre label, so with k centres 1/k is not chance. The null is the whole pipeline,
harmonization included, rerun with the target and the batch variables shuffled between people. Its range is
Student's 95% prediction interval. The lowest informative balanced accuracy ranks first.
`centre_signal.verdict` is one of these:

- `centre signal`: The score is above the null's range.
- `within null`: No centre signal was found.
- `below null`: Harmonization has overcorrected the held-out rows. That is no better than `within null`.
- `uninformative`: The null is more than `uninformative_above` (0.15) from 1/k. ComBat does this to tied or
  heavy-tailed features: it writes the label into them.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from radlake.models.arrays import Floats
from radlake.models.cells import CellData
from radlake.models.kinds.identification import UNINFORMATIVE, CentreIdentification
from radlake.models.metrics import balanced_accuracy
from radlake.models.resampling import null_range
from radlake.models.rows import ResultRow, ScoreRow
from radlake.models.scoring import (
    fold_rows,
    fold_scores,
    importance_rows,
    instability,
    null_rows,
    prediction_rows,
    score_rows,
)
from radlake.models.splits import cross_validation
from radlake.models.validation import Validator

MODEL = "forest"


def evaluate_identification(cell: CellData) -> Iterator[ResultRow]:
    """Yield how well a forest names the target, what it scores on shuffled labels, and the verdict."""
    experiment = cast(CentreIdentification, cell.setup.experiment)
    validation = Validator(cell).run(cross_validation(cell))
    by_fold = fold_scores(cell, validation, MODEL)
    (score,) = score_rows(
        cell, validation, MODEL, by_fold, instability=instability(cell, validation.held(MODEL))
    )
    null = np.array([_accuracy(shuffled) for shuffled in cell.shuffles(experiment.permutations)])
    chance = 1 / len(cell.subjects.labels)
    said = verdict(score.value, null, chance=chance, margin=experiment.uninformative_above)
    yield replace(score, note="; ".join([said, *validation.warnings]))
    yield from null_rows(score, null, as_extreme=int((null >= score.value).sum()), note=said)
    yield ScoreRow(model=MODEL, metric="chance", value=chance, n_subjects=score.n_subjects)
    yield from fold_rows(cell, validation, MODEL, by_fold)
    yield from prediction_rows(cell, validation, MODEL)
    yield from importance_rows(validation)


def verdict(score: float, null: Floats, *, chance: float, margin: float) -> str:
    """Place a score against its null.

    A null far from chance means that the pipeline itself writes the label into the features, or erases it
    with the help of the test rows. The score then says nothing about the scans.
    """
    low, high = null_range(null)
    if abs(null.mean() - chance) > margin:
        return UNINFORMATIVE
    return "centre signal" if score > high else "below null" if score < low else "within null"


def _accuracy(cell: CellData) -> float:
    held = Validator(cell).run(cross_validation(cell), detail=False).held(MODEL)
    return float(balanced_accuracy(cell.subjects, held, pooled=True)(cell.subjects.weights)[0])
