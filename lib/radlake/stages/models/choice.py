"""Decides which model each experiment uses: the frozen one where there is one, else today's choice."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from radlake.models.recipe import Recipe
from radlake.predict.bundle import Bundle, Summary
from radlake.predict.stored import STAGE, read_bundle
from radlake.stages.context import Context, Row
from radlake.stages.models.bundling import Bundler
from radlake.stages.models.enrolment import Enroller
from radlake.stages.models.visits import training_people

_CHOSEN = f"SELECT {', '.join(Summary.model_fields)}, recipe FROM models"
_OUTDONE = "The results have moved on, but predictions stay frozen until `radlake freeze --release`."
_REPLACED = "A subject was forgotten or a setting changed, so frozen models are replaced and risks move."
_REFITTED = "Models were refitted, so earlier risks move; `radlake freeze` prevents that."


def settle_models(context: Context, *, choose: bool) -> None:
    """Store and publish the models to use.

    Args:
        choose: Whether the `models` view is up to date. If not, only the models in use are carried on.
    """
    lake, pinned = context.lake, context.frozen(STAGE)
    bundler, enroller = Bundler(context.study, lake), Enroller(context)
    rows = lake.rows("SELECT slot, key FROM current_fits WHERE stage = ?", [STAGE])
    before = {row["slot"]: row["key"] for row in rows} | pinned
    models = dict(_standing(bundler, before))
    if choose:
        models = _choose(context, bundler, models, pinned=pinned, before=before)
    enrolled = {slot: enroller.enrol(bundle) for slot, bundle in models.items()}
    keys = {slot: bundle.key for slot, (bundle, _) in enrolled.items()}
    missing = lake.missing("fits", keys.values())
    new = [_row(bundler, *enrolled[slot], before.get(slot)) for slot, key in keys.items() if key in missing]
    context.append("fits", new)
    # A freeze follows its model through enrolments, and holds the successor of one that had to go.
    frozen = pinned | {slot: key for slot, key in keys.items() if slot in pinned}
    for table, slots in (("frozen_fits", frozen), ("current_fits", keys)):
        context.publish(table, [{"slot": slot, "key": key} for slot, key in slots.items()], STAGE)


def _standing(bundler: Bundler, keys: Mapping[str, str]) -> Iterator[tuple[str, Bundle]]:
    """Yield the stored models whose settings are still the study's, with today's `variables`."""
    lost = bundler.lake.missing("fits", keys.values())
    for slot, key in keys.items():
        if key not in lost:
            held = read_bundle(bundler.lake, key)
            today = bundler.bundle(held.summary, held.recipe)
            if today.settings == held.settings:
                yield slot, today.model_copy(update={"enrolments": held.enrolments})


def _choose(
    context: Context,
    bundler: Bundler,
    standing: Mapping[str, Bundle],
    *,
    pinned: Collection[str],
    before: Collection[str],
) -> dict[str, Bundle]:
    models = {slot: bundle for slot, bundle in standing.items() if slot in pinned}
    news: dict[str, list[str]] = defaultdict(list)
    for row in context.lake.rows(_CHOSEN):
        recipe = Recipe.from_json(row.pop("recipe"))
        fresh = bundler.bundle(Summary(**row), recipe)
        slot, held = fresh.slot, standing.get(fresh.slot)
        if held and held.origin == fresh.origin:
            models[slot] = held.model_copy(update={"summary": fresh.summary})
        elif slot in models:
            news[_OUTDONE].append(fresh.summary.name)
        else:
            models[slot] = fresh
            if slot in before:
                news[_REPLACED if slot in pinned else _REFITTED].append(fresh.summary.name)
    for text, names in news.items():
        context.say(f"{text} Models: {', '.join(sorted(names))}.")
    return models


def _row(bundler: Bundler, bundle: Bundle, enrolled: Collection[str], earlier: str | None) -> Row:
    lake = bundler.lake
    people = training_people(lake, bundle)
    if bundle.enrolments and earlier:
        rows = lake.rows("SELECT unnest(person_ids) AS person_id FROM fits WHERE key = ?", [earlier])
        people |= {row["person_id"] for row in rows}
    details = {"summary": bundle.summary.model_dump(), "standards": bundler.standard_keys(bundle)}
    return {
        "key": bundle.key,
        "estimates": bundle.to_json(),
        "details": json.dumps(details),
        "person_ids": sorted(people.union(enrolled)),
    }
