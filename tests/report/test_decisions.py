from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from radlake.errors import Refusal
from radlake.harmonize import ComBat
from radlake.models.ranking import Candidate, Score, rank_methods
from radlake.report.caveats import caveat_tables
from radlake.report.decisions import decide
from radlake.report.facts import where
from radlake.report.signal import at_place


def decision(facts, scores, *, experiment="survival", note=None, clinical=None, **changes):
    """Rank normalizations with these true scores and noisy resamples, and word the result."""
    rng, stored = np.random.default_rng(0), where(facts.ranking, experiment=experiment, protocol="nested")
    keys = ["experiment", "kind", "protocol", "cohort", "sequence", "phase", "region", "metric", "n_subjects"]
    details = stored.iloc[0][keys].to_dict() | {"note": note}

    def score(value):
        return Score(value, *rng.normal(value, 0.02, (2, 1000)))

    candidates = [Candidate(name, "none", score(value), details) for name, value in scores.items()]
    sign = -1 if experiment == "centre" else 1
    rows = rank_methods(candidates, sign=sign, clinical=clinical and score(clinical))
    rows[0] |= changes
    return decide(facts, pd.DataFrame(rows).reindex(columns=stored.columns).assign(note=note))[0]


@pytest.mark.parametrize(
    ("scores", "headline", "detail"),
    [
        ({"zscore": 0.7}, "One method", "nothing is recommended"),
        (
            {"none": 0.6, "zscore": 0.6, "nyul": 0.8},
            "Clear choice",
            "clearly better than the other 2 methods",
        ),
        ({"none": 0.6, "zscore": 0.79, "nyul": 0.8}, "Better than none", "1 of the other 2 methods cannot"),
        ({"none": 0.79, "zscore": 0.6, "nyul": 0.8}, "Cannot be told apart from none", "due to chance"),
        ({"none": 0.8, "zscore": 0.6, "nyul": 0.79}, "No method beats none", "nyul leaves the fewest"),
        (
            {"none": 0.7, "zscore": 0.71},
            "Methods cannot be told apart",
            "not clearly better than the other method",
        ),
        ({"none": 0.5, "zscore": 0.51}, "Methods cannot be told apart", "not clearly above chance"),
        ({"kde": 0.6, "zscore": 0.79, "nyul": 0.8}, "No single best method", "1 of the other 2"),
    ],
)
def test_verdicts(facts, scores, headline, detail):
    verdict = decision(facts, scores).verdict
    assert verdict.headline == headline and detail in verdict.detail


def test_a_gain_that_picking_explains_is_not_called_better(facts):
    scores = {"none": 0.6, "zscore": 0.67, "nyul": 0.68}
    assert decision(facts, scores, corrected_gain=0.08).verdict.headline == "Better than none"
    assert decision(facts, scores, corrected_gain=0.03).verdict.headline == "Cannot be told apart from none"


@pytest.mark.parametrize(
    ("clinical", "said"), [(0.5, "model beats"), (0.69, "does not clearly beat"), (0.9, "is worse than")]
)
def test_the_clinical_baseline_is_mentioned(facts, clinical, said):
    assert said in decision(facts, {"zscore": 0.7}, clinical=clinical).verdict.detail


def test_centre_identification_recommends_only_when_there_is_signal_to_remove(facts):
    scores = {"none": 0.9, "nyul": 0.6}
    found = decision(facts, scores, experiment="centre")
    assert (found.best["normalization"], found.verdict.headline) == ("nyul", "Clear choice")
    assert found.verdict.detail.endswith("Centre signal remains.")
    quiet = replace(facts, identification=facts.identification.assign(verdict="within null"))
    assert decision(quiet, scores, experiment="centre").verdict[:2] == ("open", "No signal found")
    assert decision(facts, scores, experiment="centre", note="uninformative").verdict.tone == "open"


def test_in_sample_batch_effects_are_labelled(facts):
    effects = facts.effects.assign(
        share_held_out=facts.effects["share_held_out"].where(lambda share: share > 0.5)
    )
    (reading,) = decision(replace(facts, effects=effects), {"none": 0.5, "zscore": 0.7}).effects
    assert reading == ("40%", "in sample only, from 90%", "centre")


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
