import numpy as np
import pytest
import SimpleITK as sitk
import yaml

import radlake
from radlake.cli import main
from radlake.imaging.geometry import Grid
from radlake.resources import locate
from radlake.stages import preprocess
from tests.imaging import heads, phantom
from tests.ingest.harness import Site, box, noise
from tests.synthetic_dicom import make_uid, write_registration, write_rtstruct, write_series

MOVE = heads.random_move(np.random.default_rng(0), 8, 10)


def write(path, volume):
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(volume.to_sitk(), path)


def prepared(lake, subject, sequence, name):
    query = (
        "SELECT key FROM prepared JOIN scans USING (scan_id) WHERE subject = ? AND sequence = ? AND name = ?"
    )
    [row] = lake.rows(query, [subject, sequence, name])
    return lake.locate([row["key"]])[row["key"]].load()


def values(lake, query):
    return [tuple(row.values()) for row in lake.rows(query)]


def test_visits_are_preprocessed_once_and_a_corrected_mask_repeats_no_step(tmp_path, run_study):
    folder = tmp_path / "in"
    write(folder / "t1.nii", phantom.scan("T1w"))
    write(folder / "gtv.nii", phantom.tumour())
    write(folder / "t2.nii", phantom.scan("T2w", phantom.grid((2, 2, 5)), MOVE))
    write(folder / "noise.nii", phantom.grid().with_array(np.random.default_rng(0).random((76, 92, 80))))
    rows = [
        "subject,sequence,image,mask,region",
        "A,T1w,t1.nii,gtv.nii,GTV",
        "A,T2w,t2.nii,,",
        "A,FLAIR,noise.nii,,",
    ]
    (folder / "manifest.csv").write_text("\n".join(rows))
    study = {
        "name": "heads",
        "lake": str(tmp_path / "lake"),
        "sources": [{"centre": "north", "manifest": str(folder / "manifest.csv")}],
        "preprocessing": {"register": True, "brain_extraction": True, "bias_correction": "T2w"},
    }

    lake = run_study(study, "images", "preprocess").lake
    image = prepared(lake, "A", "T2w", "image")
    assert Grid.of(image) == Grid.of(prepared(lake, "A", "T1w", "image"))
    assert np.corrcoef(image.array.ravel(), phantom.scan("T2w").array.ravel())[0, 1] > 0.95
    assert heads.dice(prepared(lake, "A", "T2w", "brain_mask"), phantom.brain()) > 0.93
    [(item, reason)] = values(lake, "SELECT item, reason FROM deliveries WHERE status = 'refused'")
    assert (item, reason[:27]) == ("A/FLAIR", "registration to T1w failed:")
    assert values(lake, "SELECT count(DISTINCT scan_id) FROM prepared") == [(2,)]
    assert values(lake, "SELECT DISTINCT step FROM preprocessing_quality ORDER BY 1") == [
        ("bias_correction",),
        ("brain_extraction",),
        ("brain_mask",),
        ("register",),
    ]

    tables = ["volumes", "preprocessing_outputs", "current_tasks", "deliveries"]
    versions = lake.versions(tables)
    assert run_study(study, "preprocess").lake.versions(tables) == versions

    write(folder / "gtv.nii", phantom.mask([phantom.TUMOUR, phantom.CSF]))
    [(before,)] = values(run_study(study, "images").lake, "SELECT count(*) FROM preprocessing_steps")
    run_study(study, "preprocess")
    assert values(lake, "SELECT count(*), count(DISTINCT key) FROM preprocessing_steps") == [(before, before)]
    assert prepared(lake, "A", "T2w", "GTV").array.sum() > 2 * phantom.tumour().array.sum()

    run_study(study | {"preprocessing": {}}, "preprocess")
    assert prepared(lake, "A", "T2w", "image").spacing_mm == (2, 2, 5)
    assert values(lake, "SELECT count(*) FROM deliveries WHERE stage = 'preprocess'") == [(0,)]


def test_a_borrowed_region_is_refused_where_the_delivered_image_was_not_finite(tmp_path):
    site, t1 = Site(tmp_path, preprocessing={"register": True}), noise()
    site.source = {"centre": "a", "manifest": "in/manifest.csv"}
    site.write("t1.nii", t1)
    site.write("gtv.nii", box(t1))
    sitk.WriteTransform(sitk.Euler3DTransform(), site.folder / "still.tfm")
    rows = [
        "subject,sequence,image,mask,region,transform",
        "A,T1w,t1.nii,gtv.nii,GTV,",
        "A,ADC,adc.nrrd,,,still.tfm",
    ]
    (site.folder / "manifest.csv").write_text("\n".join(rows))

    def refusals(gap):
        adc = noise(1).array.astype(np.float32)
        adc[:4] = gap
        site.write("adc.nrrd", t1.with_array(adc))
        preprocess.run(site.run().last)
        assert not prepared(site.lake, "A", "ADC", "image").array[:4].any()
        return values(site.lake, "SELECT item FROM deliveries WHERE status = 'refused'")

    assert refusals(np.nan) == [("A/ADC/GTV",)]
    assert refusals(0) == []


