"""Tables of the recommended models in full, and of their test sets."""

from collections.abc import Iterator

import pandas as pd

from radlake.models.options import TEST
from radlake.report.facts import COMPARISON, Facts, where
from radlake.report.tables import Columns, Table, table
from radlake.report.wording import (
    MISSING,
    Row,
    metric_name,
    number,
    p_value,
    place_name,
    span,
)

_OPEN_ROWS = 24
"""A longer table is folded."""
_RATIOS = {"cox": "Hazard ratio", "elastic-net-cox": "Hazard ratio", "poisson": "Rate ratio"}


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
        "minus the predicted one, ideally 0; a calibration slope is ideally 1. For survival that is the "
        "Cox coefficient of the risk, and for classes the least-squares slope of outcome on probability.",
        folded=len(scores) > _OPEN_ROWS,
    )


def _terms(terms: pd.DataFrame) -> Iterator[Table]:
    first = terms.iloc[0].to_dict()
    shown: Columns = {
        **({"Class": "class_name"} if terms["class_name"].nunique() > 1 else {}),
        "Predictor": _predictor,
        ">Mean": lambda row: _figure(row["mean"]),
        ">SD": lambda row: MISSING if row["reference_level"] else _figure(row["sd"]),
        ">Coefficient": lambda row: number(row["coefficient"], signed=True),
        f">{_RATIOS.get(first['model'], 'Odds ratio' if first['class_name'] else 'Ratio')}": lambda row: (
            number(row["ratio"], digits=2)
        ),
        **({">95% interval": lambda row: span(row, digits=2)} if terms["ci_low"].notna().any() else {}),
        **_checks(terms),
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


def _predictor(row: Row) -> str:
    marks = ["selected"] * bool(row["optimistic"]) + ["volume in disguise"] * bool(row["volume_in_disguise"])
    marks = [f"against {row['reference_level']}"] * bool(row["reference_level"]) + marks
    return str(row["predictor"]) + f" ({'; '.join(marks)})" * bool(marks)


def _clinical(row: Row) -> str:
    return _p(row["clinical_value"]) if "logrank" in row["metric"] else number(row["clinical_value"])


def _p(value: float) -> str:
    return p_value(value).removeprefix("= ")


def _figure(value: float) -> str:
    return f"{float(f'{value:.4g}'):z,g}".replace("-", "−")
