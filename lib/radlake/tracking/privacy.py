"""Keeps out of MLflow the models that hold data of single people.

A model holds no subject identifier, `person_id` or path. Its numbers are aggregates, with these limits:

- **A histogram-matching template.** One person's intensity quantiles. Logged, and deleted when they are
  forgotten.
- **`quantile` harmonization.** 20 quantiles of each feature in each batch, among them its extremes. For a
  batch of up to 20 scans, those are all its values. A model with such a batch is not logged, and is used from
  the lake.
- **Normal scores.** Up to 41 quantiles of each feature. The outer ones follow from the few most extreme
  values. Logged. No value is tied to a person or to another feature's.
- **A forest.** Thresholds between training values. Logged.
- **A variable whose levels are subjects.** Their identifiers. The model is not logged.

`radlake forget` deletes every model that was trained on the person or holds their template, frozen or not,
from the lake and from MLflow, files included, and fails if MLflow cannot be reached. The next evaluation
replaces it, so risks move. Copies that you have downloaded are yours to delete. A frozen enrolment is an
aggregate, and stays.
"""

from radlake.harmonize.batch_quantiles import BATCH_KNOTS, BatchQuantileMaps
from radlake.harmonize.batches import POOL, UNKNOWN
from radlake.predict.bundle import Bundle
from radlake.predict.bundling import PERSONAL
from radlake.predict.variables import terms_of
from radlake.readers.table_options import ancestry
from radlake.study.study import Study


def personal_content(study: Study, bundle: Bundle) -> str | None:
    """Say what a model holds of single people that MLflow must not get; None if nothing."""
    levels = [(term.name, term.levels or ()) for term in terms_of(bundle.recipe)]
    for fit in (block.harmonization for block in bundle.blocks):
        levels += [(batch.variable, (*batch.levels, *batch.pooled)) for batch in fit.batches]
        mapped = {step.variable for step in fit.steps if isinstance(step, BatchQuantileMaps)}
        if any(min(batch.sizes) <= BATCH_KNOTS for batch in fit.batches if batch.variable in mapped):
            return f"the quantiles of a batch of up to {BATCH_KNOTS} scans are those scans' own values"
    for name, known in levels:
        names = ancestry(name, study.variables)
        declared = [study.variables[each] for each in names if each in study.variables]
        chosen = {"", POOL, UNKNOWN, *(level for v in declared for level in (*v.map.values(), *v.groups))}
        if names[-1] in PERSONAL and not chosen.issuperset(known):
            return f"the levels of {name} identify subjects"
    return None
