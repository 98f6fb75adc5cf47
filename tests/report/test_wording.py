from dataclasses import replace
from importlib.metadata import version

import pandas as pd
import pytest

from radlake.report.causes import OTHER, cause_of
from radlake.report.methods import methods_paragraph
from radlake.resources import locate
from radlake.study.file import load_study, study_from


def paragraph(facts, study):
    first = facts.ranking.head(1)
    ranking = pd.concat([first.iloc[:0], *(first.assign(experiment=each.name) for each in study.experiments)])
    return methods_paragraph(replace(facts, study=study, ranking=ranking.assign(protocol="nested")))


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
                "protecting age, grade and sex",
                "at least 95 of 100 subsamples of 90%",
                "across at least 12 normalizations",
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


def test_the_methods_paragraph_names_no_subject_or_file(facts, tmp_path):
    given = {
        "name": "any",
        "lake": "lake",
        "sources": [{"centre": "a", "path": "private"}],
        "normalizations": [{"method": "nyul", "subject": "Secret-1"}, "private/own.py:divide"],
        "reference": {"subjects": ["Secret-2"]},
        "variables": {"code": {"from": "subject"}},
        "experiments": [
            {"name": "e", "kind": "divergence", "subgroup": {"subject": ["Secret-3"], "code": ["Secret-4"]}}
        ],
    }
    text = paragraph(facts, study_from(given, tmp_path))
    assert "one template subject" in text and "custom method divide" in text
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
