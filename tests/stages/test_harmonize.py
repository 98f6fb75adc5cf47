"""The harmonize and enrol stages on real Spark and Delta, through a lake's life."""

import io
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from lifelines.statistics import multivariate_logrank_test
from pandas.testing import assert_frame_equal
from rich.console import Console

from radlake.errors import RadlakeError, StudyError
from radlake.keys import scan_id
from radlake.lake import schemas
from radlake.packed import unpack
from radlake.stages import enrol
from radlake.study.file import study_from
from tests.harmonize.cohorts import counts, fit, synthetic
from tests.ingest.harness import InProcess

LABELS = ["combat", "scores+joint", "opnested+gmm"]
SETTINGS = {"batch": "centre", "protect": ["age", "sex"]}


class Centres:
    """A synthetic feature table that centres A to D deliver bit by bit."""

    def __init__(self, folder, run_study):
        features, covariates, _ = synthetic(rows=240, features=12, levels=(4,))
        covariates = covariates.assign(
            centre=covariates["b0"], subject=covariates.index, age=covariates["age"].round()
        )
        covariates["arrival"] = covariates.groupby("centre").cumcount()
        ids = [
            scan_id(centre, subject, "none", "CT", "none")
            for centre, subject in covariates[["centre", "subject"]].to_numpy()
        ]
        self.features, self.covariates = features.assign(flat=1.0).set_axis(ids), covariates.set_axis(ids)
        self.file, self.run_study = folder / "features.csv", run_study
        source = {
            "features": str(self.file),
            "select": "f*",
            "centre": {"column": "centre"},
            "subject": "subject",
            "sequence": "CT",
        }
        self.study = {
            "name": "centres",
            "lake": str(folder / "lake"),
            "sources": [source | {"columns": ["age", "sex"]}],
            "harmonization": {"methods": LABELS, **SETTINGS},
        }

    def first(self, **sizes):
        return self.covariates["arrival"] < self.covariates["centre"].map(sizes)

    def deliver(self, **sizes):
        table = self.covariates[["centre", "subject", *self.study["sources"][0]["columns"]]].join(
            self.features
        )
        table[self.first(**sizes)].to_csv(self.file, index=False)
        return self.run_study(self.study, "sheets", "harmonize")


def without_spark(study, *modules):
    context = InProcess(study_from(study, Path.cwd()), console=Console(file=io.StringIO()))
    for module in modules:
        import_module(f"radlake.stages.{module}").run(context)
    return context


def values(context, label):
    rows = context.lake.sql("SELECT scan_id, feature, value FROM features WHERE harmonization = ?", [label])
    return rows.pivot(index="scan_id", columns="feature", values="value").rename_axis(
        index=None, columns=None
    )


def keys(context):
    return {
        row["key"] for row in context.lake.rows("SELECT key FROM current_vectors WHERE stage = 'harmonize'")
    }


def refusals(context):
    query = "SELECT centre, reason, count(*) FROM deliveries WHERE status = 'refused' GROUP BY ALL ORDER BY 1"
    return [tuple(row.values()) for row in context.lake.rows(query)]


def freeze(context):
    pinned = "SELECT stage, slot, key FROM current_fits JOIN fits USING (key) WHERE estimates IS NOT NULL"
    context.record.write(context.study)
    context.publish("frozen_fits", context.lake.rows(pinned))


