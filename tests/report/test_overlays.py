import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from radlake.imaging.volume import Volume
from radlake.report import masks
from radlake.report.overlays import OUTLINE, TILE, draw_overlay, overlay_page
from radlake.report.suspicion import Flag, by_suspicion
from tests.report.lakes import phantom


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
    overlay = draw_overlay("any", image, mask, [])
    assert outline_centres(overlay) == pytest.approx(np.array([[0.4, 0.7], [0.3, 0.7], [0.3, 0.4]]), abs=0.02)
    assert overlay.flags == []


def test_one_voxel_of_a_large_image_is_still_outlined():
    image = Volume(np.arange(2 * 700 * 700, dtype=np.float32).reshape(2, 700, 700))
    mask = image.with_array((image.array == 350 * 700 + 175).astype(np.uint8))
    pixels = np.asarray(Image.open(io.BytesIO(draw_overlay("any", image, mask, []).jpeg))).astype(int)[
        :, :TILE
    ]
    yellowest = np.unravel_index((pixels[..., 0] - pixels[..., 2]).argmax(), (TILE, TILE))
    assert yellowest == pytest.approx((120, 60), abs=2)


def test_a_mask_on_the_background_is_flagged_and_moves_first():
    image, mask = phantom((20, 30, 30), np.random.default_rng(0))
    sound = draw_overlay("Pieces", image, mask, [Flag(2, "two pieces")])
    astray = draw_overlay("Astray", image, mask.with_array(np.roll(mask.array, (9, 13), (0, 1))), [])
    page = overlay_page("any", [sound, astray], n_regions=2, n_flagged=0).decode()
    assert "1. Astray" in page and "2. Pieces" in page and "100% of it lies on empty background" in page


def test_flags_order_regions_and_unflagged_centres_take_turns():
    regions = pd.DataFrame({"person_id": range(20), "centre": ["a"] * 17 + ["b"] * 3, "volume_ml": 20.0})
    regions = regions.assign(
        sequence="T1w", phase="none", region="tumour", source_volume_ml=20.0, lesions=1.0
    )
    regions = regions.assign(touches_border=False, covered=np.nan, volume_ratio=np.nan, n_sharing=1)
    regions.loc[3, "touches_border"] = True
    regions.loc[5, ["volume_ml", "source_volume_ml"]] = 0.2
    regions.loc[7, "source_volume_ml"] = 40
    ordered = by_suspicion(regions)
    assert [flags[0].text for flags in ordered["flags"][:3]] == [
        "0.01 times the median volume",
        "its volume changed by -50% when placed on the image",
        "it touches the image's border",
    ]
    assert list(ordered["centre"][3:7]) == ["a", "b", "a", "b"] and not any(ordered["flags"][3:])


def test_the_page_is_bounded(full, monkeypatch):
    monkeypatch.setattr(masks, "MAX_OVERLAYS", 4)
    page = masks.mask_page("any", full.lake, full.lake.locate).decode()
    assert page.count("<figure") == 4 and "4 of 31 regions" in page
