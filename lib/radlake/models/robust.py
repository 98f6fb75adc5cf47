"""Finds the features that are repeatable in a fit's training people."""

import numpy as np

from radlake.errors import Refusal
from radlake.models.arrays import Flags, Ints
from radlake.models.cells import CellData
from radlake.robustness.icc import FEWEST_PEOPLE, TOO_FEW


def robust_features(cell: CellData, rows: Ints, threshold: float) -> Flags:
    """Mark the features whose ICC's lower bound is above a threshold, under every source of variation.

    Raises:
        Refusal: If a block has no repeats, or too few of the rows' people have those of a source.
    """
    people, kept = {cell.subjects.person_ids[row] for row in rows}, []
    for block, sources in zip(cell.blocks, cell.repeats_by_block, strict=True):
        if not sources:
            raise Refusal(
                f"predictors.robust needs repeats of {block.sequence}, region {block.region}, and its people "
                "have none; set robustness.perturbations, or leave that out of the experiment"
            )
        robust = np.ones(len(block.features), np.bool_)
        for repeats in sources:
            found = repeats.iccs(people)
            if (found.reason == TOO_FEW).all():
                raise Refusal(
                    f"predictors.robust cannot judge robustness.{repeats.group.source} from a training "
                    f"fold's {found.n_people.max()} people with those repeats: it takes {FEWEST_PEOPLE}, "
                    f"and one more for each further centre; deliver more, or remove that source"
                )
            robust &= found.ci_low > threshold
        kept.append(robust)
    return np.concatenate([np.empty(0, np.bool_), *kept])
