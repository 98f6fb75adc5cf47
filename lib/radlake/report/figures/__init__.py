"""Chooses the figures that a study's results call for."""

from collections.abc import Iterator
from functools import partial

from radlake.report.facts import PLACE, Facts, where
from radlake.report.figures import centres, curves, models, performance, stability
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
        (performance.unseen_chart, facts.unseen),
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
            yield curves.densities_chart(rows)


def intensity_charts(facts: Facts) -> Iterator[Chart]:
    """Draw each sequence's intensity histograms."""
    if len(facts.histograms):
        for _, rows in facts.histograms.groupby("sequence", sort=False):
            yield curves.histograms_chart(rows)
