"""Puts the report together: decisions first, then the evidence, the cohort and the methods."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

from radlake.report import caveats, figures, tables
from radlake.report.answers import Answer
from radlake.report.checklists import checklist
from radlake.report.facts import Facts
from radlake.report.figures.canvas import Chart, styled
from radlake.report.figures.flow import flow_charts
from radlake.report.folder import PAGE
from radlake.report.html import render
from radlake.report.methods import methods_paragraph
from radlake.report.models import model_tables
from radlake.report.robustness import robustness_tables
from radlake.report.spreadsheets import csv_bytes
from radlake.report.wording import OUTCOME_KINDS, counted


@dataclass(frozen=True)
class Results:
    """One experiment under one protocol."""

    experiment: str
    protocol: str
    kind: str
    answers: list[Answer]
    charts: list[Chart]
    tables: list[tables.Table]


@dataclass
class _Gallery:
    """Collects the figures, and keeps their file names distinct."""

    charts: list[Chart] = field(default_factory=list)
    _seen: Counter[str] = field(default_factory=Counter)

    def add(self, charts: Iterable[Chart]) -> list[Chart]:
        start = len(self.charts)
        for chart in charts:
            self._seen[chart.name] += 1
            count = self._seen[chart.name]
            self.charts.append(chart if count == 1 else replace(chart, name=f"{chart.name}_{count}"))
        return self.charts[start:]


def report_files(facts: Facts, answers: list[Answer]) -> dict[str, bytes]:
    """Return the page, and each figure with its data, by file name."""
    gallery, order = _Gallery(), {each.name: place for place, each in enumerate(facts.study.experiments)}
    leading = [answer for answer in answers if answer.leading]
    leading.sort(key=lambda each: (each.kind not in OUTCOME_KINDS, order.get(each.experiment, len(order))))
    with styled():
        results = list(_results(facts, answers, gallery))
        batch_charts = gallery.add(figures.batch_charts(facts))
        intensity_charts = gallery.add(figures.intensity_charts(facts))
        flows = gallery.add(flow_charts(facts))
    methods, references = methods_paragraph(facts)
    page = render(
        "report.html",
        study=facts.study,
        summary=_summary(facts),
        notice=facts.notice,
        leading=[list(own) for _, own in groupby(leading, lambda answer: answer.heading)],
        warnings=list(caveats.warnings(facts)),
        results=results,
        batch_charts=batch_charts,
        intensity_charts=intensity_charts,
        robustness_tables=list(robustness_tables(facts)),
        cohort_tables=list(tables.cohort_tables(facts)),
        statements=list(caveats.statements(facts)),
        caveat_tables=list(caveats.caveat_tables(facts)),
        flows=flows,
        methods=methods,
        references=references,
        checklists=list(checklist(facts)),
    )
    files = {f"figures/{chart.name}.svg": chart.svg for chart in gallery.charts}
    files |= {f"figures/{chart.name}.csv": csv_bytes(chart.data) for chart in gallery.charts}
    return files | {PAGE: page}


def _results(facts: Facts, answers: list[Answer], gallery: _Gallery) -> Iterator[Results]:
    for experiment in facts.study.experiments:
        own = facts.ranking[facts.ranking["experiment"] == experiment.name]
        for protocol in sorted(set(own["protocol"]), reverse=True):
            ranking = own[own["protocol"] == protocol]
            yield Results(
                experiment.name,
                protocol,
                ranking["kind"].iloc[0],
                [
                    each
                    for each in answers
                    if not each.leading and (each.experiment, each.protocol) == (experiment.name, protocol)
                ],
                gallery.add(figures.experiment_charts(facts, experiment.name, protocol)),
                [
                    *model_tables(facts, experiment.name, protocol),
                    *tables.result_tables(facts, experiment.name, protocol),
                ],
            )


def _summary(facts: Facts) -> str:
    total = facts.people.iloc[-1]
    counts = [
        counted(total["n_people"], "person", "people"),
        counted(total["n_scans"], "scan"),
        counted(facts.people["centre"].nunique(), "centre"),
    ]
    return " · ".join(counts)
