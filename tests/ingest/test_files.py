"""Image files named by manifests and by path patterns."""

import json
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from pydantic import ValidationError

from radlake.imaging.volume import Volume
from radlake.keys import person_id
from radlake.lake.record import settings_keys
from radlake.readers.source_options import Source
from radlake.stages import images
from tests.ingest.harness import Site, box, noise, same
from tests.synthetic_dicom import write_rtstruct, write_series

IMAGE, OTHER = noise(), noise(1)
MASK, SECOND = box(IMAGE), box(IMAGE, x=(1, 4))
MANIFEST = """\
Subject;Sequence;Image;Mask;region;phase;frame;brain_mask;wm;transform;centre;field_strength;Arm;\
Nom;scanner
007;T1w;t1.nii.gz;mask.nrrd;core;;;brain.nii;wm.nii;move.tfm;;1,5;A;Zebulon;MR2
007;T1w;t1.nii.gz;sub\\second.mha;rim;;;;;;;;A;Zebulon
007;CT;t2.mhd;mask.nrrd;core;;;;;;b;;;
heart;cine;cine.nii;labels.nii;;ED;0;;;;;;;
heart;cine;cine.nii;mask.nrrd;;ES;1;;;;;;;
dicom;;series;rs.dcm;;;;;;;;;;
early;T1w;later.nii;mask.nrrd;;;;;;;;;;
brainless;T1w;t1.nii.gz;mask.nrrd;;;;absent.nii;;;;;;
;T1w;t1.nii.gz;;;;;;;;;;;
wrong;T1w;scans.csv;;;;;;;;;;;
"""


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("manifest"), variables={"arm": None})
    files = {"t1.nii.gz": IMAGE, "t2.mhd": OTHER, "mask.nrrd": MASK, "sub/second.mha": SECOND}
    files |= {"brain.nii": box(IMAGE, z=(0, 8), value=255), "wm.nii": IMAGE.with_array(IMAGE.array / 1000)}
    for name, volume in files.items():
        site.write(name, volume)
    for name, frames in {"cine.nii": (IMAGE, OTHER), "labels.nii": (SECOND, MASK)}.items():
        sitk.WriteImage(sitk.JoinSeries([frame.to_sitk() for frame in frames]), site.folder / name)
    sitk.WriteTransform(sitk.TranslationTransform(3, (1, 2, 3)), site.folder / "move.tfm")
    series = write_series(site.folder / "series", IMAGE, subject="MRN4711", SeriesDescription="t2_tse")
    write_rtstruct(site.folder / "rs.dcm", series, {"GTV": MASK})
    (site.folder / "scans.csv").write_text(MANIFEST)
    site.source = {"centre": "a", "manifest": "in/scans.csv"}
    return site.run()


def test_a_manifest_gives_scans_with_several_regions_and_phases(listed):
    expected = {"007/T1w/core": MASK, "007/T1w/rim": SECOND, "007/CT/core": MASK, "dicom/T2w": MASK}
    expected |= {"heart/cine/ED": SECOND, "heart/cine/ES": MASK}
    masks, scans = listed.masks(), listed.scans()
    assert sorted(masks) == sorted(expected)
    assert all(same(masks[name], mask) for name, mask in expected.items())
    assert same(scans["heart/cine/ES"], OTHER)
    assert same(scans["007/CT"], OTHER)


def test_other_columns_are_kept_only_if_the_study_names_them(listed):
    ct, t1 = listed.lake.rows("SELECT * FROM scans WHERE subject = '007' ORDER BY sequence")
    assert (t1["centre"], t1["modality"], t1["field_strength"], t1["attributes"]) == (
        "a",
        "MR",
        1.5,
        '{"arm": "A"}',
    )
    assert (ct["centre"], ct["modality"], t1["scanner"]) == ("b", "CT", "MR2")
    assert not listed.mentions("Zebulon", "MRN4711")
    assert listed.says("accepted", "scans.csv: left out, .*: Nom$")


