import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from radlake.demo import brains, hearts
from radlake.normalize import fit_map, read_scan
from radlake.normalize.options import Normalization
from radlake.normalize.registry import PEAK_METHODS, TISSUE_METHODS


def voxels(folder, person, name):
    return np.asarray(
        nib.load(folder / "incoming" / person.centre / person.subject / f"{name}.nii.gz").dataobj
    ).T


@pytest.fixture(scope="module")
def gliomas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("brains")
    return folder, brains.write_cohort(folder, subjects_per_centre=10, centres=3)


def test_survival_follows_traits_that_the_scans_show(gliomas):
    folder, cohort = gliomas
    contrast, spread, level = [], [], []
    for person in cohort.itertuples():
        image, tumour, brain = (voxels(folder, person, name) for name in ("T1wce", "seg", "brain"))
        assert not image[brain == 0].any()
        level.append(np.median(image[brain > 0]))
        contrast.append(image[tumour > 0].mean() / level[-1])
        spread.append(image[tumour > 0].std() / image[tumour > 0].mean())
    for _, own in cohort.assign(seen=contrast).groupby("centre"):  # Each has a contrast curve of its own.
        assert spearmanr(own.seen, own.contrast)[0] > 0.7
    assert spearmanr(spread, cohort.texture)[0] > 0.4
    assert concordance_index(cohort.days, -cohort.risk, cohort.event) > 0.7
    assert list(cohort.assign(level=level).groupby("centre")["level"].median().sort_values().index) == [
        "east",
        "north",
        "south",
    ]
    assert list(pd.read_csv(folder / "clinical.csv").columns) == brains.CLINICAL


@pytest.mark.parametrize("sequence", brains.SEQUENCES)
def test_peak_and_tissue_methods_agree_on_white_matter(gliomas, sequence):
    place = gliomas[0] / "incoming" / "south" / "S001"
    files = {"brain_mask": place / "brain.nii.gz", "t1": place / "T1w.nii.gz"}
    scan = read_scan(place / f"{sequence}.nii.gz", sequence=sequence, **files)
    maps = {
        method: fit_map(scan, Normalization(method=method)) for method in (*PEAK_METHODS, *TISSUE_METHODS)
    }
    white = np.array([1 / maps["wm"].affine[0]])
    assert maps["kde"](white) == pytest.approx(1, abs=0.1)
    assert maps["gmm"](white) == pytest.approx(1, abs=0.1)


def test_a_seed_gives_the_same_people_whatever_the_size_of_the_cohort(gliomas, tmp_path):
    (person,) = brains.write_cohort(tmp_path, subjects_per_centre=1, centres=1).itertuples()
    np.testing.assert_array_equal(voxels(tmp_path, person, "FLAIR"), voxels(gliomas[0], person, "FLAIR"))
    brains.write_cohort(tmp_path, subjects_per_centre=1, centres=1, seed=1)
    assert (voxels(tmp_path, person, "FLAIR") != voxels(gliomas[0], person, "FLAIR")).any()


def test_hearts_contract_and_show_their_diagnosis(tmp_path):
    cohort = hearts.write_cohort(tmp_path, subjects_per_centre=6)
    wall, patchiness = [], []
    for person in cohort.itertuples():
        image, labels = voxels(tmp_path, person, "cine"), voxels(tmp_path, person, "seg")
        relaxed, squeezed = (np.bincount(labels[frame].ravel()) for frame in hearts.PHASES.values())
        assert image.shape == labels.shape
        assert 0.3 < squeezed[1] / relaxed[1] < 0.55
        assert squeezed[3] < relaxed[3]
        wall.append(relaxed[2] / relaxed[1])
        low, middle = np.percentile(image[0][labels[0] == hearts.LABELS["MYO"]], [5, 50])
        patchiness.append(1 - low / middle)
    ill = cohort.diagnosis == "HCM"
    assert cohort.centre.nunique() == 5
    assert roc_auc_score(ill, wall) > 0.8
    assert roc_auc_score(ill, patchiness) > 0.65