def test_a_lake_is_fitted_frozen_extended_and_enrolled(tmp_path, run_study):
    centres = Centres(tmp_path, run_study)
    features, covariates = centres.features, centres.covariates
    features.loc[centres.first(B=60) & ~centres.first(B=40), "f0":"f11"] += 1.5
    features.loc[centres.first(A=42) & ~centres.first(A=41), "f2"] = np.nan

    context = centres.deliver(A=40, B=40, C=40, D=2)
    training = features[centres.first(A=40, B=40, C=40)]
    fits = {label: fit(label, training, covariates, **SETTINGS) for label in ["none", *LABELS]}
    effects = context.lake.sql("SELECT * FROM batch_effects").set_index("harmonization")
    for label, fitted in fits.items():
        expected = fitted.apply(training, covariates)
        assert_frame_equal(
            values(context, label).drop(features.index[covariates["centre"] == "D"], errors="ignore"),
            expected,
            check_like=True,
        )
        assert effects.loc[label, ["n_scans", "n_features", "n_affected"]].tolist() == [
            120,
            13,
            *counts(expected, covariates, ["centre"]),
        ]
    groups = context.lake.sql("SELECT * FROM gmm_groups").set_index("scan_id")["gmm_group"]
    assert groups.to_dict() == fits["opnested+gmm"].gmm_groups(training).to_dict()
    orders = context.lake.rows("SELECT batch_order, score FROM harmonization_orders")
    assert {tuple(row["batch_order"]): row["score"] for row in orders} == dict(
        fits["opnested+gmm"].search.scores
    )
    assert context.lake.rows("SELECT DISTINCT feature, reason FROM set_aside_features") == [
        {"feature": "flat", "reason": "constant"}
    ]
    [(centre, reason, count)] = refusals(context)
    assert (centre, count) == ("D", 2)
    assert "centre 'D' has fewer than 3" in reason

    versions = context.lake.versions(schemas.tables())
    again = run_study(centres.study, "harmonize")
    assert (again.tasks_run, again.lake.versions(schemas.tables())) == (0, versions)
    with pytest.raises(RadlakeError, match="use `radlake freeze` first"):
        enrol.run(context, variable="centre", level="D")
    freeze(context)
    with pytest.raises(RadlakeError, match="cannot be enrolled in CT: it takes at least 10 scans"):
        enrol.run(context, variable="centre", level="D")

    earlier = keys(context)
    context = centres.deliver(A=60, B=60, C=42, D=30)
    assert earlier < keys(context)
    known = features[centres.first(A=60, B=60, C=42)]
    assert_frame_equal(
        values(context, "scores+joint"), fits["scores+joint"].apply(known, covariates), check_like=True
    )
    assert context.lake.rows("SELECT count(*) AS n FROM features WHERE value IS NULL") == [{"n": 4}]
    [(centre, reason, count)] = refusals(context)
    assert (centre, count) == ("D", 30)
    assert "centre 'D' is not in the fit" in reason
    drift = context.lake.rows(
        "SELECT centre, n_fitted, n_later, drifted FROM drift WHERE harmonization = 'combat' ORDER BY 1"
    )
    assert [tuple(row.values()) for row in drift] == [
        ("A", 40, 20, False),
        ("B", 40, 20, True),
        ("C", 40, 2, False),
    ]

    earlier = keys(context)
    with pytest.raises(StudyError, match=r"No extracted scan has centre 'd'.*did you mean 'D'"):
        enrol.run(context, variable="centre", level="d")
    enrol.run(context, variable="centre", level="D")
    assert earlier < keys(context)
    assert refusals(context) == []
    enrolled = fits["combat"].enrol(features[centres.first(D=30)], covariates)
    everyone = features[centres.first(A=60, B=60, C=42, D=30)]
    assert_frame_equal(values(context, "combat"), enrolled.apply(everyone, covariates), check_like=True)
    disclosed = context.lake.rows("SELECT variable, level, n_scans FROM enrolments")
    assert disclosed == [{"variable": "centre", "level": "D", "n_scans": 30}] * len(LABELS)
    assert context.lake.rows("SELECT * FROM drift WHERE centre = 'D'") == []


def test_a_null_that_duckdb_read_is_unpacked_as_missing(tmp_path):
    context = without_spark({"name": "s", "lake": str(tmp_path), "sources": []})
    context.append("vectors", [{"key": "k", "names_key": "n", "vector": [1.0, np.nan]}])
    rows = context.lake.sql("SELECT * FROM vectors")
    np.testing.assert_array_equal(unpack(rows, rows["key"], {"n": ["a", "b"]}), [[1, np.nan]])


def test_a_later_spelling_moves_no_frozen_row(tmp_path):
    centres = Centres(tmp_path, without_spark)
    covariates = centres.covariates
    covariates["vendor"] = np.where(covariates["centre"] == "A", "Siemens", "Philips")
    centres.study["sources"][0]["columns"].append("vendor")
    centres.study["harmonization"] = {"methods": "combat", "batch": "vendor", "protect": "sex"}
    context = centres.deliver(A=20, B=20)
    freeze(context)
    earlier = values(context, "combat")

    for name in ("vendor", "sex"):
        covariates.loc[covariates["arrival"] >= 20, name] = covariates[name].str.upper()
    context = centres.deliver(A=25, B=25)
    assert refusals(context) == []
    later = values(context, "combat")
    assert len(later) == 50
    assert_frame_equal(later.loc[earlier.index], earlier)


def test_batches_are_tested_against_survival_and_not_against_its_dates(tmp_path):
    centres = Centres(tmp_path, without_spark)
    table = centres.covariates
    days = 1 + table["arrival"] * np.where(table["centre"] == "A", 1, 3)
    table["start"], table["dead"] = "2020-01-01", table["arrival"] % 4 > 0
    table["end"] = (np.datetime64("2020-01-01") + days.to_numpy()).astype(str)
    centres.study["sources"][0]["columns"] += ["start", "end", "dead"]
    centres.study["harmonization"] = {"methods": "combat", "batch": "centre"}
    outcome = {"time": {"start": "start", "end": "end"}, "event": "dead"}
    centres.study["experiments"] = {"name": "os", "kind": "survival", **outcome}
    rows = centres.deliver(A=15, B=15, C=15).lake.rows("FROM associations WHERE other_role = 'outcome'")
    found, kept = {row["other"]: row["p_value"] for row in rows}, centres.first(A=15, B=15, C=15)
    expected = multivariate_logrank_test(days[kept], table["centre"][kept], table["dead"][kept]).p_value
    assert found == pytest.approx({"dead": 1, "dead by end": expected})