@pytest.mark.parametrize("emptied", [False, True])
def test_a_column_is_in_the_tables_only_while_the_study_names_it(tmp_path, emptied):
    site = Site(tmp_path, cohort={"where": {"surgeon": "*"}})
    site.write("t1.nii", IMAGE)
    (site.folder / "scans.csv").write_text("subject,sequence,image,surgeon\n1,T1w,t1.nii,Zebulon\n")
    site.source = {"centre": "a", "manifest": "in/scans.csv"}
    assert site.run().mentions("Zebulon", history=False)
    if emptied:
        (site.folder / "t1.nii").unlink()
    before, named, site.settings = settings_keys(site.last.study), site.settings, {}
    assert not site.run().mentions("Zebulon", history=False)
    assert settings_keys(site.last.study)["ingest"] != before["ingest"]
    site.settings = named
    assert [row["attributes"] for row in site.run().rows("scans")] == ['{"surgeon": "Zebulon"}']


def test_a_header_that_resembles_a_sheets_column_stays_out(tmp_path):
    site = Site(tmp_path, clinical={"path": "clinical.csv", "columns": "status"})
    site.write("t1.nii", IMAGE)
    (site.folder / "m.csv").write_text("subject,centre,sequence,image,Status\n1,a,T1w,t1.nii,ok\n2,Zebulon\n")
    site.source = {"manifest": "in/m.csv"}
    assert [row["attributes"] for row in site.run().rows("scans")] == ["{}"]
    assert site.lake.rows("SELECT centre FROM deliveries WHERE person_id IS NULL") == [{"centre": "a"}]


def test_a_mask_that_lost_its_header_does_not_replace_the_accepted_one(tmp_path):
    site, image = Site(tmp_path), noise(spacing_mm=(2, 2, 2), origin_mm=(0, 0, 0))
    site.write("P/T1w.nii", image)
    site.write("P/seg.nii", box(image))
    site.run(images="{subject}/{sequence}.nii", masks="{subject}/seg.nii")
    site.write("P/seg.nii", Volume(box(image).array))
    assert site.run().says("refused", "seg.nii: .*lost its header")
    assert same(site.masks()["P/T1w"], box(image))


def test_companions(listed):
    rows = {row["role"]: row for row in listed.rows("companions")}
    assert same(listed.load(rows["brain_mask"]["key"]), box(IMAGE, z=(0, 8)))
    assert np.allclose(listed.load(rows["wm"]["key"]).array, IMAGE.array / 1000)
    details = json.loads(rows["transform"]["details"])
    assert (np.array(details["matrix"])[:, 3].tolist(), details["to"]) == ([1, 2, 3, 1], "target")


def test_bad_rows_do_not_stop_the_others(listed):
    assert listed.says("waiting", "later.nii: the manifest names it, but it is not there")
    assert listed.says("waiting", "mask.nrrd: its image has not been accepted")
    assert listed.says("waiting", r"brainless/T1w: its brain_mask \(absent.nii\)")
    assert listed.says("refused", "scans.csv row 10: its subject is blank")
    assert listed.says("refused", "scans.csv: not DICOM")


def slicer_segmentation(path):
    image = sitk.Compose([box(IMAGE, value=3).to_sitk(), box(IMAGE, x=(1, 6)).to_sitk()])
    for index, (name, layer, label) in enumerate([("Edema", 1, 1), ("Core", 0, 3)]):
        for field, value in {"Name": name, "Layer": layer, "LabelValue": label}.items():
            image.SetMetaData(f"Segment{index}_{field}", str(value))
    sitk.WriteImage(image, path)
    path.write_bytes(path.read_bytes().replace(b"kinds: vector", b"kinds: list"))


