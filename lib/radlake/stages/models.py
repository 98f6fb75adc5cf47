"""Keeps each experiment's chosen model ready for use: bundled in `fits`, frozen if asked, and enrolled."""

import json
from collections import defaultdict
from collections.abc import Collection
from functools import partial

import pyarrow as pa

from radlake.errors import listing
from radlake.extract.methods import slot_of
from radlake.harmonize.tasks import Details
from radlake.keys import digest
from radlake.lake.fits import stored_fits
from radlake.lake.models import STAGE, read_bundle, withdrawn_results
from radlake.lake.reader import Lake
from radlake.models.recipe import Block, Recipe
from radlake.normalize.options import Normalization
from radlake.predict import enrolment
from radlake.predict.bundle import KEY_PREFIX, Bundle, Summary
from radlake.predict.bundling import Bundler
from radlake.predict.choice import choose
from radlake.stages import track
from radlake.stages.context import Context, Row
from radlake.stages.extract.standards import current_over, current_standard
from radlake.stages.visits import Roster, training_people

_CHOSEN = f"SELECT {', '.join(Summary.model_fields)}, recipe FROM models"
_IMAGED = "SELECT sequence, min(modality) AS modality FROM scans WHERE image_key IS NOT NULL GROUP BY ALL"
_VECTORS = "SELECT key, names_key, vector FROM vectors WHERE key IN (SELECT unnest(?::VARCHAR[]))"


def run(context: Context) -> None:
    """Take up the models that the evaluate stage has just chosen, except where one is frozen."""
    if context.study.experiments or context.lake.rows("FROM current_fits WHERE stage = ?", [STAGE]):
        _settle(context, choose_again=True)


def update(context: Context) -> None:
    """Bring new enrolments to the models in use and to MLflow, without choosing again."""
    _settle(context, choose_again=False)
    track.run(context)


def withdraw(context: Context, person: str) -> None:
    """Delete, frozen or not, the models that were trained on a person or hold their scan as a template."""
    from radlake.lake import upkeep  # Loads Spark.

    lake = context.lake
    templates = {row["key"] for row in lake.rows("SELECT key FROM fits WHERE person_id = ?", [person])}
    rows = lake.rows("SELECT key, details FROM fits WHERE starts_with(key, ?)", [KEY_PREFIX])
    stored = {row["key"]: json.loads(row["details"]) for row in rows}
    results = {key: details["summary"]["result_key"] for key, details in stored.items()}
    matched = {results[key] for key, each in stored.items() if templates.intersection(each["standards"])}
    withdrawn = withdrawn_results(lake)
    context.append("withdrawn_results", [{"result_key": key} for key in sorted(matched - withdrawn)])
    if keys := [key for key, result in results.items() if result in withdrawn | matched]:
        upkeep.delete_keys(context.spark, lake, "fits", pa.table({"key": keys}))


def _settle(context: Context, *, choose_again: bool) -> None:
    lake, pinned = context.lake, context.frozen(STAGE)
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
    roster, accepted = Roster(context.study, lake), _accepted_levels(context) if models else {}
    enrolled = {slot: _enrol(context, roster, bundle, accepted) for slot, bundle in models.items()}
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
    context: Context, roster: Roster, bundle: Bundle, accepted: enrolment.Levels
) -> tuple[Bundle, set[str]]:
    """Return the model with the levels that are due, and the people that they were learned from."""
    if not enrolment.is_due(bundle, accepted):
        return bundle, set()
    visits = roster.visits(bundle)
    complete = visits.covariates[visits.vector_keys.notna().all(axis="columns")]
    visits = visits.take(enrolment.calibration_visits(bundle, complete, accepted))
    if visits.about.empty:
        return bundle, set()
    vectors = context.lake.sql(_VECTORS, [visits.stored_keys()]).drop_duplicates("key")
    key = digest(visits.stored_keys(), visits.covariates.to_json())
    wider = enrolment.enrolled(bundle, visits.features(bundle.blocks, vectors), visits.covariates, key)
    levels = listing(f"{each.variable} '{each.level}'" for each in wider.enrolments if each.key == key)
    context.say(f"Enrolled {levels} in the model {bundle.summary.name}. Earlier risks are unchanged.")
    return wider, set(visits.about["person_id"])


def _row(lake: Lake, bundler: Bundler, bundle: Bundle, enrolled: Collection[str], earlier: str | None) -> Row:
    people = training_people(lake, bundle).union(enrolled)
    if bundle.enrolments and earlier:
        people.update(lake.sql("SELECT unnest(person_ids) AS id FROM fits WHERE key = ?", [earlier])["id"])
    standards = []
    if bundle.method and (entry := bundler.normalization(bundle.summary)):
        slots = [slot_of(entry, block.sequence, block.region) for block in bundle.blocks]
        standards = sorted(
            lake.sql("SELECT key FROM current_fits WHERE list_contains(?, slot)", [slots])["key"]
        )
    details = json.dumps({"summary": bundle.summary.model_dump(), "standards": standards})
    return {
        "key": bundle.key,
        "estimates": bundle.to_json(),
        "details": details,
        "person_ids": sorted(people),
    }
