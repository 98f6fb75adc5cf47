"""The recommended models in full, and their test sets: tables, and sentences of the methods paragraph."""

from collections.abc import Iterator

import pandas as pd

from radlake.models.options import TEST, OutcomeExperiment, Period
from radlake.report.facts import COMPARISON, Facts, where
from radlake.report.references import References
from radlake.report.tables import Columns, Table, table
from radlake.report.wording import (
    MISSING,
    Row,
    counted,
    metric_name,
    number,
    p_value,
    place_name,
    series,
    span,
)
from radlake.study.shareable import from_subject

_OPEN_ROWS = 24
"""A longer table is folded."""
_RATIOS = {"cox": "Hazard ratio", "elastic-net-cox": "Hazard ratio", "poisson": "Rate ratio"}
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


def model_tables(facts: Facts, experiment: str, protocol: str) -> Iterator[Table]:
    """Yield the test set's scores, and the terms, checks and baseline survival of each model."""
    own = {"experiment": experiment, "protocol": protocol}
    yield from _test_tables(where(facts.test_sets, **own), where(facts.test_scores, **own))
    for _, terms in where(facts.coefficients, **own).groupby(COMPARISON, sort=False):
        yield from _terms(terms)
    checks = where(facts.model_checks, **own)
    yield from table(
        "Checks of the whole score",
        checks,
        {"Sequence": place_name, **_checks(checks)},
        note="On the training patients. A small p says that the score's hazard ratio changes with time.",
        folded=True,
    )
    yield from table(
        "Baseline survival",
        where(facts.baseline_survival, **own),
        {
            "Sequence": place_name,
            ">Day": lambda row: f"{row['day']:,g}",
            ">Survival at a risk of 0": lambda row: number(row["survival"], digits=4),
        },
        note="A patient's probability is this to the power of exp(risk), with the risk that predict gives.",
        folded=True,
    )


def _test_tables(tests: pd.DataFrame, scores: pd.DataFrame) -> Iterator[Table]:
    yield from table(
        "The test set",
        tests,
        {
            "Sequence": place_name,
            ">People": "n_subjects",
            ">Events or positives": "n_events",
            ">Not scored": "n_unscored",
            "Enrolled from its unlabelled scans": lambda row: ", ".join(row["enrolled"]) or MISSING,
            ">Models scored on it": "n_models_scored",
        },
        note="It had no part in any fit or choice. People are not scored if their batch is too small to "
        "enrol. The last column counts every model that this lake has scored on these people; the best of "
        "several is optimistic.",
    )
    yield from table(
        "Scores on the test set",
        scores,
        {
            "Sequence": place_name,
            "Metric": lambda row: metric_name(row["metric"].removesuffix(TEST)),
            ">Value": lambda row: _p(row["value"]) if "logrank" in row["metric"] else number(row["value"]),
            ">95% interval": span,
            **({">Clinical variables alone": _clinical} if scores["clinical_value"].notna().any() else {}),
        },
        note="Pairs come from one centre unless pooled. A calibration offset is the observed share of events "
        "minus the predicted one, ideally 0; a calibration slope is ideally 1.",
        folded=len(scores) > _OPEN_ROWS,
    )


def _terms(terms: pd.DataFrame) -> Iterator[Table]:
    first = terms.iloc[0].to_dict()
    shown: Columns = {
        **({"Class": "class_name"} if terms["class_name"].nunique() > 1 else {}),
        "Predictor": lambda row: (
            row["predictor"] + f" (against {row['reference_level']})" * bool(row["reference_level"])
        ),
        ">Mean": lambda row: _figure(row["mean"]),
        ">SD": lambda row: MISSING if row["reference_level"] else _figure(row["sd"]),
        ">Coefficient": lambda row: number(row["coefficient"], signed=True),
        f">{_RATIOS.get(first['model'], 'Odds ratio' if first['class_name'] else 'Ratio')}": lambda row: (
            number(row["ratio"], digits=2)
        ),
        **({">95% interval": lambda row: span(row, digits=2)} if terms["ci_low"].notna().any() else {}),
        **_checks(terms),
        " ": _remarks,
    }
    notes = ["Per training SD, after harmonization, or against the named level."]
    if first["intercept"] and terms["class_name"].nunique() < 2:
        notes += [f"The odds are of the class {first['class_name']}."] * bool(first["class_name"])
        notes.append(f"The intercept is {number(first['intercept'])}.")
    if terms["optimistic"].any():
        notes.append(
            "Selected terms were chosen by these same outcomes, so their ratios and intervals are optimistic."
        )
    if terms["ci_low"].isna().all():
        notes.append("This kind of fit has no valid intervals.")
    title = f"The model in full: {place_name(first)}" + " (includes volume in disguise)" * bool(
        terms["volume_in_disguise"].any()
    )
    yield from table(title, terms, shown, note=" ".join(notes), folded=len(terms) > _OPEN_ROWS)


def _checks(rows: pd.DataFrame) -> Columns:
    columns: dict[str, Columns] = {
        "proportional_hazards_p": {">Proportional hazards, p": lambda row: _p(row["proportional_hazards_p"])},
        "volume_correlation": {
            ">Spearman with volume": lambda row: number(row["volume_correlation"], digits=2)
        },
    }
    return {
        name: cell
        for column, own in columns.items()
        if rows[column].notna().any()
        for name, cell in own.items()
    }


def _remarks(row: Row) -> str:
    return "; ".join(
        ["selected"] * bool(row["optimistic"]) + ["volume in disguise"] * bool(row["volume_in_disguise"])
    )


def _clinical(row: Row) -> str:
    return _p(row["clinical_value"]) if "logrank" in row["metric"] else number(row["clinical_value"])


def _p(value: float) -> str:
    return p_value(value).removeprefix("= ")


def _figure(value: float) -> str:
    return f"{value:z.4g}".replace("-", "−")


def holdout_sentences(facts: Facts, experiment: OutcomeExperiment) -> Iterator[str]:
    """Describe an experiment's test set, if a model was scored on it."""
    if (tests := where(facts.test_sets, experiment=experiment.name)).empty:
        return
    sizes = " to ".join(
        f"{size:,}" for size in sorted({tests["n_subjects"].min(), tests["n_subjects"].max()})
    )
    conditions = [
        "chosen subjects" if from_subject(facts.study, name) else f"{name} {_condition(wanted)}"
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


def model_sentences(facts: Facts, references: References) -> Iterator[str]:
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
