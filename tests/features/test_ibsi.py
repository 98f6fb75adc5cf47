"""IBSI 1: its reference values, its names and its settings."""

import csv
import pickle
from pathlib import Path

import numpy as np
import pytest

from radlake.errors import Refusal
from radlake.features.ibsi.tags import NAMES, TAGS
from radlake.features.options import Extraction
from radlake.features.params import ParamsError, load_params
from radlake.features.single import extract_features
from radlake.keys import digest
from radlake.models.families import family
from tests.features import ibsi1
from tests.features.oracle import lesion


@pytest.mark.parametrize(
    ("test", "count"), list(zip(ibsi1.TESTS, [482, 406, 406, 270, 270, 270], strict=True))
)
def test_every_reference_value_is_within_its_tolerance(data, test, count):
    rows = list(ibsi1.rows(data, test))
    assert len(rows) == count
    assert [row for row in rows if not ibsi1.complies(*row[2:])] == []


def test_the_tags_are_the_standardised_ones_in_the_tables_order(data):
    with (data / "ibsi1-digital/ibsi_1_dig_phantom.csv").open() as file:
        listed = tuple(row["tag"] for row in csv.DictReader(file, delimiter=";") if row["reference value"])
    assert listed == TAGS
    assert len(NAMES) == len({name.code for name in NAMES}) == 169


def test_the_manual_lists_every_name():
    with (Path(__file__).parents[2] / "docs/ibsi-names.csv").open() as file:
        assert list(csv.reader(file))[1:] == [[name.tag, name.code, name.pyradiomics or ""] for name in NAMES]


def test_the_name_table_pairs_equal_features_but_for_kurtosis_and_the_axes():
    image, mask = lesion()
    ibsi = extract_features(image, mask, {"standard": "ibsi", "bin_count": 16})
    paired = {name.tag: f"original_{name.pyradiomics}" for name in NAMES if name.pyradiomics}
    classes = {name.split("_")[1]: [] for name in paired.values()}
    for name in paired.values():
        classes[name.split("_")[1]].append(name.split("_")[2])
    theirs = extract_features(image, mask, {"setting": {"binCount": 16}, "featureClass": classes})
    theirs["original_firstorder_Kurtosis"] -= 3
    for axis in ("Major", "Minor", "Least"):
        theirs[f"original_shape_{axis}AxisLength"] /= np.sqrt(1 - 1 / mask.array.sum())
    assert len(paired) == 105
    for tag, name in paired.items():
        (ours,) = (ibsi[tag + ending] for ending in ("", "_3D", "_3D_avg") if tag + ending in ibsi)
        assert ours == pytest.approx(theirs[name]), tag


def test_models_know_the_family_of_every_tag():
    kinds = {tag.split("_")[0]: family(f"T1w/mean-5_{tag}") for tag in TAGS}
    assert " ".join(kinds.values()) == f"shape {'firstorder ' * 4}glcm glrlm glszm gldzm ngtdm gldm"
    assert family("cm/original_shape_Elongation") == "shape"


def test_a_configuration_is_named_in_a_study_and_can_be_changed(tmp_path):
    named = Extraction.model_validate({"params": "ibsi:c"}, context={"folder": tmp_path})
    params = Extraction.model_validate(named.model_dump(mode="json")).load_params()
    assert (params.discretization.label, len(params.feature_names())) == ("width:25", 210)
    assert digest(pickle.loads(pickle.dumps(params))) == digest(load_params("ibsi:C"))
    changed = load_params({"standard": "ibsi:C", "bin_count": 8, "intensity_range": None})
    assert (changed.discretization.label, changed.ibsi.ivh_bin_width) == ("count:8", 2.5)
    assert (
        len({digest(each) for each in (changed, *(load_params(f"ibsi:{letter}") for letter in "ABCDE"))}) == 6
    )


def test_the_key_of_a_configuration_is_pinned():
    assert digest(load_params("ibsi:C")) == "870de4e059968e1e2b09ededea68f237"


def test_the_methods_sentences_state_the_settings():
    assert load_params({"standard": "ibsi:E", "features": ["stat", "cm"]}).sentence == (
        "Images were resampled to 2 × 2 × 2 mm on a centred grid (cubic spline interpolation, rounded to "
        "whole numbers; linear for masks, thresholded at 0.5). Intensity masks were resegmented to "
        "intensities from -1000 to 400 and then within 3 standard deviations of the mean. 68 features with "
        "IBSI's definitions (intensity statistics, GLCM; texture 3D averaged, 3D merged) were computed from "
        "the original image."
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("ibsi:F", "unknown standard 'ibsi:F'; use one of pyradiomics, ibsi, ibsi:A"),
        ({"standard": "ibsi", "binWidth": 5}, "'binWidth' belongs to PyRadiomics' .* give bin_width instead"),
        ({"standard": "ibsi", "setting": {}}, "'setting' belongs to PyRadiomics'"),
        ({"standard": "ibsi", "voxelArrayShift": 5}, "'voxelArrayShift' belongs to PyRadiomics'.* remove it"),
        ({"standard": "ibsi", "features": ["glcm"]}, "'glcm' belongs to PyRadiomics.* morph, loc"),
        ({"standard": "ibsi", "filters": ["Wavelet"]}, "'Wavelet' is one of PyRadiomics' image types"),
        ({"spacing_mm": 2}, "'spacing_mm' belongs to IBSI's convention; add `standard: ibsi`"),
        ({"setting": {"outlier_sigmas": 3}}, "'outlier_sigmas' belongs to IBSI's"),
        ({"featureClass": {"dzm": []}}, "'dzm' belongs to IBSI.* shape, shape2D"),
        ({"standard": "ibsi", "spacing": 2}, "unknown key 'spacing'.* 'spacing_mm'"),
        ({"standard": "ibsi", "bin_count": 8, "bin_width": 2}, "bin_count and bin_width are both given"),
        ({"standard": "ibsi", "intensity_range": [400, -1000]}, "give the lower bound first"),
        ({"standard": "ibsi", "features": {"ivh": ["auc"]}}, "IBSI has not standardised auc"),
        ({"standard": "ibsi", "features": ["cm", "CM"]}, "2 feature families are called 'cm'"),
        ({"standard": "ibsi", "filters": [{"support": 3}]}, r"filters\[1\] names no filter"),
    ],
)
def test_wrong_settings_are_refused_by_name(source, message):
    with pytest.raises(ParamsError, match=message):
        load_params(source)


def test_the_pyradiomics_engine_refuses_the_standard():
    with pytest.raises(ParamsError, match="PyRadiomics does not follow `standard: ibsi`"):
        load_params("ibsi:C", engine="pyradiomics")


@pytest.mark.parametrize(
    ("scale", "changes", "message"),
    [
        (0.01, {}, "round_intensities is for Hounsfield units"),
        (1, {"intensity_range": [2000]}, "intensity_range leaves 0 of the region's"),
        (1, {"spacing_mm": 1e-7}, "above the limit of 67,108,864; use a coarser spacing_mm"),
        (1, {"spacing_mm": 30}, "none after resampling to 30 × 30 × 30 mm"),
        (1, {"bin_width": 1e-4}, "a bin width of 0.0001 is too fine"),
    ],
)
def test_settings_that_do_not_suit_a_scan_are_refused(scale, changes, message):
    image, mask = lesion()
    with pytest.raises(Refusal, match=message):
        extract_features(image.with_array(image.array * scale), mask, {"standard": "ibsi:C"} | changes)
