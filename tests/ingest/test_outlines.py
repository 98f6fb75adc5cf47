"""One synthetic delivery with a subject for each awkward structure set, segmentation or registration."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.ingest.harness import Site, box, noise, same
from tests.synthetic_dicom import outlines, write_registration, write_rtstruct, write_seg, write_series

IMAGE = noise()
GTV, CORD = box(IMAGE), box(IMAGE, x=(1, 6))
POINT = [("POINT", np.array([[0.0, 8.0, 14.0]]))]
RING = box(IMAGE, y=(1, 10), x=(1, 10))
RING.array[:, 3:8, 3:8] = 0
RING.array[2:6, 5, 5] = RING.array[2:4, 2:4, 11:13] = 1
SKIPPING, STRIPED = box(IMAGE, z=(1, 7)), box(IMAGE, z=(1, 7))
SKIPPING.array[3] = STRIPED.array[::2] = 0
FINE = noise(2, shape=(8, 24, 28), spacing_mm=(0.4, 0.5, 2.0), origin_mm=(-5.2, 2.75, 10.0))
MOVE = np.eye(4)
MOVE[:3] = np.column_stack([Rotation.from_euler("z", 10, degrees=True).as_matrix(), [4, 5, 6]])


def shifted(mask, offset):
    return [(kind, points + offset) for kind, points in outlines(mask)]


def deliver(folder):
    def series(subject, volume=IMAGE, name="t1", **tags):
        return write_series(folder / subject / name, volume, subject=subject, SeriesDescription=name, **tags)

    def outline(of, regions, name="rs", **options):
        if isinstance(of, str):
            of = series(of)
        write_rtstruct(folder / of.subject / name, of, regions, **options)

    outline("order", {"Cord": CORD, "gtv_1": GTV, "iso": POINT, "empty": []})
    outline("ring", {"GTV": RING})
    outline("several", {"GTVp": GTV, "GTVn": CORD})
    outline("unmatched", {"Tumor bed": GTV})
    outline("point", {"GTV": POINT, "Cord": CORD})
    outline("stale", {"GTV": GTV}, instances=["1.2.3"])
    outline("frame", {"GTV": GTV}, referenced="1.2.3", instances=[])
    outline("between", {"GTV": shifted(GTV, [0, 0, 1])})
    outline("outside", {"GTV": shifted(GTV, [300, 0, 0])})
    outline("skipping", {"GTV": SKIPPING})
    outline("striped", {"GTV": STRIPED})
    two = series("ambiguous")
    series("ambiguous", noise(1), "t2", frame=two.frame)
    outline(two, {"GTV": GTV}, referenced="1.2.3")
    outline(series("scout", name="localizer"), {"GTV": GTV})
    outline(series("unlabelled", name="research"), {"GTV": GTV})
    for subject, instances in (("half", None), ("overhang", [])):
        half = series(subject)
        outline(half, {"GTV": GTV}, instances=instances)
        for file in half.files[4:]:
            file.unlink()
    ct = series("shared", name="ct", modality="CT")
    series("shared", FINE, frame=ct.frame)
    outline(ct, {"GTV": GTV})
    ct = series("apart", name="ct", modality="CT")
    outline(ct, {"GTV": GTV})
    write_registration(folder / "apart/reg", fixed=ct, moving=series("apart", FINE), matrix=MOVE)
    write_seg(folder / "binary/seg", series("binary"), {"GTV": SKIPPING, "Cord": CORD})
    fractions = GTV.with_array(0.3 * CORD.array + 0.6 * GTV.array)
    write_seg(folder / "fraction/seg", series("fraction"), {"GTV": fractions}, fractional=True)
    coarse = replace(box(IMAGE, z=(1, 3)), spacing_mm=(0.8, 1.0, 4.0), origin_mm=(-5.0, 3.0, 11.0))
    write_seg(folder / "coarse/seg", series("coarse"), {"GTV": coarse})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("outlines"), regions={"tumour": ["GTV*"], "cord": "cord"})
    deliver(site.folder)
    return site.run()


@pytest.fixture(scope="module")
def masks(site):
    return site.masks()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *[(f"{subject}/T1w/tumour", GTV) for subject in ("order", "stale", "frame", "coarse")],
        *[(f"{subject}/T1w/cord", CORD) for subject in ("order", "point", "binary")],
        ("ring/T1w/tumour", RING),
        ("skipping/T1w/tumour", SKIPPING),
        ("binary/T1w/tumour", SKIPPING),
        ("shared/CT/tumour", GTV),
        ("shared/T1w/tumour", box(FINE, y=(6, 16), x=(8, 20))),
    ],
)
def test_masks(masks, name, expected):
    assert same(masks[name], expected)


@pytest.mark.parametrize(
    ("subject", "status", "reason"),
    [
        ("several", "refused", r"several candidates \('GTVn', 'GTVp'\)"),
        ("unmatched", "refused", r"none of its regions \('Tumor bed'\) matches 'GTV\*'"),
        ("point", "refused", "'GTV' is a point or an open line"),
        ("between", "refused", "between the image's slices.* 1.00 mm"),
        ("outside", "refused", "outside the image.*spans x 297.8 to 302.6.*image x -5.4 to 5.8"),
        ("striped", "refused", "striped"),
        ("fraction", "refused", "threshold"),
        ("unlabelled", "refused", "unknown sequence"),
        ("ambiguous", "waiting", "has not arrived"),
        ("half", "waiting", "half copied"),
        ("overhang", "waiting", "half copied"),
        ("scout", "ignored", "series that is ignored"),
    ],
)
def test_what_is_not_accepted_says_why(site, masks, subject, status, reason):
    assert site.says(status, rf"^{subject}/(rs|seg): .*{reason}")
    assert f"{subject}/T1w/tumour" not in masks


def test_a_series_waits_for_the_slices_that_its_outlines_need(site):
    assert not {"half", "overhang"} & {row["subject"] for row in site.rows("scans")}
    assert site.says("waiting", r"^half MR.*4 slice\(s\) that its outlines refer to")


def test_repairs_and_flags_are_recorded(site):
    for said in (
        "stale/rs.*by position",
        "frame/rs.*by frame of reference",
        "skipping/rs.*skip 1 ",
        "ring/rs.*3 disc",
    ):
        assert site.says("accepted", said)


def test_contour_volume_is_beside_voxel_volume(site):
    query = "SELECT * FROM regions JOIN scans USING (scan_id) WHERE subject = 'stale'"
    (row,) = site.lake.rows(query)
    assert (row["voxel_count"], row["volume_ml"]) == (120, pytest.approx(120 * 0.0016))
    assert row["source_volume_ml"] == pytest.approx(4 * (30 - 0.5) * 0.0016)  # Tracing cuts four corners.


def test_another_frame_gets_a_transform_but_no_region(site, masks):
    (row,) = site.lake.rows("SELECT * FROM companions JOIN scans USING (scan_id)")
    details = json.loads(row["details"])
    assert (row["subject"], row["sequence"], row["role"], details["to"]) == (
        "apart",
        "T1w",
        "transform",
        "planning_ct",
    )
    assert np.allclose(details["matrix"], np.linalg.inv(MOVE))
    assert "apart/T1w/tumour" not in masks


def test_merging_thresholds_and_lesion_policy(site):
    tumour = {"names": "GTV*", "merge": True, "threshold": 0.5, "lesions": "largest"}
    masks = Site(site.root, regions={"tumour": tumour}).run("declared").masks()
    assert np.array_equal(masks["several/T1w/tumour"].array, GTV.array | CORD.array)
    assert same(masks["fraction/T1w/tumour"], GTV)
    assert masks["ring/T1w/tumour"].array.sum() == 4 * (81 - 25)


def test_orthogonal_stacks_become_companions_when_reconstructing(tmp_path):
    site = Site(tmp_path, preprocessing={"reconstruct": True})
    turns = {"axial": [0, 0], "coronal": [90, 0], "sagittal": [0, 90]}
    stacks = {}
    for plane, angles in turns.items():
        stacks[plane] = noise(
            direction=tuple(Rotation.from_euler("xy", angles, degrees=True).as_matrix().ravel())
        )
        write_series(site.folder / plane, stacks[plane], subject="P", SeriesDescription=f"t2 {plane}")
    assert same(site.run().scans()["P/T2w"], stacks["axial"])
    found = {json.loads(row["details"])["plane"]: site.load(row["key"]) for row in site.rows("companions")}
    assert sorted(found) == ["coronal", "sagittal"]
    assert all(same(found[plane], stacks[plane]) for plane in found)
