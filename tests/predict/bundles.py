"""Models fitted to synthetic features without Spark."""

import numpy as np

from radlake.models.validation import Validator
from radlake.predict.bundle import Bundle, Summary
from radlake.readers.table_options import Variable
from tests.models.cohorts import make_cell, survival


def fitted(*, harmonization="combat", per_centre=30, classes=False, variables=None, result="r1", blanks=0):
    """Return a bundle, and its training rows as a user would give them. Half the features have ties."""
    rng, size = np.random.default_rng(0), 3 * per_centre
    centres, ages = np.arange(size) // per_centre, rng.normal(60, 9, size)
    values = np.hstack([rng.normal(size=(size, 4)), rng.poisson(2, (size, 4))]) + centres[:, None]
    signal = values[:, 0] + 0.5 * values[:, 4] - 1.5 * centres - 1
    time, event = survival(rng, signal)
    outcome = {"classes": signal > 0, "trees": 10} if classes else {"time": time, "classes": event}
    grades = np.array(["low", "High"], object)[np.arange(size) % 2]
    grades[:blanks] = np.nan
    cell = make_cell(
        values,
        centres,
        covariates={"age": ages, "grade": grades},
        harmonization=harmonization,
        clinical=["age", "grade"],
        **outcome,
    )
    names = ("sequence", "phase", "region", "normalization", "discretization")
    summary = Summary(
        **dict.fromkeys(names, "none"),
        experiment="x",
        kind=cell.setup.experiment.kind,
        cohort="all",
        harmonization=harmonization,
        model="cox",
        metric="c_index",
        corrected_value=0.625,
        corrected_ci_low=0.5,
        corrected_ci_high=0.75,
        n_subjects=size,
        result_key=result,
    )
    bundle = Bundle(
        summary=summary,
        settings="",
        variables={name: Variable.model_validate(each) for name, each in (variables or {}).items()},
        method=None,
        acquisition=None,
        recipe=Validator(cell).recipe(),
    )
    return bundle, cell.features.join(cell.subjects.covariates)
