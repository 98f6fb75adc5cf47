"""Reads the lake into the report's aggregates. Nothing about one person gets past this module.

`report.html` and `figures` hold no subject's identifier, no path and no row about one person. Centre names,
batch levels and feature names do appear.

- Refusals and exclusions are counted by cause. The `deliveries` and `exclusions` tables have each reason.
- A note on harmonization comes without its cross-tabulation, which `harmonization_fits` has.
- A level of fewer than 3 people gets no density, histogram, column, outcome count or held-out score;
  quartiles need 5.
- Kaplan-Meier curves are read at up to 120 evenly spaced days, without censoring marks, and end once neither
  group has 2% of its people, or 3, at risk. The `kaplan_meier` view has the exact steps.

These are aggregates, not a guarantee of anonymity for a very small study. `radlake forget` deletes the
folder, and the next report replaces the copy in the current parent runs; superseded runs keep theirs.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress

import pandas as pd

from radlake.errors import Refusal
from radlake.models.kinds import Classification, Survival
from radlake.readers.outcomes import class_outcome, survival_outcome
from radlake.report import queries
from radlake.report.causes import cause_of
from radlake.report.characteristics import characteristics
from radlake.report.distributions import survival_on_grid
from radlake.report.facts import COMPARISON, METHOD, SMALLEST_GROUP, Facts, where
from radlake.report.samples import Remember, batch_levels, densities, histograms
from radlake.report.source import Source
from radlake.study.held_out import in_test_set
from radlake.study.shareable import from_subject
from radlake.study.study import Study


def gather(
    study: Study,
    lake: Source,
    cohort: pd.DataFrame,
    *,
    notice: str | None,
    current: Collection[str],
    n_flagged: int = 0,
    remember: Remember = lambda _name, _key, make: make(),
) -> Facts:
    """Read everything that the report shows."""
    levels = batch_levels(study, cohort)
    frames = {name: lake.sql(query) for name, query in queries.QUERIES.items()}
    frames |= {name: _by_cause(study, lake.sql(query)) for name, query in queries.REASONS.items()}
    if not set(cohort["sequence"].unique()) <= set(frames["cells"]["sequence"]):
        frames["cells"] = lake.sql(queries.CELLS.format(source="current_vectors"))
    # With one level there is nothing to differ between, and "0% affected" would mislead.
    varied = levels.columns[levels.nunique() > 1]
    frames["effects"] = frames["effects"][frames["effects"]["batch_variable"].isin(varied)]
    outcomes = list(_outcomes(study, cohort, levels[varied]))
    (counts,) = lake.rows(queries.COUNTS, {"n_kept": len(cohort)})
    steps = lake.sql(queries.SURVIVAL_STEPS)
    personal = [name for each in study.experiments for name in each.columns() if from_subject(study, name)]
    terms = frames["coefficients"]
    frames["coefficients"] = terms[
        ~terms["predictor"].map(lambda name: name.partition("=")[0]).isin(personal)
    ]
    return Facts(
        study=study,
        notice=notice,
        n_flagged=n_flagged,
        current=current,
        n_delivered=counts["n_accepted"] + int(frames["lost"]["n_people"].sum()),
        people=_people(cohort),
        characteristics=characteristics(study, cohort, _sets(study, cohort)),
        outcomes=pd.concat(outcomes) if outcomes else pd.DataFrame(columns=["experiment"]),
        survival=_survival(where(steps, in_test_set=False)),
        test_survival=_survival(where(steps, in_test_set=True)),
        densities=densities(study, lake, cohort, levels[varied], frames["ranking"], remember),
        histograms=histograms(study, lake, cohort, levels[varied], remember),
        **counts,
        **frames,
    )


def _sets(study: Study, cohort: pd.DataFrame) -> dict[str, pd.Series]:
    """Mark the training and test scans; experiments are named only if their test sets differ."""
    distinct = {str(each.test_set()): each for each in reversed(study.experiments) if each.test_set()}
    sets: dict[str, pd.Series] = {}
    for experiment in reversed(distinct.values()):
        marks, name = in_test_set(experiment, cohort), f" ({experiment.name})" * (len(distinct) > 1)
        sets |= {
            side + name: own.fillna(False).astype(bool)
            for side, own in (("Training", ~marks), ("Test", marks))
        }
    return sets


def _people(cohort: pd.DataFrame) -> pd.DataFrame:
    counts = []
    for everyone in ([], ["sequence"], ["centre"], ["centre", "sequence"]):
        people = cohort.assign(**dict.fromkeys(everyone)).groupby(["centre", "sequence"], dropna=False)
        counts += people["person_id"].agg(n_people="nunique", n_scans="size").reset_index().to_dict("records")
    return pd.DataFrame(counts or [{"centre": None, "sequence": None, "n_people": 0, "n_scans": 0}])


def _by_cause(study: Study, counts: pd.DataFrame) -> pd.DataFrame:
    """Add up rows of identifying columns, a reason and a count, with the cause in place of the reason."""
    *keys, _, count = counts.columns
    outcomes = [
        name for each in study.experiments for name in (*each.outcome_columns(), each.cohorts) if name
    ]
    columns = list(dict.fromkeys([*outcomes, *study.harmonization.variables()]))
    causes = {reason: cause_of(reason or "", columns=columns) for reason in counts["reason"].unique()}
    counts = counts.assign(cause=[causes[reason] for reason in counts["reason"]])
    return counts.groupby([*keys, "cause"], dropna=False)[[count]].sum().reset_index()


def _outcomes(study: Study, cohort: pd.DataFrame, levels: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for experiment in study.experiments:
        with suppress(Refusal):  # The evaluate stage reports an outcome that cannot be read.
            if isinstance(experiment, Survival):
                events = survival_outcome(cohort, time=experiment.time, event=experiment.event)["event"]
                outcome = events.map({True: "Event", False: "Censored"})
            elif isinstance(experiment, Classification):
                outcome = class_outcome(cohort, target=experiment.target)
            else:
                continue
            for variable, level in levels.items():
                known = pd.DataFrame(
                    {"person": cohort["person_id"], "level": level, "outcome": outcome}
                ).dropna()
                known = known[known.groupby("level")["person"].transform("nunique") >= SMALLEST_GROUP]
                counts = known.groupby(["level", "outcome"])["person"].nunique().reset_index(name="n_people")
                if len(counts):
                    yield counts.assign(experiment=experiment.name, variable=variable)


def _survival(steps: pd.DataFrame) -> pd.DataFrame:
    cell = [*COMPARISON, *METHOD, "discretization", "logrank_p"]
    curves = [
        own[cell].head(1).merge(survival_on_grid(own), how="cross")
        for _, own in steps.groupby(COMPARISON, sort=False)
    ]
    return pd.concat(curves) if curves else steps[cell]
