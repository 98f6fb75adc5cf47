"""Brings MLflow into line with the lake's results, models and report."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from radlake import storage
from radlake.errors import RadlakeError
from radlake.keys import digest
from radlake.lake.record import REPORT_FOLDER
from radlake.stages.context import Context
from radlake.study.shareable import shareable_yaml
from radlake.study.study import Study
from radlake.tracking import store
from radlake.tracking.ledger import LOGGED_FILE, Ledger
from radlake.tracking.tracker import Owner, Tracker, connect

_READ = ("vectors", "feature_names", "scans", "clinical_history")
"""The tables whose Delta versions are logged with each run."""
_LOGGED = (
    "results ranking recommendations baselines signatures test_sets batch_effects robustness current_fits "
    "withdrawn_results"
)
"""What the runs and models are made from."""
_ANYTHING = " UNION ".join(
    f"(SELECT 1 FROM {name} LIMIT 1)" for name in ("experiment_cells", "batch_effects", "iccs")
)
_EVER_COMPUTED = " UNION ".join(
    f"SELECT result_key FROM {name}" for name in ("experiment_cells", "result_subjects", "withdrawn_results")
)


def run(context: Context, report: Callable[[], dict[str, bytes]] | None = None, report_key: str = "") -> None:
    """Log what has changed. After a failure the lake has it all, and the next run tries again.

    Args:
        report: Gives the report's shareable files, which `report_key` identifies.
    """
    if _fits_apart(context.study) and {__name__, "radlake.stages.report"} <= set(context.upcoming_modules):
        # The report stage will log, provided that the lake has a ledger.
        if not (ledger := Ledger.read(context.lake.uri)).found and context.lake.rows(_ANYTHING):
            ledger.claim(context.lake.uri, context.record.lake_id)
            ledger.write()
        return
    try:
        bring_up_to_date(context, report, report_key)
    except store.TrackingFailure as failure:
        context.say(f"MLflow: nothing was logged ({failure}). The lake has it all; the next run catches up.")


@contextmanager
def purging(context: Context) -> Iterator[None]:
    """By the end of the block, leave in MLflow no model of a withdrawn result, and mark those results' runs.

    All of MLflow is compared with the lake once: by a stage that logs within the block, or else after it.

    Raises:
        RadlakeError: Unless that is done.
    """
    if (ledger := Ledger.read(context.lake.uri, context.say)).found:
        ledger.claim(context.lake.uri, context.record.lake_id)
        ledger.stamps = {}
        ledger.write()
    yield
    try:
        bring_up_to_date(context, required=bool(context.lake.rows("FROM withdrawn_results LIMIT 1")))
    except store.TrackingFailure as failure:
        raise RadlakeError(
            f"MLflow may still hold models that were trained on the subject ({failure}). Make its store "
            "available, then use `radlake forget` again."
        ) from failure
    if undeleted := Ledger.read(context.lake.uri).undeleted:
        raise RadlakeError(
            "The subject is gone from the lake, but MLflow cannot delete files on Databricks. These models "
            f"were trained on a forgotten subject, and are only hidden: {', '.join(undeleted)}. Have the "
            f"workspace's administrator delete them, then empty `undeleted` in "
            f"{context.lake.uri}/{LOGGED_FILE}."
        )


def is_due_apart(context: Context) -> bool:
    """Tell whether there are new results that `track_apart` should log."""
    if not (_fits_apart(context.study) and (ledger := Ledger.read(context.lake.uri)).found):
        return False
    return ledger.stamps.get("results") != _results_stamp(context)


def _fits_apart(study: Study) -> bool:
    """A server may need this process's credentials, and most of the gain is the import of MLflow."""
    return store.own_database(study) is not None and "mlflow" not in sys.modules


def _results_stamp(context: Context) -> str:
    study = context.study
    return digest(store.tracking_uri(study), shareable_yaml(study), context.lake.state([_LOGGED]))


def bring_up_to_date(
    context: Context,
    report: Callable[[], dict[str, bytes]] | None = None,
    report_key: str = "",
    *,
    required: bool = False,
) -> None:
    """Log what is due. With `required`, a store that is no longer named is a failure.

    Raises:
        TrackingFailure: The store could not be reached, or refused a write.
    """
    study, lake = context.study, context.lake
    ledger, uri = Ledger.read(lake.uri, context.say), store.tracking_uri(study)
    if not (required or ledger.found or (not report and lake.rows(_ANYTHING))):
        return
    if uri is None and not (required and ledger.found):
        context.say("MLflow: nothing was logged. A lake on an object store needs mlflow.tracking_uri.")
        return
    if uri is None:
        raise store.TrackingFailure("the study names no mlflow.tracking_uri, though it has logged to one")
    ledger.claim(lake.uri, context.record.lake_id)
    # What was deleted on a server shows only by asking it.
    database = store.own_database(study)
    census = store.census(database, context.say) if database else None
    if census is None or census != ledger.census:
        ledger.stamps = {}
    stamps = {"results": _results_stamp(context)}
    stamps |= {"report": digest(stamps, report_key)} if report else {}
    if due := dict(stamps.items() - ledger.stamps.items()):
        if "results" in due:
            owner = Owner(ledger.owner, partial(_ever_computed, context))
            with context.console.status("Logging to MLflow"), connect(study, owner) as tracker:
                _log_results(context, tracker, ledger)
                if report and not database:
                    tracker.attach(REPORT_FOLDER, report())
            ledger.experiment_id = tracker.experiment_id
        if report and database:  # A new report alone does not wait for MLflow to be imported.
            store.attach(database, study.name, REPORT_FOLDER, report())
        ledger.stamps |= due
        ledger.census = store.census(database, context.say) if database else None
        ledger.write()


def _ever_computed(context: Context) -> list[str]:
    return list(context.lake.sql(_EVER_COMPUTED)["result_key"])


def _log_results(context: Context, tracker: Tracker, ledger: Ledger) -> None:
    # These load the models' code, which a quiet night can do without.
    from radlake.lake.models import current_models, read_bundle, withdrawn_results
    from radlake.tracking import results
    from radlake.tracking.model import purge_models, sync_models, undeletable
    from radlake.tracking.privacy import personal_content

    study, lake = context.study, context.lake
    if withdrawn := withdrawn_results(lake):
        if staying := undeletable(tracker, withdrawn):
            ledger.undeleted = sorted({*ledger.undeleted, *staying})
            ledger.write()  # Before the purge hides them.
        own = f"{lake.uri}/{store.ARTIFACTS}"
        purge_models(tracker, withdrawn, folders=[own] if storage.exists(own) else [])
    tracker.sync(list(results.parent_runs(study, lake)), versions=lake.versions(_READ), withdrawn=withdrawn)
    shared = []
    for bundle in (read_bundle(lake, each.key) for each in current_models(lake)):
        if why := personal_content(study, bundle):
            context.say(f"MLflow: the model {bundle.summary.name} stays in the lake, because {why}.")
        elif bundle.summary.result_key not in withdrawn:
            shared.append(bundle)
    sync_models(tracker, shared, sequences=list(lake.sql("SELECT DISTINCT sequence FROM scans")["sequence"]))
