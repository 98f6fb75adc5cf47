"""Decides which model each experiment uses: the frozen one where there is one, else today's choice.

Before a freeze, new scans or outcomes can relearn a matching normalization and choose and fit the model
again, and the run says that risks move. After it:

- New scans or outcomes leave the model as it is. The `models` view and the report show the newer choice, and
  the run says so.
- If `variables` is edited, the model takes the new maps.
- If the experiment, or a setting behind its features, is edited, the model is replaced and the new one is
  frozen. The run says so.

Enrolment learns the new level's estimates for each model from 10 to 2,000 of its unlabelled visits. It
happens once, and moves no earlier risk. A level that was in the harmonization when it was frozen, but not in
a model's training, is enrolled by the next `radlake run`, `radlake enrol` or `radlake predict` of the lake.
`radlake freeze --release` lets the next run choose again.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from radlake.predict.bundle import Bundle

_OUTDONE = "The results have moved on, but predictions stay frozen until `radlake freeze --release`."
_REPLACED = "A subject was forgotten or a setting changed, so frozen models are replaced and risks move."
_REFITTED = "Models were refitted, so earlier risks move; `radlake freeze` prevents that."


def choose(
    chosen: Iterable[Bundle],
    standing: Mapping[str, Bundle],
    *,
    pinned: Collection[str],
    used: Collection[str],
) -> tuple[dict[str, Bundle], list[str]]:
    """Return the model of each slot, and what the user must be told.

    Args:
        chosen: The models that today's results recommend.
        standing: The stored models whose settings are still the study's, by slot.
        pinned: The slots that are frozen.
        used: The slots that had a model until now.
    """
    models = {slot: bundle for slot, bundle in standing.items() if slot in pinned}
    news: dict[str, list[str]] = defaultdict(list)
    for fresh in chosen:
        slot, held = fresh.slot, standing.get(fresh.slot)
        if held and held.origin == fresh.origin:
            models[slot] = held.model_copy(update={"summary": fresh.summary})
        elif slot in models:
            news[_OUTDONE].append(fresh.summary.name)
        else:
            models[slot] = fresh
            if slot in used:
                news[_REPLACED if slot in pinned else _REFITTED].append(fresh.summary.name)
    return models, [f"{text} Models: {', '.join(sorted(names))}." for text, names in news.items()]
