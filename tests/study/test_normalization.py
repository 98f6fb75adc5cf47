import pytest
from pydantic import TypeAdapter, ValidationError

from radlake.errors import StudyError
from radlake.features.options import Extraction
from radlake.normalize.options import Normalization, Normalizations


def test_labels_show_the_voxels_and_centres_but_never_a_subject():
    entries = [
        "None",
        {"method": "zscore", "over": "region"},
        {"method": "histogram-matching", "centres": "lyon", "subject": "P07"},
        {"method": "nyul", "name": "plhm"},
        "lab.methods:by_median",
    ]
    labels = [entry.label for entry in TypeAdapter(Normalizations).validate_python(entries)]
    assert labels == ["none", "zscore:region", "histogram-matching:lyon", "plhm", "by_median"]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (["nyull"], "did you mean 'nyul'"),
        (["zscore:region"], "write {method: zscore, over: region}"),
        (["kde", "KDE"], "2 normalizations are called 'kde'"),
        ([{"method": "zscore", "centres": "lyon"}], "apply only to nyul"),
        ([{"method": "zscore", "output_range": [0, 1]}], "apply only to nyul"),
        ([{"method": "zscore", "options": {"a": 1}}], "only to a method of your own"),
        ([{"method": "wm", "over": "region"}], "remove 'over'"),
        ([{"method": "nyul", "output_range": [1, 1]}], "must rise"),
        ([{"method": "zscore", "name": "none"}], "is kept for"),
        ([{"method": "zscore", "bin_widths": 0}], "greater than 0"),
    ],
)
def test_mistakes_are_named(entries, message):
    with pytest.raises(ValidationError, match=message):
        TypeAdapter(Normalizations).validate_python(entries)


@pytest.mark.parametrize(
    ("keys", "own_widths", "labels"),
    [
        ({}, [], ["count:32"]),
        ({"params": {"setting": {"binWidth": 10}}}, [], ["width:10"]),
        ({"bin_counts": [16, 64, 16], "bin_widths": 0.05}, [], ["count:16", "count:64", "width:0.05"]),
        ({"bin_counts": 16, "bin_widths": 0.05}, [25], ["count:16", "width:25"]),
    ],
)
def test_discretizations(keys, own_widths, labels):
    extraction = Extraction(**keys)
    found = extraction.discretizations(Normalization(bin_widths=own_widths), extraction.load_params())
    assert [each.label for each in found] == labels


def test_params_are_checked_for_the_chosen_engine():
    linear = {"mask_interpolation": "linear"}
    assert Extraction.model_validate(linear).load_params().mask_interpolation == "linear"
    with pytest.raises(StudyError, match="by nearest neighbour only"):
        Extraction.model_validate(linear | {"engine": "pyradiomics"}).load_params()
