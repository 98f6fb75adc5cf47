"""The extract stage on real Spark, over a lake that holds synthetic brains."""

import json
import shutil
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pytest

from radlake import keys
from radlake.errors import StudyError
from radlake.features.grid import extract_grid
from radlake.features.params import Discretization, load_params
from radlake.normalize import Scan, fit_map, learn_standard
from radlake.normalize.options import Normalization
from radlake.stages import extract
from radlake.stages.context import Context
from radlake.stages.extract.standards import current_standard
from radlake.study.file import study_from
from tests.normalize import phantom
from tests.normalize.phantom import BRAIN, LESION, volume

PARAMS = {"featureClass": {"firstorder": None, "glrlm": None}}
NORMALIZATIONS = ["none", "zscore", "csf-mode", "nyul", {"method": "histogram-matching", "over": "region"}]
DOT = np.zeros_like(BRAIN)
DOT[16, 18, 17] = True
CURRENT = "SELECT key FROM current_vectors ORDER BY ALL"


def image_of(subject, sequence):
    number = int(subject[1:])
    return phantom.image(sequence, seed=number, gain=1 + number / 2, noise=10 + 3 * number)


@dataclass
class Site:
    """A lake, filled as ingestion would fill it."""

    uri: str
    tables: dict = field(default_factory=lambda: {"scans": [], "regions": [], "companions": []})

    @cached_property
    def context(self):
        return Context(study_from({"name": "extract", "lake": self.uri, "sources": []}, Path.cwd()))

    @property
    def lake(self):
        return self.context.lake

    def freeze(self):
        self.context.record.write(self.context.study)
        self.context.publish("frozen_fits", self.lake.rows("FROM current_fits"))

    def deliver(self, subject, sequence, image=None, *, brain=True, unit=None, **regions):
        person = keys.person_id("lyon", subject)
        ids = {"scan_id": keys.scan_id("lyon", subject, "none", sequence, "none"), "person_id": person}

        def store(voxels):
            key = keys.digest(person, voxels.content_key())
            if self.lake.missing("volumes", [key]):
                self.context.append("volumes", [{"key": key, "person_id": person, "data": voxels.encode()}])
            return key

        identity = {
            "centre": "lyon",
            "subject": subject,
            "visit": "none",
            "sequence": sequence,
            "phase": "none",
        }
        self.tables["scans"].append(
            ids | identity | {"unit": unit, "image_key": store(image or image_of(subject, sequence))}
        )
        if brain:
            self.tables["companions"].append(ids | {"role": "brain_mask", "key": store(volume(BRAIN))})
        for region, mask in (regions or {"tumour": LESION}).items():
            self.tables["regions"].append(ids | {"region": region, "mask_key": store(volume(mask))})

    def study(self, normalizations=NORMALIZATIONS, **extraction):
        for table, rows in self.tables.items():
            self.context.publish(table, rows)
        extraction = {"params": PARAMS, "bin_counts": [16]} | extraction
        sections = {"normalizations": normalizations, "extraction": extraction}
        return {"name": "extract", "lake": self.uri, "sources": [], **sections}

    def count(self, table):
        return self.lake.rows(f"SELECT count(*) AS n FROM {table}")[0]["n"]


@pytest.fixture(scope="module")
def extracted(tmp_path_factory):
    site = Site(str(tmp_path_factory.mktemp("extract") / "lake"))
    for subject in ("P1", "P2", "P3"):
        site.deliver(subject, "T1w")
    site.deliver("P1", "T2w", tumour=LESION, dot=DOT)
    site.deliver("P4", "T2w")
    site.deliver("P5", "CT", type(volume(BRAIN))(phantom.image().array, (0.5, 0.5, 5.0)))
    extract.run(Context(study_from(site.study(), Path.cwd())))
    return site


@pytest.fixture
def run_study(run_study):
    """Only the lake that the tests share is filled through Spark."""
    return partial(run_study, spark=False)


@pytest.fixture
def site(extracted, tmp_path):
    """A copy of that lake, to change."""
    shutil.copytree(extracted.uri, tmp_path / "lake")
    return Site(str(tmp_path / "lake"), {table: list(rows) for table, rows in extracted.tables.items()})


def said(context):
    return context.console.file.getvalue()


