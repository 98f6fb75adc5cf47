"""The sentences of the methods paragraph that describe experiments."""

from collections.abc import Iterator

import pandas as pd

from radlake.models import ranking as rule
from radlake.models.kinds import CentreIdentification, Divergence
from radlake.models.options import BaseExperiment, OutcomeExperiment, Period
from radlake.models.predictor_options import Predictors, Redundancy
from radlake.report.facts import Facts, where
from radlake.report.references import References
from radlake.report.wording import AS_PUBLISHED, OUTCOME_KINDS, counted, series
from radlake.study.shareable import from_subject
from radlake.study.study import Study

_SELECTORS = {"univariate": "univariate Cox", "forest": "survival forest", "lasso": "Cox lasso"}
_GRAF = (
    "Graf E et al. Assessment and comparison of prognostic classification schemes for survival data. "
    "Stat Med 1999;18:2529-2545."
)
_VICKERS = (
    "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating prediction models. "
    "Med Decis Making 2006;26:565-574."
)
_GRAMBSCH = (
    "Grambsch PM, Therneau TM. Proportional hazards tests and diagnostics based on weighted residuals. "
    "Biometrika 1994;81:515-526."
)


def experiment_sentences(facts: Facts, references: References) -> Iterator[str]:
    """Describe the experiments that have results, and then what they share."""
    said: set[str] = set()
    for experiment in facts.study.experiments:
        if len(ranking := where(facts.ranking, experiment=experiment.name)):
            yield from _experiment(facts, experiment, ranking)
            fitted = set(where(facts.models, experiment=experiment.name)["model"])
            learners = [learner for name, learner in experiment.learners().items() if name in fitted]
            described = [(each.sentence, each.citation) for each in learners]
            for sentence, citation in [*described, (experiment.sentence, experiment.citation)]:
                if sentence and sentence not in said:
                    said.add(sentence)
                    yield references.cite(sentence, citation)
    yield from _protocols(facts.ranking, references)
    yield from _model_checks(facts, references)


def _experiment(facts: Facts, experiment: BaseExperiment, ranking: pd.DataFrame) -> Iterator[str]:
    protocols, sizes = tuple(sorted(set(ranking["protocol"]), reverse=True)), ranking["n_subjects"]
    people = " to ".join(f"{size:,.0f}" for size in sorted({sizes.min(), sizes.max()}))
    opening = (
        f"Experiment “{experiment.name}” ({people} people; {_scope(facts.study, experiment, protocols)})"
    )
    repeats = sorted({experiment.repeats_for(int(size)) for size in sizes})
    times = f" repeated {' to '.join(f'{n:,}' for n in sorted({repeats[0], repeats[-1]}))} times" * (
        repeats != [1]
    )
    validation = f"{experiment.folds}-fold cross-validation{times}"
    if isinstance(experiment, Divergence):
        kept = f", after {_redundancy(experiment.redundancy)}," if experiment.redundancy else ""
        yield (
            f"{opening} called a feature{kept} alike between two {experiment.target} levels if its "
            f"divergence was under {experiment.threshold:g} nats, with a null from {experiment.permutations} "
            "shuffles of the labels and intervals from a grouped jackknife."
        )
    elif isinstance(experiment, CentreIdentification):
        yield (
            f"{opening} identified the {experiment.target} with {experiment.trees} trees in {validation}, "
            f"against {experiment.permutations} shuffles of the labels."
        )
        yield from _predictor_sentence(experiment.predictors, protocols)
    elif isinstance(experiment, OutcomeExperiment):
        target = "the time to the event" if experiment.TIMED else series(experiment.outcome_columns())
        fitted = series(where(facts.models, experiment=experiment.name)["model"].tolist() or ["no model"])
        penalty = f"; ridge penalty {experiment.penalty:g}" if _is_penalised(experiment) else ""
        if any(learner.selects for learner in experiment.learners().values()):
            penalty += f"; lasso share {experiment.l1_ratio:g}"
        yield f"{opening} modelled {target} ({fitted}{penalty}) in {validation}."
        yield from _predictor_sentence(experiment.predictors, protocols)
        yield from _checks(facts, experiment, protocols)
        yield from _test_set(facts, experiment)
    else:
        yield f"{opening} was of the kind {experiment.kind}."


def _protocols(ranking: pd.DataFrame, references: References) -> Iterator[str]:
    modelled = ranking[ranking["kind"].isin(OUTCOME_KINDS)]
    if modelled["protocol"].eq("nested").any():
        yield (
            "Under the nested protocol, harmonization and every step that forms predictors were refitted "
            "in each training fold, and one person's scans stayed in one fold."
        )
    if ranking["protocol"].eq(AS_PUBLISHED).any():
        yield (
            "Under the as-published protocol, those steps were fitted to all subjects before "
            "cross-validation, which makes its scores optimistic."
        )
    if len(modelled):
        yield "Patients without a usable outcome were left out."
        yield "A missing predictor counted as its training mean."
        yield references.cite(rule.SENTENCE, *rule.CITATIONS)


def _predictor_sentence(predictors: Predictors, protocols: tuple[str, ...]) -> Iterator[str]:
    steps = ["standardising", *_predictors(predictors, protocols)]
    yield f"Predictors were formed by {', then '.join(steps)}."


