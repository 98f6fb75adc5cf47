from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from radlake.cli.summary import print_summary
from radlake.errors import Refusal
from radlake.harmonize import ComBat
from radlake.report.answers import answer_of, read_answers
from radlake.report.caveats import caveat_tables
from radlake.report.queries import RECOMMENDATIONS
from radlake.report.signal import at_place
from radlake.tracking.results import parent_runs

SURVIVAL = {
    **{"normalization": "zscore", "harmonization": "combat", "reason": "performance", "n_tied": 2},
    **{"corrected_value": 0.7, "corrected_ci_low": 0.6, "corrected_ci_high": 0.8, "untreated_tied": None},
    **{"centre_signal": 0.06, "untreated_centre_signal": 0.4, "worst_centre": "a", "calibration_centre": "b"},
    "discretization": "count:32",
}


@pytest.fixture(scope="module")
def words(full):
    """Word a stored recommendation with some of its columns changed."""
    rows = {row["experiment"]: row for row in full.lake.rows(RECOMMENDATIONS) if row["protocol"] == "nested"}

    def answer(experiment="survival", **changes):
        found = answer_of(rows[experiment] | (SURVIVAL if experiment == "survival" else {}) | changes)
        return " ".join([found.sentence, *found.remarks, *(f"<{badge.text}>" for badge in found.badges)])

    return answer


def test_an_answer_says_what_why_how_sure_and_whether_it_holds(words):
    assert words() == (
        "Use zscore normalization with combat harmonization, because it scores best (C-index 0.70, 95% "
        "interval 0.60 to 0.80, chance 0.50); it cannot be told apart from 2 of the other 5 methods; the "
        "model holds at a new centre (0.66 at centres left out of training). It leaves features differing by "
        "centre: 6% in held-out patients, against 40% untreated and 5% by chance. Change in score at a "
        "new centre: −0.01 (−0.04 to +0.02); at the worst, a, −0.06 (−0.16 to +0.04, allowing for the "
        "pick). Calibration shifts: b, the furthest off, had 1.50 "
        "times the predicted events (1.10 to 2.00). Its best discretization is a bin count of 32. "
        "<Tied with 2 others> <holds at a new centre>"
    )


@pytest.mark.parametrize(
    ("changes", "said", "unsaid"),
    [
        ({"untreated_tied": False}, "but is clearly ahead of doing nothing", "included"),
        ({"n_tied": 0}, "clearly ahead of the other 5 methods", "Tied"),
        ({"n_tied": 5, "untreated_tied": True}, "the other 5 methods, doing nothing included", "Clear"),
        ({"certainty": "only method", "n_methods": 1, "n_tied": 0}, "Only zscore", "Use"),
        ({"reason": "chance", "above_chance": False}, "no model beats chance (C-index 0.70", "holds"),
        ({"above_chance": False}, "that score is not clearly above chance", "no model"),
        (
            {
                "reason": "balance",
                "top_normalization": "nyul",
                "top_harmonization": "none",
                "top_centre_signal": 0.3,
            },
            "top scorer, nyul, and leaves fewer features differing by centre (6% against 30%)",
            "scores best",
        ),
        ({"reason": "inseparable", "linked_variable": "vendor"}, "cannot be told from the vendor", "0.70"),
        ({"reason": None}, "an earlier release computed these results", "Use"),
        ({"new_centre": "drops", "worst_centre_value": 0.5}, "worse at one new centre, a (0.50", "holds"),
        ({"new_centre": "drops", "new_centre_drop_ci_low": 0.005}, "does worse at a new centre", "holds"),
        ({"new_centre": "not tested", "new_centre_note": "x"}, "was not tested, as x.", "holds"),
        ({"beats_volume": False, "volume_value": 0.71}, "Volume alone does as well (0.71)", "better"),
        ({"beats_clinical": False, "clinical_value": 0.9}, "variables alone do better (0.90)", "as well"),
        ({"test_value": 0.6, "test_metric": "auc_test", "n_tested": 9}, "<test set: 0.60>", ", from"),
        ({"n_failed_folds": 2, "n_folds": 10}, "2 of 10 folds gave no model", "adds"),
        ({"centre_signal": 0.5}, "It adds features differing by centre: 50%", "It leaves"),
        ({"linked_variable": "centre", "linked_p": 0.002}, "differs by centre (p = 0.002)", "No method"),
    ],
)
def test_each_finding_has_its_words(words, changes, said, unsaid):
    assert said in words(**changes) and unsaid not in words(**changes)


def test_centre_identification_recommends_only_when_there_is_signal_to_remove(words):
    assert "The centre can still be told" in words("centre", verdict="centre signal")
    assert "nothing to remove" in words("centre", untreated_verdict="within null")
    assert words("centre", verdict="uninformative").startswith("No method is recommended")


def test_the_page_the_terminal_and_mlflow_say_the_same_and_count_ties_alike(full, folder, capsys):
    (answer,) = (each for each in read_answers(full.lake) if each.leading and each.kind == "survival")
    print_summary(full, ["evaluate"])
    (parent,) = (run for run in parent_runs(full.study, full.lake) if run.name == "survival")
    page = (folder / "report.html").read_text("utf-8")
    for text in (capsys.readouterr().out, parent.tags["radlake.summary"], page.replace("</b>", "")):
        assert answer.sentence in " ".join(text.split())
    assert "<img" not in parent.tags["radlake.summary"].replace("\\<", "")

    standing = [run.tags["standing"] for run in parent.children if run.params["protocol"] == "nested"]
    drawn = pd.read_csv(folder / "figures/survival-nested-ranking.csv")["told_apart"].eq(False).sum()
    tabled = page.partition('id="results-1"')[2].partition("</section>")[0].count("<td>tied</td>")
    assert standing.count("tied") == drawn == tabled == int(answer.badges[0].text.split()[2]) > 0


def test_a_combined_place_finds_its_parts_and_a_name_with_a_plus_only_itself():
    frame = pd.DataFrame({"sequence": ["T1", "T1+C", "T2", "FLAIR"], "phase": "none", "region": "a"})
    for sequence, found in (("T1+C", ["T1+C"]), ("FLAIR+T2", ["T2", "FLAIR"]), ("PD", [])):
        assert (
            list(at_place(frame, {"sequence": sequence, "phase": "none", "region": "a"})["sequence"]) == found
        )


def test_notes_on_chosen_cells_are_disclosed_without_the_verdict(facts):
    notes = {"centre": "within null", "diagnosis": "centre signal; empty signature in 2 of 5 folds"}
    ranking = facts.ranking.assign(note=facts.ranking["experiment"].map(notes))
    (table,) = [each for each in caveat_tables(replace(facts, ranking=ranking)) if "chosen" in each.title]
    assert [(row[0], row[-1]) for row in table.rows] == [("diagnosis", "empty signature in 2 of 5 folds")]


def test_a_note_on_harmonization_is_shown_without_its_table_of_people(facts):
    rows = np.arange(6)
    covariates = pd.DataFrame({"centre": list("aaabbb"), "age": [61.5] * 3 + [87.5] * 3})
    with pytest.raises(Refusal, match=r"87\.5") as refused:
        ComBat("centre", "age").fit(pd.DataFrame({"f": rows**2}), covariates=covariates)
    notes = pd.DataFrame([{"sequence": "T1w", "harmonization": "combat", "notes": str(refused.value)}])
    shown = {each.title: each.rows for each in caveat_tables(replace(facts, harmonization_notes=notes))}
    ((*_, note),) = shown["Notes on harmonization"]
    assert "protected age" in note and "87.5" not in note