@pytest.fixture(scope="module")
def patterned(tmp_path_factory):
    regions = {"core": [1, "Core"], "whole": {"labels": [1, 2], "names": "Edema", "lesions": "refuse"}}
    site = Site(tmp_path_factory.mktemp("patterns"), regions=regions)
    labels, floats = MASK.with_array(MASK.array + 2 * SECOND.array), IMAGE.array.astype(np.float32)
    masks = {
        "labels": labels,
        "zipped": labels,
        "flipped": flipped(labels),
        "coarse": replace(box(IMAGE, x=(2, 5)), spacing_mm=(1.6, 1.0, 2.0), origin_mm=(-4.6, 3.0, 10.0)),
        "empty": box(IMAGE, value=0),
        "tiny": box(IMAGE, z=(2, 3), y=(3, 4), x=(4, 7)),
        "outside": replace(MASK, origin_mm=(200.0, 3.0, 10.0)),
        "unlabelled": box(IMAGE, value=4),
        "border": box(IMAGE, z=(0, 3)),
        "lesions": MASK.with_array(MASK.array | box(IMAGE, x=(1, 3)).array),
        **dict.fromkeys(("nan", "background", "corrupt"), MASK),
    }
    for subject, mask in masks.items():
        site.write(f"{subject}/t1.nii.gz", IMAGE), site.write(f"{subject}/seg.nii.gz", mask)
    site.write("labels/t1ce.nii.gz", OTHER), site.write("slicer/t1.nii.gz", IMAGE)
    slicer_segmentation(site.folder / "slicer/drawn.seg.nrrd")
    site.write("nan/t1.nii.gz", IMAGE.with_array(np.where(IMAGE.array % 9, floats, np.nan)))
    site.write("background/t1.nii.gz", IMAGE.with_array(np.where(MASK.array, floats, np.inf)))
    (site.folder / "corrupt/t1.nii.gz").write_bytes(b"\x1f\x8b junk")
    with zipfile.ZipFile(site.folder / "zipped.zip", "w") as archive:
        for file in (site.folder / "zipped").iterdir():
            archive.write(file, file.name)
    shutil.rmtree(site.folder / "zipped")
    site.source |= {
        "images": "{subject}/{sequence}.nii.gz",
        "masks": ["{subject}/seg.nii.gz", "{subject}/*.seg.nrrd"],
    }
    site.source["sequences"] = {"T1w": "t1", "T1wce": "t1ce"}
    site.previewed = images.preview(site.context().study, site.context().lake)[0].to_pylist()
    site.untouched = not (site.root / "lake").exists()
    return site.run()


def flipped(volume):
    return type(volume).from_sitk(sitk.Flip(volume.to_sitk(), [True, False, True]))


def test_patterns_share_a_label_map_between_sequences_and_regions(patterned):
    masks = patterned.masks()
    for scan in ("labels/T1w", "labels/T1wce", "zipped/T1w", "flipped/T1w"):
        assert same(masks[f"{scan}/core"], MASK)
        assert same(masks[f"{scan}/whole"], box(IMAGE, x=(1, 10)))
    for scan in ("coarse/T1w", "background/T1w", "slicer/T1w"):
        assert same(masks[f"{scan}/core"], MASK)
    assert same(masks["slicer/T1w/whole"], box(IMAGE, x=(1, 6)))
    assert np.isfinite(patterned.scans()["background/T1w"].array).all()


@pytest.mark.parametrize(
    ("status", "said"),
    [
        ("refused", r"empty/seg.*empty \(0 voxels\)"),
        ("refused", "tiny/seg.*only 3 voxel"),
        ("refused", "outside/seg.*outside the image"),
        ("refused", r"unlabelled/seg.*no label 1 \(found 4\)"),
        ("refused", "lesions/seg.*region whole: it has 2 disconnected lesions"),
        ("refused", "nan/seg.*not finite"),
        ("refused", "corrupt/t1.*corrupt"),
        ("accepted", "lesions/seg.*region core: it has 2 disconnected lesions; kept all"),
        ("accepted", "border/seg.*touches the image's border"),
        ("accepted", "coarse/seg.*nearest neighbour: 0.192 ml became 0.192 ml"),
    ],
)
def test_masks_are_judged(patterned, status, said):
    assert patterned.says(status, said)


def test_a_preview_writes_nothing_and_judges_headers(patterned):
    assert patterned.untouched
    assert {row["item"] for row in patterned.previewed} == {
        row["item"] for row in patterned.rows("deliveries") if "identical" not in row["reason"]
    }
    assert [row["item"] for row in patterned.previewed if row["status"] == "refused"] == ["corrupt/t1.nii.gz"]


