import re
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import yaml
from pydantic import TypeAdapter

from radlake.errors import RadlakeError, StudyError
from radlake.features.options import Extraction
from radlake.normalize import Affine, learn_standard, normalize_image, read_scan, register
from radlake.normalize.options import Normalizations
from radlake.normalize.registry import NORMALIZATIONS
from tests.normalize import phantom
from tests.normalize.phantom import BRAIN, LESION, MEANS, volume

SOURCE = """
from radlake.normalize import Affine

def by_quantile(sample, scan, fraction=0.5):
    return Affine({scale} / sample.quantiles(fraction))
"""


@pytest.fixture(autouse=True)
def forget_registered_methods():
    yield
    NORMALIZATIONS.registered.clear()


def test_paths_images_and_volumes_give_the_same_voxels(tmp_path):
    image = phantom.image()
    sitk.WriteImage(image.to_sitk(), tmp_path / "t1.nii.gz")
    flipped_mask = sitk.Flip(volume(LESION).to_sitk(), [True, False, False])
    method = {"method": "zscore", "over": "region"}
    expected = (image.array - image.array[LESION].mean(dtype=float)) / image.array[LESION].std(dtype=float)
    assert np.allclose(normalize_image(image, method, region=flipped_mask).array, expected)
    for given in (image.to_sitk(), tmp_path / "t1.nii.gz"):
        normalized = normalize_image(given, method, region=flipped_mask)
        assert np.allclose(sitk.GetArrayFromImage(normalized), expected)
        assert normalized.GetSpacing() == phantom.SPACING


def test_nan_is_a_masks_background_and_a_brain_mask_may_overhang():
    image, mask = phantom.image(), volume(np.where(BRAIN, 1.0, np.nan))
    slab = image.with_array(image.array[:16])
    assert read_scan(slab, brain_mask=mask).sample("brain").size == BRAIN[:16].sum()
    scores = normalize_image(image, {"method": "zscore", "over": "region"}, region=mask).array
    assert scores[BRAIN].mean() == pytest.approx(0, abs=1e-9)


def test_a_slice_is_normalized_and_a_bare_array_is_refused():
    plane = phantom.image().array[16]
    scores = normalize_image(sitk.GetImageFromArray(plane), {"method": "zscore", "over": "image"})
    assert np.allclose(sitk.GetArrayFromImage(scores), (plane - plane.mean()) / plane.std(), atol=1e-6)
    with pytest.raises(RadlakeError, match="expected a path or a SimpleITK image"):
        normalize_image(plane, "zscore")


def test_a_scan_borrows_tissues_from_a_t1():
    flair = read_scan(phantom.image("FLAIR"), sequence="FLAIR", brain_mask=volume(BRAIN), t1=phantom.image())
    normalized = sitk.GetArrayFromImage(normalize_image(flair, "wm"))
    assert np.allclose(normalized * MEANS["FLAIR"]["wm"], flair.image.array, rtol=0.02)


def test_matching_over_a_region_takes_it_to_the_output_range():
    method = {"method": "nyul", "over": "region"}
    standard = learn_standard([phantom.image(seed=1)], method, regions=[volume(LESION)])
    matched = normalize_image(phantom.image(gain=3), method, region=volume(LESION), standard=standard)
    assert np.percentile(matched.array[LESION], [1, 99]) == pytest.approx([0, 2], abs=1e-3)


def test_a_registered_method_is_called_with_its_options():
    register("scaled", lambda sample, scan, to: Affine(to / sample.maximum))
    normalized = normalize_image(phantom.image(), {"method": "scaled", "options": {"to": 7}})
    assert normalized.array.max() == pytest.approx(7)


def test_a_method_is_found_by_module_and_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "lab_methods.py").write_text(SOURCE.format(scale=1))
    (metadata := tmp_path / "lab-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: lab\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[radlake.normalizations]\nmedian = lab_methods:by_quantile\n")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("lab_methods:by_quantile", "median"):
        assert np.median(normalize_image(phantom.image(), name).array[BRAIN]) == pytest.approx(1)


def test_editing_a_methods_file_changes_its_maps_and_its_key(tmp_path):
    name, keys = f"{tmp_path}/mine.py:by_quantile", set()
    for scale in (1, 2):
        (tmp_path / "mine.py").write_text(SOURCE.format(scale=scale))
        assert np.median(normalize_image(phantom.image(), name).array[BRAIN]) == pytest.approx(scale)
        keys.add(str(NORMALIZATIONS.version(name)))
    assert len(keys) == 2


def test_mistakes_are_explained():
    register("array", lambda sample, scan: sample.values)
    register("broken", lambda sample, scan: 1 / 0)
    for method, message in [
        ("array", "returned ndarray"),
        ("broken", "'broken' failed with ZeroDivisionError"),
        ("nowhere.py:fit", "cannot be loaded"),
        ("z-score", "did you mean 'zscore'"),
    ]:
        with pytest.raises(RadlakeError, match=message):
            normalize_image(phantom.image(), method)
    with pytest.raises(StudyError, match="built in"):
        register("zscore", print)


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"t1": phantom.image(), "other_t1": phantom.image(seed=1), "flair": phantom.image("FLAIR")}
    for name, image in (files | {"brain": volume(BRAIN), "tumour": volume(LESION)}).items():
        sitk.WriteImage(image.to_sitk(), f"{name}.nii.gz")
    pages = (Path(__file__).parents[2] / f"docs/{name}.md" for name in ("normalization", "extending"))
    manual = "".join(page.read_text("utf-8") for page in pages)
    usage, method = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[:2]
    exec(usage, names := {})
    assert -names["offset"] / names["slope"] == pytest.approx(MEANS["FLAIR"]["wm"], rel=0.02)
    Path("robust.py").write_text(method)
    whole, own = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL))
    assert len(TypeAdapter(Normalizations).validate_python(whole["normalizations"])) == 4
    assert Extraction(**whole["extraction"]).bin_widths == (0.05,)
    quartiles = np.percentile(normalize_image(files["t1"], own["normalizations"][0]).array[BRAIN], [25, 75])
    assert np.ptp(quartiles) == pytest.approx(2)
