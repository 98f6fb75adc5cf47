import io
import re
from dataclasses import replace
from html import unescape

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from radlake.imaging.options import Preprocessing
from radlake.imaging.series import Series
from radlake.imaging.visit import preprocess_visit
from radlake.imaging.volume import Volume
from radlake.lake.prepared import export_prepared, file_name
from radlake.report.pictures.choice import Picture, list_pictures
from radlake.report.pictures.drawing import OUTLINE, TILE
from radlake.report.pictures.page import draw, picture_page
from tests.report.lakes import context_of, phantom

REGION = Picture("region", "any", "image", "mask", measured=False, flags=())


@pytest.fixture
def context(full, tmp_path):
    return context_of(full.study.model_copy(update={"lake": str(tmp_path)}))


def scan(index, sequence="T1w", centre="a"):
    names = {"scan_id": f"{index}{sequence}", "person_id": f"p{index}", "subject": f"S{index}"}
    return names | {
        "centre": centre,
        "visit": "none",
        "sequence": sequence,
        "phase": "none",
        "image_key": "raw",
    }


def outline_centres(overlay):
    """Return the outline's row and column in each slice, as shares of the tile."""
    pixels = np.asarray(Image.open(io.BytesIO(overlay.jpeg))).astype(int)
    outlined = np.abs(pixels - OUTLINE).max(axis=2) < 70
    return np.array([np.argwhere(tile).mean(axis=0) / TILE for tile in np.hsplit(outlined, 3)])


@pytest.mark.parametrize("stored", ["LPS", "RAS"])
def test_a_left_superior_anterior_lesion_is_drawn_as_radiologists_expect(stored):
    image, mask = phantom((20, 60, 60), np.random.default_rng(0))
    image, mask = (each.with_array(np.roll(each.array, (4, -6), (0, 1))) for each in (image, mask))
    if stored == "RAS":
        turned = (-1.0, 0.0, 0.0, 0.0, -1.0, 0.0, 0.0, 0.0, 1.0)
        image, mask = (
            Volume(v.array[:, ::-1, ::-1].copy(), v.spacing_mm, direction=turned) for v in (image, mask)
        )
    overlay = draw(REGION, image, mask)
    assert outline_centres(overlay) == pytest.approx(np.array([[0.4, 0.7], [0.3, 0.7], [0.3, 0.4]]), abs=0.02)
    assert overlay.picture.flags == ()


def test_one_voxel_of_a_large_image_is_still_outlined():
    image = Volume(np.arange(2 * 700 * 700, dtype=np.float32).reshape(2, 700, 700))
    mask = image.with_array((image.array == 350 * 700 + 175).astype(np.uint8))
    pixels = np.asarray(Image.open(io.BytesIO(draw(REGION, image, mask).jpeg))).astype(int)[:, :TILE]
    yellowest = np.unravel_index((pixels[..., 0] - pixels[..., 2]).argmax(), (TILE, TILE))
    assert yellowest == pytest.approx((120, 60), abs=2)


def test_a_delivered_mask_is_checked_when_it_is_drawn():
    image, mask = phantom((20, 30, 30), np.random.default_rng(0))
    (flag,) = draw(REGION, image, mask.with_array(np.roll(mask.array, (9, 13), (0, 1)))).picture.flags
    assert flag.text == "100% of it lies on empty background"
    head, brain = (image.array > 0).astype(np.uint8), replace(REGION, kind="brain mask")
    found = [draw(brain, image, mask.with_array(np.roll(head, by, 2))).picture.flags for by in (0, 2)]
    assert [len(flags) for flags in found] == [0, 1]


def test_flags_come_first_then_centres_take_turns_and_a_shared_mask_appears_once(context):
    scans = [scan(index, sequence, "ab"[index >= 17]) for index in range(20) for sequence in ("T1w", "T2w")]
    sound = {"region": "tumour", "volume_ml": 20.0, "source_volume_ml": 20.0, "lesions": 1}
    faults = {"p3": {"touches_border": True}, "p5": {"volume_ml": 0.2, "source_volume_ml": 0.2}}
    faults["p7"] = {"source_volume_ml": 40.0}
    context.append("scans", [*scans, scan(20)])
    masks = [
        {"scan_id": s["scan_id"], "mask_key": s["person_id"]} | sound | faults.get(s["person_id"], {})
        for s in scans
    ]
    context.append("regions", masks)
    pictures, n_pictures, n_flagged = list_pictures(context.lake, most=9)
    assert (len(pictures), n_pictures, n_flagged) == (9, 21, 3)
    assert [(each.title, each.flags[0].text) for each in pictures[:3]] == [
        ("a / S5 / T1w, T2w / tumour", "0.01 times the median volume"),
        ("a / S7 / T1w, T2w / tumour", "its volume changed by -50% when placed on the image"),
        ("a / S3 / T1w, T2w / tumour", "it touches the image's border"),
    ]
    assert [each.title[0] for each in pictures[3:] if each.kind == "region"] == list("ababa")
    assert [each.kind for each in list_pictures(context.lake, most=9, subject="S20").pictures] == ["scan"]


def test_a_planted_misregistration_and_a_bad_brain_mask_come_first_before_any_region(context):
    rng, settings = np.random.default_rng(0), Preprocessing.model_validate({"register": True})
    tables = {name: [] for name in ("scans", "preprocessing_outputs", "preprocessing_figures")}
    volumes = {}
    for index in range(6):
        first, second = (phantom((40, 48, 48), rng)[0] for _ in range(2))
        brain = first.with_array(np.roll(first.array > 0, 3 * (index == 4), 1).astype(np.uint8))
        transform = np.eye(4)
        transform[0, 3] = 10 * (index == 2)
        visit = [
            Series("T1w", first, companions={"brain_mask": brain}),
            Series("T2w", second, transforms={"target": transform}),
        ]
        for series, result in zip(visit, preprocess_visit(visit, settings), strict=True):
            tables["scans"].append(own := scan(index, series.sequence))
            about = {"scan_id": own["scan_id"], "task": "done"}
            tables["preprocessing_figures"] += [about | figure._asdict() for figure in result.figures]
            for role, volume in {"image": result.image, **result.companions}.items():
                volumes[key := volume.content_key()] = volume
                tables["preprocessing_outputs"].append(about | {"role": role, "name": role, "key": key})
    tables["volumes"] = [{"key": key, "data": volume.encode()} for key, volume in volumes.items()]
    for name, rows in (tables | {"current_tasks": [{"key": "done"}]}).items():
        context.append(name, rows)
    page, n_flagged = picture_page("any", context.lake, context.lake.locate, most=4)
    drawn = re.findall('<img alt="(.*?)"', unescape(page.decode()))
    assert set(drawn[:2]) == {"registration: a / S2 / T2w on T1w", "brain mask: a / S4 / T1w, T2w"}
    assert (n_flagged, len(drawn), page.count(b"<tr>")) == (2, 4, 8)


def test_prepared_volumes_are_exported_as_they_are_stored(full, tmp_path):
    first = full.lake.rows("FROM scans")[0]
    assert export_prepared(full.lake, tmp_path, only={}, cohort=[first["scan_id"]]) == 2
    home = tmp_path / file_name(first["centre"]) / first["subject"] / "none,T1wce,none"
    for name, key in (("image", "image"), ("region,tumour", "mask")):
        stored = full.lake.locate([key])[key].load()
        np.testing.assert_array_equal(
            sitk.GetArrayFromImage(sitk.ReadImage(home / f"{name}.nii.gz")), stored.array
        )
