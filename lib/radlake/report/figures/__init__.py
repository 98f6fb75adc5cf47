"""Chooses the figures that a study's results call for.

An experiment's files start with its name and protocol, as in `survival-nested-ranking.svg`.

- `ranking`: Each method's score and interval by sequence, with baselines. Needs survival or classification.
- `performance-batch-effects`, `performance-identification`: The score against the centre signal left. Needs
  two methods; for the second, centre identification too.
- `concordance-aic`, `mse-aic`: Concordance, and the Poisson model's MSE, against AIC. Needs survival with
  two methods; `models: [cox, poisson]` for both.
- `unseen-centres`: Cross-validation beside each held-out centre. Needs several centres.
- `model-curves`, `over-time`: ROC, calibration and decision curves; time-dependent AUC and Brier score.
- `kaplan-meier`, `kaplan-meier-test`: The chosen cell's risk groups, with numbers at risk. Needs survival.
- `calibration`: Observed against predicted shares. Needs two classes.
- `stability`, `stable-refits`: Correlations between normalizations; box plots before and after dropping
  unstable features. Needs: `stability`.
- `identification`: Centre identification beside its null. Needs: `centre-identification`.
- `similar-features`, `divergence`: Features alike between centres; divergence by feature family. Needs:
  `divergence`.
- `batch-effects`: Affected features in held-out patients, beside no harmonization and chance. Needs a batch
  variable with two levels.
- `densities-PLACE-VARIABLE`: The two most affected features by batch, before and after harmonization. Needs
  the same.
- `EXPERIMENT-flow`: People delivered, accepted, in the cohort and analysed, with the causes of each loss.
- `intensities-SEQUENCE`: Intensity histograms by centre under each normalization; with one centre, by batch.
  Needs a normalization.
"""

from collections.abc import Iterator
from functools import partial

from radlake.report.facts import PLACE, Facts, where
from radlake.report.figures import centres, curves, densities, models, performance, stability
from radlake.report.figures.canvas import Chart, Topic
from radlake.report.signal import with_signal
from radlake.report.wording import OUTCOME_KINDS


def experiment_charts(facts: Facts, experiment: str, protocol: str) -> Iterator[Chart]:
    """Draw the figures of one experiment under one protocol."""
    topic = Topic.of(experiment, protocol)
    own = {"experiment": experiment, "protocol": protocol}
    ranking = where(facts.ranking, **own).dropna(subset="value")
    if ranking["kind"].isin(OUTCOME_KINDS).any():
        yield performance.ranking_chart(topic, ranking, where(facts.baselines, **own))
        yield from performance.signal_charts(topic, with_signal(facts, ranking))
        yield from performance.aic_charts(topic, ranking)
    own_curves = where(facts.curves, **own)  # They include calibration.
    yield from models.model_charts(topic, own_curves)
    for draw, frame in (
        (partial(performance.unseen_chart, centres=_centres(facts)), facts.unseen),
        (curves.survival_chart, facts.survival),
        (partial(curves.survival_chart, tested=True), facts.test_survival),
        (curves.calibration_chart, facts.calibration[: 0 if len(own_curves) else None]),
        (stability.stability_chart, facts.stability),
        (stability.refits_chart, facts.refits),
        (centres.identification_chart, facts.identification),
        (centres.similarity_chart, facts.similarity),
        (centres.divergence_chart, facts.divergences),
    ):
        if len(rows := where(frame, **own)):
            yield draw(topic, rows)


def batch_charts(facts: Facts) -> Iterator[Chart]:
    """Draw the batch effects that each method leaves, and the most affected features."""
    if len(facts.effects):
        yield centres.effects_chart(facts.effects)
    if len(facts.densities):
        for _, rows in facts.densities.groupby([*PLACE, "batch_variable"], sort=False):
            yield densities.densities_chart(rows, _centres(facts))


def intensity_charts(facts: Facts) -> Iterator[Chart]:
    """Draw each sequence's intensity histograms."""
    if len(facts.histograms):
        for _, rows in facts.histograms.groupby("sequence", sort=False):
            yield densities.histograms_chart(rows, _centres(facts))


def _centres(facts: Facts) -> list[str]:
    return sorted(facts.people["centre"].dropna().unique())
