"""Keeps out of MLflow the models that hold data of single people."""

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