@pytest.mark.parametrize("entry", NORMALIZATIONS, ids=str)
@pytest.mark.parametrize(("sequence", "reference"), [("T1w", ["P1", "P2", "P3"]), ("T2w", ["P1", "P4"])])
def test_stored_features_equal_the_spark_free_path(extracted, entry, sequence, reference):
    def scan(subject, sequence, t1=None):
        return Scan(image_of(subject, sequence), sequence, brain_mask=volume(BRAIN), t1=t1)

    entry, mask, params = Normalization.model_validate(entry), volume(LESION), load_params(PARAMS)
    standard = current_standard(extracted.lake, entry, sequence, "tumour")
    if entry.is_matching and (entry.method == "nyul" or len(reference) > 2):  # Two are equally typical.
        direct = learn_standard(
            [scan(each, sequence) for each in reference], entry, regions=[mask] * len(reference)
        )
        assert standard.targets == pytest.approx(direct.targets)
    fitted = fit_map(scan("P1", sequence, scan("P1", "T1w")), entry, region=mask, standard=standard)
    (expected,) = extract_grid(image_of("P1", sequence), mask, params, [(fitted, Discretization(count=16))])
    cell = "WHERE subject = 'P1' AND sequence = ? AND normalization = ?"
    values = [sequence, entry.label]
    stored = extracted.lake.sql(f"SELECT feature, value FROM features {cell}", values).set_index("feature")
    assert stored["value"][params.feature_names()].to_numpy() == pytest.approx(expected.values)
    levels = extracted.lake.rows(f"SELECT grey_levels FROM grey_levels {cell}", values)
    assert levels == [{"grey_levels": expected.grey_levels}]
    (row,) = extracted.lake.rows(f"SELECT * FROM normalizations {cell}", values)
    voxels = image_of("P1", sequence).array[LESION if entry.over == "region" else BRAIN].astype(float)
    assert (row["slope"], row["intercept"]) == (fitted.affine or (None, None))
    assert row["quantiles_before"] == pytest.approx(np.percentile(voxels, range(101)))
    assert row["quantiles_after"] == pytest.approx(np.percentile(fitted(voxels), range(101)), abs=0.01)


def test_refusals_and_flags_become_deliveries(extracted):
    rows = extracted.lake.rows("SELECT item, status, reason FROM deliveries WHERE stage = 'extract'")

    def reasons(item, status):
        return " | ".join(row["reason"] for row in rows if (row["item"], row["status"]) == (item, status))

    assert "csf-mode: there is no csf map, and the visit has no T1" in reasons("P4/T2w", "refused")
    assert "has 1 voxel" in reasons("P1/T2w/dot", "refused")
    assert "csf-mode: the slope is negative" in reasons("P2/T1w", "accepted")
    assert "allow_ct: true" in reasons("P5/CT", "ignored")
    assert "3D texture on voxels of 0.5 × 0.5 × 5 mm" in reasons("P5/CT/tumour", "accepted")
    assert {row["item"] for row in rows if row["status"] == "refused"} == {"P4/T2w", "P1/T2w/dot"}
    assert extracted.count("current_vectors") == 4 * 5 + 4 + 1


def test_a_second_run_computes_and_writes_nothing(extracted, run_study):
    tables = ["intensity_maps", "fits", "current_fits", "vectors", "extracted", "current_tasks", "deliveries"]
    before = extracted.lake.versions(tables)
    context = run_study(extracted.study(), "extract")
    assert (context.tasks_run, context.newly_refused, said(context)) == (0, [], "")
    assert extracted.lake.versions(tables) == before


def test_adding_a_method_or_a_bin_count_computes_only_that(site, run_study, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from radlake.normalize import Affine\n"
        "def level(sample, fraction): return sample.quantiles(fraction)\n"
        "def by_quantile(sample, scan, fraction): return Affine(1 / level(sample, fraction))\n"
    )
    mine = {"method": f"{tmp_path}/mine.py:by_quantile", "options": {"fraction": 0.5}}
    maps, vectors = site.count("intensity_maps"), site.count("vectors")
    run_study(site.study([*NORMALIZATIONS, mine]), "extract")
    assert (site.count("intensity_maps"), site.count("vectors")) == (maps + 5, vectors + 5)
    medians = site.lake.sql(
        "SELECT quantiles_after[51] AS m FROM normalizations WHERE normalization = 'by_quantile'"
    )
    assert medians["m"].tolist() == pytest.approx([1] * 5)

    context = run_study(site.study([*NORMALIZATIONS, mine], bin_counts=[16, 32]), "extract")
    assert (site.count("intensity_maps"), site.count("vectors")) == (maps + 5, 2 * (vectors + 5))
    assert context.tasks_run == 5


def test_a_delivery_refits_unless_frozen_and_a_forgotten_template_is_replaced(site, run_study):
    entries = ["nyul", NORMALIZATIONS[-1]]
    site.deliver("P6", "T1w")
    assert "Refitted nyul for T1w on 4 reference scans" in said(run_study(site.study(entries), "extract"))

    site.freeze()
    before = site.lake.rows(CURRENT)
    site.deliver("P7", "T1w")
    assert "Refitted" not in said(run_study(site.study(entries), "extract"))
    after = site.lake.rows(CURRENT)
    assert [row for row in after if row in before] == before
    assert len(after) == len(before) + 2

    def template():
        rows = site.lake.rows("SELECT * FROM fits JOIN frozen_fits USING (key) WHERE person_id IS NOT NULL")
        return next(row["person_id"] for row in rows if json.loads(row["details"])["sequence"] == "T1w")

    person = template()
    site.context.publish("fits", [], people=[person])
    site.tables = {
        name: [row for row in rows if row["person_id"] != person] for name, rows in site.tables.items()
    }
    message = said(run_study(site.study(entries), "extract"))
    assert (
        "histogram-matching:region for T1w in tumour on 4 reference scans, because its frozen template"
        in message
    )
    assert "Refitted nyul" not in message
    assert template() != person


