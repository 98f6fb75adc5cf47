from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter

from radlake.report.causes import OTHER, cause_of
from radlake.report.characteristics import median_follow_up
from radlake.report.checklists import checklist
from radlake.report.methods import methods_paragraph
from radlake.resources import locate
from radlake.study.file import load_study, study_from


def paragraph(facts, study, **changes):
    """Describe a study as though all that it asks for had been computed."""
    first = facts.ranking.head(1).assign(protocol="nested")
    ranking = pd.concat(
        [first.iloc[:0], *(first.assign(experiment=each.name, kind=each.kind) for each in study.experiments)]
    )
    params = study.extraction.load_params()
    cells = [
        ("T1w", entry.label, label, bins.label, bool(study.image_sources), "MR")
        for entry in study.normalizations
        for bins in study.extraction.discretizations(entry, params)
        for label in study.harmonization.labels()
    ]
    steps = pd.DataFrame({"step": ["bias_correction"] * bool(study.preprocessing.bias_correction)})
    computed = {"ranking": ranking, "cells": pd.DataFrame(cells, columns=facts.cells.columns), "steps": steps}
    return methods_paragraph(replace(facts, study=study, **(computed | changes)))[0]


@pytest.mark.parametrize(
    ("preset", "phrases"),
    [
        (
            "glioma",
            [
                "bias-corrected with N4",
                "2 × 2 × 2 mm (B-spline interpolation; linear for masks)",
                "1,130 features",
                "a fixed bin count of 16, 32, 48, 64 and 128",
                "effects of age, grade and sex were protected",
                "at least 95 of 100 subsamples of 90%",
            ],
        ),
        ("cardiac", ["1 × 1 × native mm", "in two dimensions", "width of 0.05 and 25", "under 0.01 nats"]),
        ("lung-ct", ["OPNested ComBat", "Intensities were not normalized"]),
        ("table", ["imported from 1 table"]),
    ],
)
def test_the_methods_paragraph_follows_the_settings(facts, preset, phrases):
    text = paragraph(facts, load_study(locate("conf") / f"presets/{preset}.yaml"))
    wanted = [*phrases, f"radlake {version('radlake')}", f"Apache Spark {version('pyspark')}"]
    assert [phrase for phrase in wanted if phrase not in text] == []


def test_a_users_own_harmonization_and_model_describe_themselves(facts):
    outside = Path(__file__).parents[1] / "outside"
    experiment = {
        "name": "e",
        "kind": "survival",
        "time": "t",
        "event": "d",
        "models": "model.py:mean_difference",
    }
    given = {
        "name": "any",
        "lake": "lake",
        "sources": [{"centre": "a", "path": "."}],
        "experiments": experiment,
    }
    study = study_from(given | {"harmonization": {"methods": "harmonization.py:MedianCentring"}}, outside)
    text = paragraph(facts, study, models=pd.DataFrame([{"experiment": "e", "model": "mean_difference"}]))
    (learner,) = study.experiments[0].learners().values()
    for sentence in (study.harmonization.method("MedianCentring").sentence, learner.sentence):
        assert sentence and sentence.removesuffix(".") in text


def test_the_methods_paragraph_leaves_out_what_was_not_computed(facts):
    whole, references = methods_paragraph(facts)
    assert "Nyúl-Udupa landmark matching [1]" in whole and references[0].startswith("Nyúl LG")
    assert "Baselines used" in whole and "ComBat" in whole
    fewer = {"cells": facts.cells[facts.cells["normalization"] != "nyul"], "baselines": facts.baselines[:0]}
    text = methods_paragraph(replace(facts, **fewer))[0]
    assert "Nyúl" not in text and "Baselines" not in text
    edited = methods_paragraph(replace(facts, current=["preprocess", "extract", "harmonize"]))[0]
    assert "ComBat" in edited and "cross-validation" not in edited and "evaluate has not run" in edited


def test_the_checklist_has_every_item_once_and_claims_only_what_exists(facts):
    (table,) = checklist(facts)
    ranges = [
        [int(end) for end in part.split("–")] for row in table.rows for part in row[1].split(", ") if part
    ]
    assert sorted(n for ends in ranges for n in range(ends[0], ends[-1] + 1)) == list(range(1, 59))
    (empty,) = checklist(replace(facts, ranking=facts.ranking[:0]))
    performance = [row[3:] for each in (table, empty) for row in each.rows if row[0] == "Performance"]
    assert performance[0][0].startswith("The first screen") and performance[1] == ["", "All"]


def test_median_follow_up_is_that_of_lifelines_reversed_curve():
    rng = np.random.default_rng(0)
    time, event = pd.Series(rng.integers(1, 40, 101)), pd.Series(rng.random(101) < 0.4)
    assert median_follow_up(time, event) == KaplanMeierFitter().fit(time, ~event).median_survival_time_
    assert median_follow_up(time, event | True) is None


def test_the_methods_paragraph_names_no_subject_or_file(facts, tmp_path):
    given = {
        "name": "any",
        "lake": "lake",
        "sources": [{"centre": "a", "path": "private"}],
        "normalizations": [
            {"method": "nyul", "subject": "Secret-1"},
            "private.py:divide",
            "private.py:halve",
        ],
        "reference": {"subjects": ["Secret-2"]},
        "variables": {"code": {"from": "subject"}},
        "experiments": [
            {"name": "e", "kind": "divergence", "subgroup": {"subject": ["Secret-3"], "code": ["Secret-4"]}}
        ],
    }
    code = "def divide(): ...\ndef halve(): ...\nhalve.sentence, halve.citation = 'halving', 'A book.'"
    (tmp_path / "private.py").write_text(code)
    text = paragraph(facts, study_from(given, tmp_path))
    assert "one template subject" in text and "custom method divide and halving [2]" in text
    assert "Secret" not in text and "private" not in text


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        ("P7/T1w: it is empty (0 voxels); deliver it again", "an empty or tiny region"),
        ("none of its regions ('P7_GTV') matches 'GTV'", "no region with the wanted name or label"),
        ("not harmonized, because vendor is missing; supply it", "no usable value of vendor"),
        ("it has no usable P7", "no usable value of a variable"),
        ("/home/P7.nii surprised us", OTHER),
    ],
)
def test_a_cause_never_repeats_its_reason(reason, cause):
    assert cause_of(reason, columns=["vendor", "P"]) == cause
