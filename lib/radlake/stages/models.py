"""Stores each experiment's chosen model with all that prediction needs, and enrols new batches in it."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cache, partial

import pandas as pd

from radlake.errors import listing
from radlake.extract.methods import slot_of
from radlake.harmonize.tasks import Details
from radlake.keys import digest
from radlake.lake import upkeep
from radlake.lake.fits import FitRow, stored_fits
from radlake.lake.models import STAGE, name_lists, read_bundle, withdrawn_results
from radlake.lake.reader import Lake
from radlake.models.recipe import Block, Recipe
from radlake.normalize.options import Normalization
from radlake.predict import enrolment
from radlake.predict.bundle import KEY_PREFIX, Bundle, Summary
from radlake.predict.bundling import Bundler
from radlake.predict.choice import choose
from radlake.predict.visits import Visit, covariates_in, features_in, members_of, visits_query
from radlake.stages import track
from radlake.stages.cohort import cohort_table
from radlake.stages.context import Context
from radlake.stages.extract.standards import current_over, current_standard
from radlake.study.own_code import load_own_code

_CHOSEN = f"SELECT {', '.join(Summary.model_fields)}, recipe FROM models"
_IMAGED = "SELECT sequence, min(modality) AS modality FROM scans WHERE image_key IS NOT NULL GROUP BY ALL"
_TRAINED = "SELECT DISTINCT person_id FROM result_subjects WHERE result_key = ?"


def run(context: Context) -> None:
    """Start using the models that the evaluate stage has just chosen. A frozen model is not replaced."""
    if context.study.experiments or context.lake.rows("FROM current_fits WHERE stage = ?", [STAGE]):
        _settle(context, choose_again=True)


def update(context: Context) -> None:
    """Bring new enrolments to the models in use and to MLflow, without choosing again."""
    _settle(context, choose_again=False)
    track.run(context)


def withdraw(context: Context, person: str) -> None:
    """Delete, frozen or not, the models that were trained on a person or hold their scan as a template."""
    lake = context.lake
    templates = {row["key"] for row in lake.rows("SELECT key FROM fits WHERE person_id = ?", [person])}
    rows = lake.rows("SELECT key, details FROM fits WHERE starts_with(key, ?)", [KEY_PREFIX])
    stored = {row["key"]: json.loads(row["details"]) for row in rows}
    results = {key: details["summary"]["result_key"] for key, details in stored.items()}
    matched = {results[key] for key, each in stored.items() if templates.intersection(each["standards"])}
    withdrawn = withdrawn_results(lake)
    context.append("withdrawn_results", [{"result_key": key} for key in sorted(matched - withdrawn)])
    upkeep.delete_rows(
        lake, "fits", "key", [key for key, own in results.items() if own in withdrawn | matched]
    )


def _settle(context: Context, *, choose_again: bool) -> None:
    lake, pinned = context.lake, context.frozen(STAGE)
    load_own_code(context.study)
    modalities = {row["sequence"]: row["modality"] for row in lake.rows(f"{_IMAGED} ORDER BY ALL")}
    bundler = Bundler(context.study, modalities, partial(_standard, lake), current_over(lake, modalities))
    rows = lake.rows("SELECT slot, key FROM current_fits WHERE stage = ?", [STAGE])
    before = {row["slot"]: row["key"] for row in rows} | pinned
    lost = lake.missing("fits", before.values())
    held = {slot: bundler.renewed(read_bundle(lake, key)) for slot, key in before.items() if key not in lost}
    models = {slot: bundle for slot, bundle in held.items() if bundle}
    if choose_again:
        recipes = ((Recipe.from_json(row.pop("recipe")), row) for row in lake.rows(_CHOSEN))
        chosen = [bundler.bundle(Summary(**row), recipe) for recipe, row in recipes]
        models, news = choose(chosen, models, pinned=pinned, used=before)
        for text in news:
            context.say(text)
    accepted = _accepted_levels(context) if models else {}
    cohort = cache(partial(cohort_table, context.study, lake))
    enrolled = {slot: _enrol(context, bundle, accepted, cohort) for slot, bundle in models.items()}
    keys = {slot: bundle.key for slot, (bundle, _) in enrolled.items()}
    due = lake.missing("fits", keys.values())
    new = [_row(lake, bundler, *enrolled[slot], before.get(slot)) for slot in keys if keys[slot] in due]
    context.append("fits", new)
    # A freeze follows its model through enrolments, and holds the successor of one that had to go.
    frozen = pinned | {slot: key for slot, key in keys.items() if slot in pinned}
    for table, slots in (("frozen_fits", frozen), ("current_fits", keys)):
        context.publish(table, [{"slot": slot, "key": key} for slot, key in slots.items()], STAGE)


def _standard(lake: Lake, entry: Normalization, block: Block) -> tuple[float, ...] | None:
    standard = current_standard(lake, entry, block.sequence, block.region)
    return standard.targets if standard else None


def _accepted_levels(context: Context) -> enrolment.Levels:
    levels: dict[str, set[str]] = defaultdict(set)
    if frozen := context.frozen("harmonize"):
        for row in stored_fits(context.lake, frozen.values(), "details").values():
            for batch in Details.model_validate_json(row.details or "").batches:
                levels[batch.variable].update(batch.levels)
    return levels


def _enrol(
    context: Context, bundle: Bundle, accepted: enrolment.Levels, cohort: Callable[[], pd.DataFrame]
) -> tuple[Bundle, set[str]]:
    """Return the model with the levels that are due, and the people that they were learned from."""
    if not enrolment.is_due(bundle, accepted):
        return bundle, set()
    lake, members = context.lake, members_of(context.study, bundle, cohort())
    members = members[members["scan_id"].isin(enrolment.newcomers(bundle, cohort()).index)]
    query, params = visits_query(bundle)
    complete = f"FROM ({query}) WHERE list_count(vectors) = len(vectors) ORDER BY person_id, visit"
    visits = [Visit(**row) for row in lake.rows(complete, params, members=members)] if len(members) else []
    chosen = enrolment.calibration_visits(bundle, covariates_in(bundle, visits), accepted) if visits else ()
    if not (visits := [visits[position] for position in chosen]):
        return bundle, set()
    keys = [key for visit in visits for key in visit.vectors]
    vectors = lake.select("vectors", keys, ["key", "names_key", "vector"]).to_pandas().drop_duplicates("key")
    key = digest(keys, [visit.variables for visit in visits])
    index = pd.Index([visit.person_id + visit.visit for visit in visits])  # Normal scores break ties by it.
    tables = features_in(bundle, visits, vectors, name_lists(lake)), covariates_in(bundle, visits)
    wider = enrolment.enrolled(bundle, tables[0].set_axis(index), tables[1].set_axis(index), key)
    levels = listing(f"{each.variable} '{each.level}'" for each in wider.enrolments if each.key == key)
    context.say(f"Enrolled {levels} in the model {bundle.summary.name}. Earlier risks are unchanged.")
    return wider, {visit.person_id for visit in visits}


def _row(
    lake: Lake, bundler: Bundler, bundle: Bundle, enrolled: Collection[str], earlier: str | None
) -> FitRow:
    people = {*lake.sql(_TRAINED, [bundle.summary.result_key])["person_id"], *enrolled}
    if bundle.enrolments and earlier:
        people.update(lake.sql("SELECT unnest(person_ids) AS id FROM fits WHERE key = ?", [earlier])["id"])
    standards = []
    if bundle.method and (entry := bundler.normalization(bundle.summary)):
        slots = [slot_of(entry, block.sequence, block.region) for block in bundle.blocks]
        standards = sorted(
            lake.sql("SELECT key FROM current_fits WHERE list_contains(?, slot)", [slots])["key"]
        )
    details = json.dumps({"summary": bundle.summary.model_dump(), "standards": standards})
    return FitRow(bundle.key, bundle.to_json(), details, sorted(people))