def test_the_reference_set_can_be_narrowed(site, run_study):
    study = site.study([{"method": "nyul", "subject": "P2"}]) | {"reference": {"centres": ["lyon"]}}
    context = run_study(study, "extract")
    fits = site.lake.rows("SELECT person_ids FROM fits JOIN current_fits USING (key) WHERE details NOT NULL")
    assert fits == [{"person_ids": [keys.person_id("lyon", "P2")]}]
    assert [row["item"] for row in context.newly_refused] == ["P1/T2w", "P4/T2w"]
    assert "no usable scan of this sequence is in the reference set" in context.newly_refused[0]["reason"]


def test_a_bin_width_that_does_not_suit_the_scale_stops_the_run(site, run_study):
    before = site.lake.rows(CURRENT)
    entries = {25: "one or two grey levels", 1e-6: "exhaust memory"}
    for width, cause in entries.items():
        with pytest.raises(
            StudyError, match=f"'zscore' with width:{width:g} gives . of . T.w regions .*{cause}"
        ):
            run_study(site.study([{"method": "zscore", "bin_widths": width}], bin_counts=[]), "extract")
    assert site.lake.rows(CURRENT) == before


@pytest.mark.slow
def test_pyradiomics_can_be_the_engine(site, run_study):
    pytest.importorskip("radiomics")
    query = "SELECT value FROM features ORDER BY scan_id, normalization, feature"
    ours, stored = site.lake.sql(query), site.count("vectors")
    run_study(site.study(engine="pyradiomics"), "extract")
    assert site.count("vectors") == 2 * stored
    assert site.lake.sql(query)["value"].to_numpy() == pytest.approx(ours["value"].to_numpy(), rel=1e-6)


VARIANCES = """
SELECT subject, value FROM features WHERE feature = 'original_firstorder_Variance' ORDER BY subject
"""


def in_a_skull():
    image = image_of("P1", "T1w")
    return image.with_array(np.where(BRAIN, image.array, 40 + np.arange(BRAIN.shape[2]) * 30))


def test_auto_means_one_thing_for_a_sequence(tmp_path, run_study):
    site = Site(str(tmp_path))
    site.deliver("P1", "T1w", in_a_skull())
    site.deliver("P2", "T1w", in_a_skull(), brain=False)
    assert "Only 1 of 2 T1w scans have a known brain" in said(
        run_study(site.study(["zscore", "nyul"]), "extract")
    )
    assert site.lake.rows("SELECT DISTINCT fitted_over FROM normalizations") == [
        {"fitted_over": "foreground"}
    ]
    assert site.lake.rows(
        "SELECT count(DISTINCT vector) AS n FROM vectors SEMI JOIN raw_vectors USING (key)"
    ) == [{"n": 2}]


def test_a_scan_that_cannot_follow_its_frozen_sequence_is_refused(tmp_path, run_study):
    site = Site(str(tmp_path))
    site.deliver("P1", "T1w", in_a_skull())
    run_study(site.study(["zscore"]), "extract")
    site.freeze()
    before = site.lake.rows(VARIANCES)
    site.deliver("P2", "T1w", in_a_skull(), brain=False)
    [refusal] = run_study(site.study(["zscore"]), "extract").newly_refused
    assert refusal["item"] == "P2/T1w"
    assert "normalized over the brain, and this scan has no mask of it" in refusal["reason"]
    assert site.lake.rows(VARIANCES) == before


def test_units_are_never_pooled_and_pet_is_not_normalized(tmp_path, run_study):
    site = Site(str(tmp_path))
    for subject, unit in {"P1": "BQML", "P2": "BQML", "P3": "SUVbw", "P4": None}.items():
        site.deliver(subject, "PET", phantom.image(), unit=unit)
    refused = run_study(site.study(["none", "zscore"]), "extract").newly_refused
    assert [row["item"] for row in refused] == ["P1/PET", "P2/PET"]
    assert "in BQML and the other PET scans' in SUVbw" in refused[0]["reason"]
    cells = site.lake.rows("SELECT DISTINCT subject, normalization FROM features ORDER BY ALL")
    assert [tuple(row.values()) for row in cells] == [("P3", "none"), ("P4", "none")]


def test_a_region_too_large_for_a_worker_is_refused_until_it_has_more_memory(tmp_path, run_study):
    site = Site(str(tmp_path))
    site.deliver("P1", "T1w")
    [refusal] = run_study(site.study(["none"]) | {"worker_memory_gb": 1e-6}, "extract").newly_refused
    assert (refusal["item"], "worker_memory_gb" in refusal["reason"]) == ("P1/T1w/tumour", True)
    run_study(site.study(["none"]), "extract")
    assert site.count("raw_vectors") == 1
