"""The sentences of the methods paragraph that describe experiments."""

from collections.abc import Iterator

from radlake.models.kinds import CentreIdentification, Divergence, Experiment, Survival
from radlake.models.options import BaseExperiment, OutcomeExperiment, Predictors, Redundancy
from radlake.report.facts import Facts
from radlake.report.wording import AS_PUBLISHED, OUTCOME_KINDS, series
from radlake.study.shareable import from_subject
from radlake.study.study import Study

_SELECTORS = {"univariate": "univariate Cox", "forest": "survival forest", "lasso": "Cox lasso"}
_MODELS = {
    "cox": "Cox regression",
    "poisson": "Poisson regression",
    "logistic": "logistic regression",
    "forest": "a random forest",
}


def experiment_sentences(study: Study, experiment: Experiment, sizes: list[int]) -> Iterator[str]:
    """Describe one experiment, whose comparisons have these numbers of people."""
    protocols = experiment.protocols(study.protocol)
    people = " to ".join(f"{size:,}" for size in sorted({min(sizes), max(sizes)}))
    opening = f"In experiment “{experiment.name}” ({people} people; {_scope(study, experiment, protocols)}),"
    if isinstance(experiment, Divergence):
        kept = f", after {_redundancy(experiment.redundancy)}," if experiment.redundancy else ""
        yield (
            f"{opening} each feature{kept} was compared between pairs of {experiment.target} levels by the "
            "Jensen-Shannon divergence of kernel density estimates, and called alike under "
            f"{experiment.threshold:g} nats; the null came from {experiment.permutations} shuffles of the "
            "labels."
        )
        return
    if isinstance(experiment, CentreIdentification):
        yield (
            f"{opening} a random forest of {experiment.trees} trees identified the {experiment.target} in "
            f"{_validation(experiment)}; its balanced accuracy was compared with the whole pipeline rerun on "
            f"{experiment.permutations} shuffles of the labels."
        )
    else:
        target = "survival" if isinstance(experiment, Survival) else experiment.target
        models = series(_MODELS[name] for name in experiment.model_names())
        penalty = f" (ridge penalty {experiment.penalty:g})" if _is_penalised(experiment) else ""
        yield f"{opening} {target} was modelled by {models}{penalty}, in {_validation(experiment)}."
    if steps := list(_predictors(experiment.predictors, protocols)):
        yield f"Predictors were formed by {', then '.join(steps)}."
    if isinstance(experiment, OutcomeExperiment):
        yield from _checks(experiment, protocols)


def protocol_sentences(facts: Facts) -> Iterator[str]:
    """Describe the protocols, intervals and ranking that the results share."""
    ranking = facts.ranking
    protocols = set(ranking["protocol"])
    if "nested" in protocols:
        yield (
            "Under the nested protocol, harmonization and every step that forms predictors were refitted "
            "in each training fold, and one person's scans stayed in one fold."
        )
    if AS_PUBLISHED in protocols:
        yield (
            "Under the as-published protocol, those steps were fitted to all subjects before "
            "cross-validation, which makes its scores optimistic."
        )
    if ranking["kind"].isin(OUTCOME_KINDS).any() and facts.people["centre"].nunique() > 1:
        yield "Outcome scores compared patients of the same centre only."
    resamples = {each.bootstraps for each in facts.study.experiments if not isinstance(each, Divergence)}
    if resamples and len(ranking):
        counts = " or ".join(f"{count:,}" for count in sorted(resamples))
        yield (
            f"Intervals are 95% percentile intervals from {counts} bootstrap resamples of people, widened by "
            "up to √2 where those people also trained the models that scored each other."
        )
    if (ranking["kind"] == "divergence").any():
        yield "Intervals of divergences come from a grouped jackknife."
    if (ranking["n_methods"] > 1).any():
        yield (
            "Methods were compared on the same subjects, folds and resamples, by their mean over "
            "discretizations. The best score was corrected for having been picked, by choosing within each "
            "resample and scoring outside it."
        )


def _is_penalised(experiment: OutcomeExperiment) -> bool:
    return bool(experiment.penalty) and experiment.model_names() != ("forest",)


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


def _validation(experiment: BaseExperiment) -> str:
    repeats = f" repeated {experiment.repeats:,} times" if (experiment.repeats or 1) > 1 else ""
    return f"{experiment.folds}-fold cross-validation{repeats}"


def _redundancy(redundancy: Redundancy) -> str:
    measure = "Spearman correlation" if redundancy.method == "spearman" else "R²"
    return f"dropping redundant features ({measure} threshold {redundancy.threshold:g})"


def _predictors(predictors: Predictors, protocols: tuple[str, ...]) -> Iterator[str]:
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


def _checks(experiment: OutcomeExperiment, protocols: tuple[str, ...]) -> Iterator[str]:
    if experiment.clinical:
        use = "were added to the features and " * experiment.add_clinical + "formed a clinical-only baseline"
        yield f"The clinical variables ({series(experiment.clinical)}) {use}."
    if others := [name for name in experiment.baselines if name != "clinical"]:
        yield f"Baselines also used {' alone, and '.join(others)} alone."
    if experiment.leave_one_centre_out:
        yield "Each centre was also held out in turn."
    if experiment.train_centres:
        yield (
            f"Models were trained at {' or '.join(experiment.train_centres)} and tested at the other centres."
        )
    if experiment.protect_outcome and AS_PUBLISHED in protocols:
        yield "As published, the outcome was protected during harmonization."
    if stability := experiment.stability:
        yield (
            f"Models were refitted on the signature features with a Spearman correlation over "
            f"{stability.threshold:g} across at least {stability.methods} normalizations."
        )
