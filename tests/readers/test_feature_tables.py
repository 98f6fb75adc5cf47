import io

import numpy as np
import pandas as pd
import pytest

from radlake.errors import Refusal
from radlake.features.ibsi.tags import TAGS
from radlake.readers.feature_names import is_feature
from radlake.readers.feature_tables import read_features
from radlake.readers.subjects import Known
from radlake.readers.table_options import TableSource


def read(content, *, clinical=(), **keys):
    source = TableSource.model_validate({"features": "table.csv", "centre": "oslo", "select": "?"} | keys)
    data = content if isinstance(content, bytes) else content.encode()
    return read_features(data, source, Known(), clinical=clinical)


def excel(frame):
    file = io.BytesIO()
    frame.to_excel(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "save",
    [
        lambda frame: frame.to_csv(),
        lambda frame: frame.to_csv(sep=";", decimal=","),
        lambda frame: frame.iloc[:, ::-1].to_csv(sep="\t", index=False),
        lambda frame: frame.set_index("subject").to_parquet(),
        lambda frame: frame.set_axis([5, 9, 2]).to_parquet(),
        excel,
    ],
    ids=["csv", "european", "reversed", "parquet index", "parquet", "excel"],
)
def test_every_format_gives_the_exact_values(save):
    values = np.array([[1.125, -3.19e-11, 1.86e10], [0.1, np.nan, 7], [102.125, 2 / 3, -1]]).round(15)
    frame = pd.DataFrame(values, columns=["a", "b", "c"]).assign(subject=["007", "7", "x"])
    table = read(save(frame))
    assert (table.names, list(table.labels.subject), table.problems) == (list("abc"), ["007", "7", "x"], [])
    np.testing.assert_array_equal(table.values, values)


def test_pyradiomics_output_gives_only_its_features_under_their_own_spelling():
    table = read(
        "ID,Image,Label,Reader,diagnostics_Mask-original_VoxelNum,diagnostics_Image-original_Size,"
        "ORIGINAL_GLCM_IMC1,wavelet.llh_firstorder_Mean,log.sigma.2.0.mm.3D_ngtdm_Busyness\n"
        '1,a.nii,1,2,4137,"(256, 256, 25)",0.5,1.5,2.5\n',
        select=None,
    )
    assert dict(zip(table.names, table.values[0], strict=True)) == {
        "original_glcm_Imc1": 0.5,
        "wavelet-LLH_firstorder_Mean": 1.5,
        "log-sigma-2-0-mm-3D_ngtdm_Busyness": 2.5,
    }
    assert table.repairs == (
        "not features, so left out: Image, Label, Reader",
        "diagnostics columns set aside: 2",
    )


UNDECLARED = "OS_months,vital_status,accession_number,stat_death,ivh_grade,cm_size,Morphologic_type,LBP_score"


@pytest.mark.parametrize(
    "name",
    [
        "original_glcm_Id",
        "firstorder_Mean",
        "Original Shape VoxelVolume",
        "stat_mean",
        "cm_contrast_3D_avg",
        "ih_mean_fbn_n32",
        "T1_ET_Intensity_Mean",
    ],
)
def test_only_known_names_are_features(name):
    table = read(f"subject,{UNDECLARED},{name}\n1,1,2,3,4,5,6,7,8,9\n", select=None)
    assert (table.names, table.values.tolist()) == ([name], [[9]])


def test_every_published_name_is_known(data):
    tags = {tag for file in data.glob("ibsi1-*/*.csv") for tag in pd.read_csv(file, sep=";").tag}
    names = {tag for tag in tags if not tag.endswith(("_img", "_roi"))}  # These describe the input.
    for file in (
        "upenn-gbm/Radiomic_Features_CaPTk_automaticsegm_T2_ET",
        "opnested-radiogenomics/Sandy-Captk",
    ):
        names |= set(pd.read_csv(data / f"{file}.csv", nrows=1).columns[1:])
    assert len(names) > 700
    assert [name for name in names if not is_feature(name)] == []


def test_radlakes_own_ibsi_names_are_known_with_or_without_a_filter():
    names = [
        f"{image}{tag}" for tag in TAGS for image in ("", "mean-5_") if not tag.endswith(("_img", "_roi"))
    ]
    assert len(names) > 900
    assert [name for name in names if not is_feature(name)] == []


def test_other_names_are_refused_with_the_line_to_add():
    content = f"subject,{UNDECLARED},deep_01,deep_02,deep_03,deep_04\n1,1,2,3,4,5,6,7,8,9,10,11,12\n"
    with pytest.raises(Refusal, match=r'`select: \["deep_\*"\]`'):
        read(content, select=None)
    assert read(content, select="deep_*", ignore="*4").names == ["deep_01", "deep_02", "deep_03"]


def test_declared_columns_never_become_features():
    table = read("subject,f1,KPS,kvp\n1,1,90,120\n", select="*", columns=["kvp"], clinical=["kps"])
    assert (table.names, table.attributes.to_dict("records")) == (["f1"], [{"kvp": "120"}])


def test_a_prefix_chooses_and_renames():
    table = read("subject,T1_Mean,T2_Mean,T1_Max\n1,1,2,3\n", prefix="t1_", select=None)
    assert (table.names, table.values.tolist()) == (["Max", "Mean"], [[3, 1]])


def test_labels_come_from_keys_or_columns():
    table = read("subject,Visit,ROI,f\n1,pre,2,0.5\n1,,3,0.6\n", region={"column": "roi"}, sequence="CT")
    labels = table.labels[["visit", "region", "sequence", "phase"]].to_numpy().tolist()
    assert (labels, table.names) == ([["pre", "2", "CT", "none"], ["none", "3", "CT", "none"]], ["f"])


def test_a_label_in_another_case_is_no_other_region():
    table = read("subject,region,f\n1,CORE,1\n2,core,2\n3,core,3\n3,rim,4\n")
    assert (list(table.labels.region), table.repairs) == (
        ["core", "core", "core", "rim"],
        ("region read: 'CORE' as 'core'",),
    )


def test_a_table_that_loses_its_column_of_centres_is_refused():
    source = TableSource(features="table.csv")
    before = read_features(b"subject,centre,stat_mean\n1,oslo,1\n", source, Known())
    with pytest.raises(Refusal, match="no longer has the column 'centre'"):
        read_features(b"subject,site,stat_mean\n1,oslo,1\n", source, Known(ending=before.ending))


def test_text_in_a_number_column_is_missing_and_reported():
    table = read("subject,a,b\n1,1,#NAME?\n2,failed,-Inf\n3,-999,4\n4,5,6\n", missing=-999)
    np.testing.assert_array_equal(table.values, [[1, np.nan], [np.nan, np.nan], [np.nan, 4], [5, 6]])
    (problem,) = table.problems
    assert problem.row == 3
    assert problem.reason.startswith("'failed' in column 'a' is not a number")
    assert problem.reason.endswith("Likewise: b")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("subject,note\n1,ok\n", "no column holds features"),
        ("subject,f,f\n1,2,3\n", "several columns are named f"),
    ],
)
def test_unusable_tables_are_refused(content, message):
    with pytest.raises(Refusal, match=message):
        read(content)


def test_an_export_of_harmonized_rows_is_not_taken_for_raw_features():
    text = "subject,Harmonization,f\n1,{0},0.5\n2,{0},0.7\n"
    with pytest.raises(Refusal, match="harmonized already"):
        read(text.format("combat"))
    assert read(text.format("none")).names == ["f"]
    assert read(text.format("combat"), ignore="harmonization").names == ["f"]
