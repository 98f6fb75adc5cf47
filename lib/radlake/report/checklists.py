"""Says which items of CLEAR and TRIPOD+AI a run answers, and which are the authors' to write."""

from collections.abc import Iterator

import pandas as pd

from radlake.report.facts import Facts
from radlake.report.tables import Table, table
from radlake.report.wording import OUTCOME_KINDS

_SOURCES = (
    "CLEAR: Kocak B et al., Insights Imaging 2023;14:75. TRIPOD+AI: Collins GS et al., BMJ 2024;385:e078378. "
    "Topics are shortened; fill in the checklists themselves from this."
)
_PARAGRAPH = "The methods paragraph"

# Topic, items of CLEAR, items of TRIPOD+AI, what the run must have had, where it answers, what is left.
_ITEMS = [
    ("Title, abstract, background and aims", "1–6", "1–4", "", "", "All"),
    ("Guidelines, ethics, design and sample size", "7–10", "10, 17", "", "", "All"),
    ("Data sources, setting, dates and treatment", "13, 14, 16", "5, 6a, 6c", "", "", "All"),
    ("Eligibility", "11", "6b", "cohort", "Cohort: the causes of exclusion", "The clinical criteria"),
    ("Diagram of the pipeline", "12", "", "", "", "All"),
    ("Division of the data", "15, 38", "12a", "model", _PARAGRAPH, ""),
    ("Outcome and clinical predictors", "17, 18", "8, 9", "model", "Their names", "Their assessment"),
    ("Segmentation and its operators", "19, 20", "", "", "", "All"),
    ("Preprocessing, resampling, bins, filters", "21–24", "7", "images", _PARAGRAPH, ""),
    ("Features and their settings", "25–28", "", "images", f"{_PARAGRAPH}; study.yaml in MLflow", ""),
    ("Missing data", "29", "11", "model", f"Cohort; {_PARAGRAPH.lower()}", "Why values are missing"),
    ("Class imbalance and fairness", "30", "13, 14", "", "", "All"),
    ("Reliability of the segmentation", "31", "", "", "", "All"),
    ("Scaling, reduction, model and tuning", "32–35, 37", "12b, 12c", "model", _PARAGRAPH, "The rationale"),
    ("Centre effects", "36", "12d, 23b", "centres", "The first screen", "Other confounders"),
    ("Metrics, intervals and comparisons", "39–41", "12e", "model", _PARAGRAPH, "The rationale"),
    ("Comparison with clinical models", "42, 48", "", "clinical", "The table of baselines", ""),
    ("Interpretation of the model", "43, 46", "", "terms", "The model's terms", "What they mean"),
    ("Updating of the model", "", "12f, 24", "", "", "All"),
    ("Output and its calculation", "", "12g, 15", "stored", "The model in MLflow", "Any thresholds"),
    ("Training against evaluation data", "", "16, 20c", "evaluation", "Cohort", "The settings"),
    ("Characteristics and numbers", "44", "20b, 21", "cohort", "Cohort: characteristics", ""),
    ("Flow of participants", "45", "20a", "cohort", "Cohort: the flow diagram", "Steps before delivery"),
    ("Performance", "47", "23a", "model", "The first screen; the experiments' sections", "Subgroups"),
    ("The model in full", "57, 58", "22", "stored", "The model in MLflow", "Where it is shared"),
    ("Discussion, limits and use", "49–52", "25–27", "", "", "All"),
    ("Open science", "53–56", "18", "cohort", "radlake export", "Where; funding"),
    ("Patient and public involvement", "", "19", "", "", "All"),
]  # fmt: skip


def checklist(facts: Facts) -> Iterator[Table]:
    """Yield the table. An item counts as answered only if the lake holds the results for it."""
    modelled = facts.ranking[facts.ranking["kind"].isin(OUTCOME_KINDS) & facts.ranking["value"].notna()]
    has = {
        "cohort": facts.n_accepted > 0,
        "images": facts.cells["imaged"].any() and "extract" in facts.current,
        "model": len(modelled) > 0 and "evaluate" in facts.current,
        "centres": len(facts.unseen) > 0,
        "evaluation": len(facts.unseen) + len(facts.test_sets) > 0,
        "clinical": facts.baselines["baseline"].eq("clinical").any(),
        "terms": len(facts.signatures) + len(facts.coefficients) > 0,
        "stored": facts.n_models > 0,
    }
    rows = [(*item[:3], *(item[4:] if has.get(item[3]) else ("", "All"))) for item in _ITEMS]
    headings = ["Topic", "CLEAR", "TRIPOD+AI", "Answered by", "Yours to write"]
    frame = pd.DataFrame(rows, columns=headings)
    title = "CLEAR and TRIPOD+AI: what this run answers"
    yield from table(title, frame, {name: name for name in headings}, note=_SOURCES, folded=True)
