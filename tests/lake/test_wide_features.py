import numpy as np
import pandas as pd
import pytest

import radlake
from radlake.lake.export import export_features
from radlake.stages.cohort import cohort_table
from radlake.study.file import load_study

STUDY = """
name: wide
lake: lake
sources: {features: features.csv, centre: oslo}
clinical: {path: clinical.csv, columns: [age, stage, seen]}
cohort: {exclude: "3"}
"""
FEATURES = "subject,sequence,stat_mean,stat_var\n1,T1w,1,2\n2,T1w,3,\n3,T1w,5,6\n1,T2w,7,8\n"
CLINICAL = "subject,age,stage,seen\n1,61.5,4a,31/01/2020\n2,,3,\n"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide")
    for name, text in {"study.yaml": STUDY, "features.csv": FEATURES, "clinical.csv": CLINICAL}.items():
        (folder / name).write_text(text)
    radlake.run(folder / "study.yaml", stages=["ingest"])
    return folder / "study.yaml"


@pytest.fixture
def lake(study):
    return radlake.api.StudyLake(load_study(study))


def test_features_are_wide_with_typed_clinical_columns(lake):
    table = lake.features(sequence="T1w")
    np.testing.assert_array_equal(table[table.attrs["features"]], [[1, 2], [3, np.nan]])
    np.testing.assert_array_equal(table.age, [61.5, np.nan])
    assert (list(table.subject), list(table.stage)) == (["1", "2"], ["4a", "3"])
    assert list(table.seen) == [pd.Timestamp(2020, 1, 31), pd.NaT]
    assert list(lake.features(cohort=False).stat_mean) == [1, 7, 3, 5]


def test_they_are_what_export_writes(lake, study, tmp_path):
    export_features(lake, tmp_path / "out.parquet", only={}, variables=cohort_table(load_study(study), lake))
    exported = pd.read_parquet(tmp_path / "out.parquet").astype({"seen": "datetime64[ns]"})
    pd.testing.assert_frame_equal(lake.features(), exported)


def test_an_unknown_sequence_gets_a_suggestion(lake):
    with pytest.raises(radlake.StudyError, match="did you mean 'T1w'"):
        lake.features(sequence="t1w")