def test_a_further_stack_lends_nothing_where_it_was_not_finite(tmp_path):
    site = Site(tmp_path, preprocessing={"reconstruct": True, "reconstruction_mm": 4})
    site.source = {"centre": "a", "manifest": "in/manifest.csv"}
    coronal = phantom.scan("T2w", phantom.grid((3, 5, 3)))
    coronal.array[28:36, 15:30, 20:45] = np.nan
    site.write("axial.nrrd", phantom.scan("T2w", phantom.grid((3, 3, 5))))
    site.write("coronal.nrrd", coronal)
    rows = ["subject,sequence,image,plane", "A,T2w,axial.nrrd,axial", "A,T2w,coronal.nrrd,coronal"]
    (site.folder / "manifest.csv").write_text("\n".join(rows))
    preprocess.run(site.run().last)
    assert values(site.lake, "SELECT value FROM preprocessing_quality WHERE figure = 'stacks'") == [(2,)]
    image = prepared(site.lake, "A", "T2w", "image")
    hole = heads.itk_resample(coronal.with_array(np.isnan(coronal.array) * 1.0), image, np.eye(4)).array > 0.9
    assert image.array[hole].mean() == pytest.approx(phantom.scan("T2w", image).array[hole].mean(), rel=0.03)


def run_glioma_preset(folder, source):
    """Run the preset's image settings through the command line; give the lake, and check every feature."""
    preset = yaml.safe_load((locate("conf") / "presets/glioma.yaml").read_text("utf-8"))
    study = {key: preset[key] for key in ("name", "lake", "preprocessing", "normalizations", "extraction")}
    (folder / "study.yaml").write_text(yaml.safe_dump(study | {"sources": [source]}))
    with pytest.raises(SystemExit) as ended:
        main(["run", str(folder / "study.yaml")])
    lake = radlake.open_lake(folder / "study.yaml")
    assert values(lake, "SELECT item, reason FROM deliveries WHERE status IN ('refused', 'waiting')") == []
    assert ended.value.code == 0
    query = """SELECT DISTINCT count(value), count(DISTINCT normalization) FROM features
               WHERE sequence <> 'CT' GROUP BY scan_id"""
    assert values(lake, query) == [(15 * 5 * 1130, 15)]
    return lake


@pytest.mark.slow
def test_a_raw_clinical_visit_reaches_features_under_every_normalization(data, tmp_path):
    raw = data / "ms-brain/longitudinal/raw/patient01"
    write(tmp_path / "lesions.nii", heads.patient01_mask(data, "gt", "FLAIR"))
    rows = [
        "subject,sequence,image,mask,region",
        f"01,T1w,{raw}/study1_T1W.nii.gz,,",
        f"01,T2w,{raw}/study1_T2W.nii.gz,,",
        f"01,FLAIR,{raw}/study1_FLAIR.nii.gz,lesions.nii,lesions",
    ]
    (tmp_path / "manifest.csv").write_text("\n".join(rows))
    lake = run_glioma_preset(tmp_path, {"centre": "ljubljana", "manifest": "manifest.csv"})
    assert values(lake, "SELECT count(DISTINCT sequence) FROM features") == [(3,)]
    found = prepared(lake, "01", "FLAIR", "brain_mask")
    assert heads.dice(found, heads.patient01_mask(data, "brainmask", "T1W")) >= 0.94
    print(
        lake.sql("SELECT sequence, step, figure, value FROM preprocessing_quality ORDER BY ALL").to_string()
    )


@pytest.mark.slow
def test_a_synthetic_radiotherapy_export_runs_under_the_glioma_preset(tmp_path):
    """One subject's export has a registration object, and the other's has not."""
    random = np.random.default_rng(1)
    descriptions = {
        "T1wce": "t1_mprage_post_gd",
        "T1w": "t1_se_tra",
        "T2w": "t2_tse_tra",
        "FLAIR": "t2_flair_tra",
    }
    for subject in ("linked", "unlinked"):
        folder, to_ct = tmp_path / "export" / subject, heads.random_move(random, 10, 12)
        on = phantom.grid((1.5, 1.5, 2.5), (230, 250, 210))
        ct = write_series(folder / "ct", phantom.scan("CT", on, to_ct), subject=subject, modality="CT")
        write_rtstruct(folder / "rs.dcm", ct, {"GTV": phantom.tumour(on, to_ct)})
        for sequence, description in descriptions.items():
            is_target = sequence == "T1wce"
            on = phantom.grid((2, 2, 2) if is_target else (1.5, 1.5, 4))
            image = phantom.scan(sequence, on, np.eye(4) if is_target else heads.random_move(random, 3, 4))
            image = image.with_array(image.array * np.exp(heads.log_field(image.array.shape, random)))
            frame = make_uid(subject, "mr")
            mr = write_series(
                folder / sequence, image, subject=subject, frame=frame, SeriesDescription=description
            )
        if subject == "linked":
            write_registration(folder / "reg.dcm", fixed=ct, moving=mr, matrix=to_ct)

    lake = run_glioma_preset(tmp_path, {"centre": "north", "path": "export", "regions": {"tumour": ["GTV*"]}})
    assert values(lake, "SELECT count(DISTINCT scan_id) FROM features WHERE sequence <> 'CT'") == [(8,)]
    query = "SELECT subject, value FROM preprocessing_quality WHERE sequence = 'CT' AND figure = 'supplied'"
    assert sorted(values(lake, query)) == [("linked", 1), ("unlinked", 0)]
    for subject in ("linked", "unlinked"):
        assert (
            heads.dice(prepared(lake, subject, "T2w", "tumour"), phantom.tumour(phantom.grid((2, 2, 2))))
            > 0.93
        )