def test_a_scan_without_a_batch_is_refused_and_the_others_carry_on(tmp_path):
    centres = Centres(tmp_path, without_spark)
    covariates = centres.covariates
    centres.study["sources"][0]["columns"].append("vendor")
    centres.study["harmonization"] = {"methods": "combat", "batch": "vendor"}
    reason = "not harmonized, because vendor is missing; supply it"

    covariates["vendor"] = None
    assert ("A", reason, 21) in refusals(centres.deliver(A=21, B=20))

    covariates["vendor"] = covariates["centre"].where(covariates["arrival"] < 20)
    context = centres.deliver(A=21, B=20)
    assert refusals(context) == [("A", reason, 1)]
    training = centres.features[centres.first(A=20, B=20)]
    expected = fit("combat", training, covariates, batch="vendor").apply(training, covariates)
    assert_frame_equal(values(context, "combat"), expected, check_like=True)


@pytest.mark.slow
def test_the_reference_set_decides_what_is_refitted_and_bad_settings_are_reported(tmp_path, run_study):
    centres = Centres(tmp_path, run_study)
    features, covariates = centres.features, centres.covariates
    centres.study["reference"] = {"centres": ["A", "B"]}
    centres.study["harmonization"]["methods"] = ["combat"]
    earlier = keys(centres.deliver(A=20, B=20))
    context = centres.deliver(A=20, B=20, C=20)
    assert keys(context) == earlier
    assert "centre 'C' is not in the fit" in refusals(context)[0][1]

    context = centres.deliver(A=30, B=20)
    assert "earlier values move" in context.console.file.getvalue()
    training = features[centres.first(A=30, B=20)]
    expected = fit("combat", training, covariates, **SETTINGS).apply(training, covariates)
    assert_frame_equal(values(context, "combat"), expected, check_like=True)

    def run(variables, **harmonization):
        return run_study(
            centres.study | {"variables": variables, "harmonization": harmonization}, "harmonize"
        )

    with pytest.raises(StudyError, match=r"no column 'sx'.*did you mean 'sex'"):
        run({}, protect="sx")
    context = run(
        {"site": {"from": "centre", "map": {"A": "north", "*": "south"}}}, methods="combat", protect="site"
    )
    assert keys(context) == set()
    assert "cannot be told from that of the protected site" in refusals(context)[0][1]


@pytest.mark.slow
def test_the_radiogenomics_study_gives_the_papers_counts_and_associations(data, tmp_path, run_study):
    lake = run_study(
        data.parent / "studies/radiogenomics.yaml", "sheets", "harmonize", lake=str(tmp_path)
    ).lake
    effects = lake.sql("SELECT * FROM batch_effects").set_index(["harmonization", "batch_variable"])[
        "n_affected"
    ]
    assert effects["none"].to_dict() == {"vendor": 21, "KernelResolution": 54, "CE": 32}
    assert effects["opnested"].to_dict() == {"vendor": 59, "KernelResolution": 26, "CE": 17}
    p_values = lake.sql("SELECT DISTINCT variable, other, p_value FROM associations").set_index(
        ["variable", "other"]
    )
    published = {
        ("vendor", "smoking"): 0.001,
        ("vendor", "histology"): 0.011,
        ("KernelResolution", "smoking"): 0.048,
        ("gmm_group", "sex"): 0.043,
        ("gmm_group", "histology"): 0.013,
        ("gmm_group", "vendor"): 0.044,
    }
    assert p_values["p_value"].round(3)[list(published)].to_dict() == published


LARGE_GROUP = """
import resource, numpy as np, pandas as pd
from radlake.harmonize.tasks import Harmonizer, Members
from radlake.harmonize.options import Harmonization
rng, index = np.random.default_rng(0), pd.Index(map(str, range(20_000)))
batch = {name: rng.choice(list("ABC"), len(index)) for name in ("b0", "b1", "b2")}
covariates = pd.DataFrame({"person_id": index, "age": rng.normal(size=len(index)), **batch}, index)
rows = pd.DataFrame({"key": index, "names_key": "n", "vector": list(rng.lognormal(size=(len(index), 1130)))})
settings = Harmonization(batch=list(batch), protect="age", held_out_folds=2)
shared = Harmonizer(settings, 0, covariates, {"n": [f"f{n}" for n in range(1130)]})
members = Members(list(index), list(index))
fits = sum(bool(shared.diagnose(*shared.fit(label, members, rows))) for label in ("opnested", "scores+joint"))
print(fits, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in kilobytes on Linux only")
def test_a_group_of_20000_scans_fits_in_4_gb():
    fits, kilobytes = map(int, subprocess.check_output([sys.executable, "-c", LARGE_GROUP]).split())
    print(f"peak {kilobytes / 1e6:.2f} GB")
    assert fits == 2
    assert kilobytes < 4e6