def _is_penalised(experiment: OutcomeExperiment) -> bool:
    return bool(experiment.penalty) and not {"cox", "poisson", "logistic"}.isdisjoint(
        experiment.model_names()
    )


def _scope(study: Study, experiment: BaseExperiment, protocols: tuple[str, ...]) -> str:
    scope = [f"{series(protocols)} protocol{'s' * (len(protocols) > 1)}"]
    for name, values in experiment.subgroup.items():
        scope.append("chosen subjects" if from_subject(study, name) else f"{name} {' or '.join(values)}")
    scope += [f"separately by {experiment.cohorts}"] * bool(experiment.cohorts)
    if experiment.combine:
        scope.append(f"{series(experiment.combine)} combined")
    if experiment.features != ("*",):
        scope.append(f"{series(experiment.features)} features")
    if experiment.exclude_features:
        scope.append(f"without {series(experiment.exclude_features)} features")
    return "; ".join(scope)


def _redundancy(redundancy: Redundancy) -> str:
    measure = "Spearman correlation" if redundancy.method == "spearman" else "R²"
    return f"dropping redundant features ({measure} threshold {redundancy.threshold:g})"


def _predictors(predictors: Predictors, protocols: tuple[str, ...]) -> Iterator[str]:
    if predictors.robust:
        yield f"keeping features whose ICC had a lower 95% bound above {predictors.robust:g}"
    if predictors.drop_affected:
        yield "dropping features that still had a batch effect"
    if predictors.redundancy:
        yield _redundancy(predictors.redundancy)
    if selection := predictors.selection:
        counts = [
            "{1:,} of {0:,}".format(*selection.counts(protocol)) + f" ({protocol})" * (len(protocols) > 1)
            for protocol in protocols
        ]
        yield (
            f"stability selection ({series(_SELECTORS[name] for name in selection.selectors)}), keeping "
            f"features chosen in at least {' or '.join(counts)} subsamples of {selection.fraction:.0%}"
        )
    if predictors.pca:
        yield f"taking up to {predictors.pca} principal components"


def _checks(facts: Facts, experiment: OutcomeExperiment, protocols: tuple[str, ...]) -> Iterator[str]:
    if experiment.clinical and experiment.add_clinical:
        yield f"The clinical variables ({series(experiment.clinical)}) were added to the features."
    names = {
        "clinical": f"the clinical variables ({', '.join(experiment.clinical)})",
        "volume": "volume",
        "centre": "centre",
    }
    if scored := sorted(set(where(facts.baselines, experiment=experiment.name)["baseline"])):
        yield f"Baselines used {series(f'{names[name]} alone' for name in scored)}."
    if len(where(facts.unseen, experiment=experiment.name)):
        if experiment.train_centres:
            centres = " or ".join(experiment.train_centres)
            yield f"Models were trained at {centres} and tested at the other centres."
        else:
            yield (
                "Each centre was also held out in turn, harmonized from its own unlabelled scans, and "
                "compared with a cross-validation of the other centres."
            )
    if experiment.protect_outcome and AS_PUBLISHED in protocols:
        yield "As published, the outcome was protected during harmonization."
    if (stability := experiment.stability) and len(where(facts.refits, experiment=experiment.name)):
        yield (
            f"Models were refitted on the signature features with a Spearman correlation over "
            f"{stability.threshold:g} across at least {stability.methods} normalizations."
        )


def _test_set(facts: Facts, experiment: OutcomeExperiment) -> Iterator[str]:
    """Describe an experiment's test set, if a model was scored on it."""
    if (tests := where(facts.test_sets, experiment=experiment.name)).empty:
        return
    sizes = " to ".join(
        f"{size:,}" for size in sorted({tests["n_subjects"].min(), tests["n_subjects"].max()})
    )
    conditions = [
        "chosen subjects" if from_subject(facts.study, name) else f"{name}: {_condition(wanted)}"
        for name, wanted in experiment.test.items()
    ]
    yield (
        f"A further {sizes} people ({series(conditions)}) formed a test set, which had no part in any fit or "
        f"choice. In all, {counted(tests['n_models_scored'].max(), 'model was', 'models were')} scored on it."
    )
    if enrolled := sorted({level for levels in tests["enrolled"] for level in levels}):
        yield f"New batches ({series(enrolled)}) were harmonized from the test set's own unlabelled scans."
    if experiment.TIMED:
        yield "Its risk groups were split at the median training risk."


def _condition(wanted: Period | tuple[str, ...]) -> str:
    if not isinstance(wanted, Period):
        return " or ".join(wanted)
    ends = (("from", wanted.start), ("before", wanted.before))
    return " and ".join(f"{word} {day}" for word, day in ends if day)


def _model_checks(facts: Facts, references: References) -> Iterator[str]:
    """Say how the stored models were described and checked."""
    curves, checks = set(facts.curves["curve"]), facts.model_checks
    if facts.coefficients["ci_low"].notna().any():
        yield "Ratios have Wald intervals, which allow for any ridge penalty and for repeated visits."
    if "brier" in curves:
        sentence = (
            "Time-dependent scores were weighted by the inverse probability of censoring within each centre."
        )
        yield references.cite(sentence, _GRAF)
    if "decision" in curves:
        yield references.cite("Net benefit was shown by decision curves.", _VICKERS)
    if checks["proportional_hazards_p"].notna().any():
        yield references.cite("Proportional hazards were tested on scaled Schoenfeld residuals.", _GRAMBSCH)