def test_a_flat_mask_of_a_four_dimensional_image_must_name_its_phase(tmp_path):
    site = Site(tmp_path)
    for subject, mask in (("P", "ES"), ("Q", "all")):
        site.write(f"{subject}_{mask}_gt.nii" if mask == "ES" else f"{subject}.gt.nii", MASK)
        sitk.WriteImage(
            sitk.JoinSeries([IMAGE.to_sitk(), OTHER.to_sitk()]), site.folder / f"{subject}_sa.nii"
        )
    masks = ["{subject}_{phase}_gt.nii", "{subject}.gt.nii"]
    site.run(images="{subject}_sa.nii", masks=masks, sequence="cine", phases={"ED": 0, "ES": 1})
    assert list(site.masks()) == ["P/cine/ES"]
    assert same(site.scans()["P/cine/ES"], OTHER)
    assert site.says("refused", "Q.gt.nii.*name its phase")


def test_sources_can_share_a_folder_and_bring_masks_for_dicom(tmp_path):
    site = Site(tmp_path)
    write_series(site.folder / "P/t2", OTHER, subject="P", SeriesDescription="t2")
    site.write("P/a.nii", IMAGE), site.write("P/seg.nii", MASK)
    more = [{"images": "{subject}/a.nii", "sequence": "T1w"}, {"masks": "{subject}/seg.nii"}, {}]
    site.settings["sources"] = [site.source | source for source in more]
    before = site.run().views()
    assert sorted(site.masks()) == ["P/T1w", "P/T2w"]
    shutil.rmtree(site.folder)
    assert site.run().views() == before


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"centre": "a"}, "needs 'path'"),
        ({"path": "x"}, "needs 'centre'"),
        ({"centre": "a", "path": "x", "images": "{subjet}.nii"}, "use one of: subject, visit"),
        ({"centre": "a", "path": "x", "images": "{subject}.nii"}, "state the source's 'sequence'"),
        ({"centre": "a", "path": "x", "masks": "seg.nii"}, "needs {subject}"),
    ],
)
def test_a_wrong_source_stops_at_once(given, message):
    with pytest.raises(ValidationError, match=message):
        Source.model_validate(given)


@pytest.fixture
def pooled_masks(tmp_path):
    """Images in a folder for each centre, and all their masks in one folder."""
    site = Site(tmp_path)
    site.source = {"path": "in", "images": "{centre}/{subject}_{sequence}.nii", "masks": "seg/{subject}.nii"}
    files = {"a/P01_T1w.nii": IMAGE, "b/P02_T1w.nii": OTHER, "seg/P01.nii": MASK, "seg/P02.nii": SECOND}
    files |= {"seg/P03.nii": MASK, "b/P06_T1w.nii": noise(6), "seg/P06.nii": MASK}
    for name, volume in files.items():
        site.write(name, volume)
    return site.run()


def test_a_mask_without_a_centre_takes_its_images(pooled_masks):
    site = pooled_masks
    assert same(site.masks()["P01/T1w"], MASK) and same(site.masks()["P02/T1w"], SECOND)
    assert site.says("waiting", "seg/P03.nii: no image of its subject")
    site.write("b/P03_T1w.nii", noise(3))
    (site.folder / "a/P01_T1w.nii").unlink()
    site.write("seg/P01.nii", SECOND)
    masks = site.run().masks()
    assert same(masks["P03/T1w"], MASK) and same(masks["P01/T1w"], SECOND)


@pytest.mark.parametrize("first", ["there", "departed", "forgotten"])
def test_a_mask_without_a_centre_never_goes_to_a_namesake(pooled_masks, first):
    site = pooled_masks
    if first != "there":
        (site.folder / "a/P01_T1w.nii").unlink()
    if first == "forgotten":
        site.context("other").append("forgotten", [{"tombstone": person_id("a", "P01")}])
        site.write("a/P04_T1w.nii", noise(4))
    site.write("b/P01_T1w.nii", noise(5))
    assert sorted(site.run("other" if first == "forgotten" else "lake").masks()) == ["P02/T1w", "P06/T1w"]
    assert first == "forgotten" or site.says("refused", "seg/P01.nii: a and b use its subject's identifier")


def test_a_link_to_nothing_is_named(tmp_path):
    site = Site(tmp_path)
    site.write("P01/T1w.nii", IMAGE)
    (site.folder / "P01/T2w.nii").symlink_to(tmp_path / "not-fetched")
    site.run(images="{subject}/{sequence}.nii")
    assert list(site.scans()) == ["P01/T1w"]
    assert site.says("refused", "P01/T2w.nii: .* its target")
