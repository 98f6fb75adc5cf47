"""Logs the models that hold aggregates only to MLflow, and withdraws those behind a forgotten person."""

import json

import pyarrow as pa

from radlake.harmonize.batch_quantiles import BATCH_KNOTS, BatchQuantileMaps
from radlake.harmonize.batches import POOL, UNKNOWN
from radlake.keys import digest
from radlake.predict.bundle import KEY_PREFIX, Bundle
from radlake.predict.stored import current_models, read_bundle
from radlake.predict.variables import terms_of
from radlake.readers.table_options import ancestry
from radlake.stages.context import Context
from radlake.stages.models.bundling import PERSONAL
from radlake.stages.track import log_once
from radlake.study.study import Study
from radlake.tracking.model import sync_models
from radlake.tracking.tracker import Tracker

_STORED = "SELECT key, details FROM fits WHERE starts_with(key, ?)"


def log_models(context: Context) -> None:
    """Bring MLflow's models into line with the lake's."""
    lake = context.lake
    keys, withdrawn = [each.key for each in current_models(lake)], _withdrawn(context)

    def log(tracker: Tracker) -> None:
        shared = []
        for bundle in (read_bundle(lake, key) for key in keys):
            if why := personal_content(context.study, bundle):
                context.say(f"MLflow: the model {bundle.summary.name} stays in the lake, because {why}.")
            else:
                shared.append(bundle)
        sync_models(tracker, shared, withdrawn=withdrawn)

    if keys or withdrawn:
        log_once(context, "models", digest(keys, sorted(withdrawn)), log)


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


def withdraw(context: Context, person: str) -> None:
    """Delete, frozen or not, the models that were trained on a person or hold their scan as a template."""
    from radlake.lake import upkeep  # Loads Spark.

    lake = context.lake
    templates = {row["key"] for row in lake.rows("SELECT key FROM fits WHERE person_id = ?", [person])}
    stored = {row["key"]: json.loads(row["details"]) for row in lake.rows(_STORED, [KEY_PREFIX])}
    results = {key: details["summary"]["result_key"] for key, details in stored.items()}
    matched = {
        results[key] for key, details in stored.items() if templates.intersection(details["standards"])
    }
    withdrawn = _withdrawn(context)
    context.append("withdrawn_results", [{"result_key": key} for key in sorted(matched - withdrawn)])
    if keys := [key for key, result in results.items() if result in withdrawn | matched]:
        upkeep.delete_keys(context.spark, lake, "fits", pa.table({"key": keys}))


def _withdrawn(context: Context) -> set[str]:
    return {row["result_key"] for row in context.lake.rows("SELECT result_key FROM withdrawn_results")}
