"""Writes a synthetic lake with every kind of result, without Spark. Its scores are drawn, not computed."""

import io
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import pyarrow as pa
from rich.console import Console
from scipy.special import ndtri

from radlake.features.params import load_params
from radlake.imaging.volume import Volume
from radlake.keys import digest, person_id
from radlake.lake import schemas
from radlake.lake.record import Record, settings_keys
from radlake.models.ranking import Candidate, rank_methods
from radlake.models.resampling import Score
from radlake.stages.context import Context
from radlake.study.file import study_from
from tests.lake.current import make_current

MARKUP = "<img src=x onerror=console.error(1)> $a_1$ & co"
SUBJECT = "Secret-{:03}"
PARAMS = {"imageType": {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [2, 3, 4]}}}
EXPERIMENTS = {
    "survival": {"kind": "survival", "time": "days", "event": "event", "models": ["cox", "poisson"]},
    "diagnosis": {"kind": "classification", "target": "grade"},
    "centre": {"kind": "centre-identification"},
    "divergence": {"kind": "divergence"},
}
PRIMARY = {
    "survival": ("cox", "c_index"),
    "diagnosis": ("forest", "auc"),
    "centre": ("forest", "balanced_accuracy"),
    "divergence": ("kde", "share_similar"),
}


@dataclass(frozen=True)
class Grid:
    """The size of a lake. Each later normalization scores higher, and leaves less centre signal."""

    centres: tuple = (MARKUP, "=1+1", "_北京")
    sequences: tuple = ("T1wce",)
    normalizations: tuple = ("none", "zscore", "nyul")
    harmonizations: tuple = ("none", "combat")
    bin_counts: tuple = (16, 32)
    experiments: tuple = tuple(EXPERIMENTS)
    protocols: tuple = ("nested", "as-published")
    people: int = 30
    features: int = 40
    shape: tuple = (12, 32, 32)


def context_of(study):
    return Context(study, console=Console(file=io.StringIO(), width=200))


def write_lake(folder, grid):
    """Fill a lake under `folder`, and return a context on it."""
    study = study_from(
        {
            "name": "synthetic",
            "lake": "lake",
            "sources": [{"centre": "any", "path": "private-folder"}],
            "clinical": [{"path": "private-sheet.csv", "columns": ["days", "event", "grade"]}],
            "cohort": {"exclude": [SUBJECT.format(grid.people)]},
            "normalizations": list(grid.normalizations),
            "extraction": {"params": PARAMS, "bin_counts": list(grid.bin_counts)},
            "harmonization": {"methods": list(grid.harmonizations)},
            "experiments": [
                {"name": name, "protocol": list(_protocols(grid, name))} | EXPERIMENTS[name]
                for name in grid.experiments
            ],
        },
        folder,
    )
    context, rng = context_of(study), np.random.default_rng(0)
    people = [_person(grid, index, rng) for index in range(grid.people + 1)]
    _scans(context, grid, people, rng)
    for sequence in grid.sequences:
        _vectors(context, grid, sequence, people[:-1], rng)
        _maps(context, grid, sequence, people[:-1], rng)
        for name in grid.experiments:
            for protocol in _protocols(grid, name):
                _Comparison(grid, name, protocol, sequence, people[:-1], rng).write(context)
    Record(name=study.name, format=schemas.FORMAT_VERSION, stages=settings_keys(study)).write(study)
    return context


def phantom(shape, rng, *, radius=0.12):
    """Return a head-like image, and the mask of a bright ball in its left half."""
    z, y, x = np.ogrid[tuple(slice(-0.5, 0.5, size * 1j) for size in shape)]
    ball = z**2 + y**2 + (x - 0.2) ** 2 < radius**2
    image = (z**2 + y**2 + x**2 < 0.2) * (500 + 300 * ball + rng.integers(60, size=shape))
    spacing = tuple(240 / size for size in shape[::-1])
    return Volume(image.astype(np.int16), spacing), Volume(ball.astype(np.uint8), spacing)


def _protocols(grid, experiment):
    return grid.protocols if experiment == "survival" else grid.protocols[:1]


def _append(context, table, rows):
    context.append(table, pa.Table.from_pylist(rows, schemas.tables()[table].schema))


def _person(grid, index, rng):
    site, subject = index % len(grid.centres), SUBJECT.format(index)
    who = {"centre": grid.centres[site], "subject": subject, "visit": "none"}
    outcome = {"days": 30 + rng.exponential(300 * (1 + index % 2)), "event": int(rng.random() < 0.8)}
    extra = {"site": site, "risk": ("high", "low")[index % 2], "grade": ("IV", "II")[index % 2]}
    return who | outcome | extra | {"person_id": person_id(who["centre"], subject)}


def scan_of(person, sequence):
    return digest(person["person_id"], sequence)


def _scans(context, grid, people, rng):
    for key, volume in zip(("image", "mask"), phantom(grid.shape, rng), strict=True):
        _append(context, "volumes", [{"key": key, "data": volume.encode()}])
    scans = [
        person | {"scan_id": scan_of(person, sequence), "sequence": sequence, "phase": "none"}
        for person in people
        for sequence in grid.sequences
    ]
    _append(
        context, "scans", [scan | {"image_key": "image", "image_digest": scan["scan_id"]} for scan in scans]
    )
    sound = {"region": "tumour", "mask_key": "mask", "lesions": 1, "touches_border": False}
    volumes = rng.lognormal(3, 0.2, len(scans))
    rows = [
        scan | sound | {"volume_ml": ml, "source_volume_ml": ml}
        for scan, ml in zip(scans, volumes, strict=True)
    ]
    _append(context, "regions", rows)
    values = [
        p | {"name": name, "value": str(p[name])} for p in people for name in ("days", "event", "grade")
    ]
    _append(context, "clinical_history", values)


def _vectors(context, grid, sequence, people, rng):
    names_key = context.feature_names(load_params(PARAMS).feature_names()[: grid.features])
    sites, current, effects = np.array([person["site"] for person in people]), [], []
    for step, normalization in enumerate(grid.normalizations):
        tables = []
        for count, harmonization in product(grid.bin_counts, grid.harmonizations):
            cell = {"sequence": sequence, "phase": "none", "region": "tumour", "normalization": normalization}
            cell |= {"discretization": f"count:{count}", "harmonization": harmonization}
            left = 1 / (1 + step) * (1 if harmonization == "none" else 0.2)
            keys = [f"{digest(cell)}{index}" for index in range(len(people))]
            values = rng.standard_normal((len(people), grid.features)) + 4 * left * sites[:, None]
            vector = pa.FixedSizeListArray.from_arrays(values.ravel(), grid.features)
            tables.append(pa.table({"key": keys, "names_key": [names_key] * len(keys), "vector": vector}))
            stage = "extract" if harmonization == "none" else "harmonize"
            for person, key in zip(people, keys, strict=True):
                scan = scan_of(person, sequence)
                current.append(
                    cell | {"scan_id": scan, "key": key, "map_key": scan + normalization, "stage": stage}
                )
            counts = {"n_features": 100, "n_affected": int(80 * left), "n_affected_held_out": int(90 * left)}
            counts |= {"n_affected_held_out_none": int(90 / (1 + step)), "n_affected_by_chance": 5}
            counts["n_affected_held_out_residualised"] = counts["n_affected_held_out"]
            effects.append(cell | counts | {"batch_variable": "centre", "n_scans": len(people)})
        schema = schemas.tables()["vectors"].schema
        whole = pa.concat_tables(
            [schema.empty_table(), pa.concat_tables(tables)], promote_options="permissive"
        )
        context.append("vectors", whole)
    make_current(context, current)
    _append(context, "batch_effects", effects)


def _maps(context, grid, sequence, people, rng):
    normal = ndtri(np.linspace(0.001, 0.999, 101))
    rows = [
        {
            "key": scan_of(person, sequence) + normalization,
            "quantiles_after": normal + (3 * person["site"] + rng.normal()) / (1 + step) ** 2,
        }
        for person in people
        for step, normalization in enumerate(grid.normalizations)
    ]
    _append(context, "intensity_maps", rows)


class _Comparison:
    def __init__(self, grid, name, protocol, sequence, people, rng):
        self.grid, self.name, self.people, self.rng = grid, name, people, rng
        self.model, self.metric = PRIMARY[name]
        self.place = {
            "experiment": name,
            "kind": EXPERIMENTS[name]["kind"],
            "protocol": protocol,
            "cohort": "all",
        }
        self.place |= {"sequence": sequence, "phase": "none", "region": "tumour", "n_subjects": len(people)}
        self.cells, self.rows = [], defaultdict(list)

    def write(self, context):
        grid, shared = self.grid, self.rng.normal(0, 0.03, 200)
        candidates = [
            self._cell(*method, shared)
            for method in product(grid.normalizations, grid.harmonizations, grid.bin_counts)
        ]
        if self.name == "survival":
            self._add({"role": "clinical"}, [self._score("c_index", 0.58)])
            for count in grid.bin_counts if len(grid.normalizations) > 1 else ():
                self._add({"role": "stability", "discretization": f"count:{count}"}, self._stability())
        modelled = self.name in ("survival", "diagnosis")
        ranking = rank_methods(
            candidates, sign=-1 if self.name == "centre" else 1, chance=0.5 if modelled else None
        )
        if modelled:
            ranking[0] |= self._new_centre(ranking[0])
        for table, rows in ({"ranking": ranking, "experiment_cells": self.cells} | self.rows).items():
            _append(context, table, rows)

    def _new_centre(self, best):
        if len(self.grid.centres) == 1:
            return {"new_centre": "not tested", "new_centre_note": "the study has one centre"}
        found = {"key": best["result_key"], "n_new_centres": len(self.grid.centres), "new_centre_value": 0.66}
        found |= {"worst_centre": self.grid.centres[0], "calibration_centre": self.grid.centres[1]}
        found |= {"calibration_ratio": 1.5, "calibration_ci_low": 1.1, "calibration_ci_high": 2.0}
        for name, drop, reach in (("new_centre_drop", 0.01, 0.03), ("worst_centre_drop", 0.06, 0.1)):
            found |= {name: drop, f"{name}_ci_low": drop - reach, f"{name}_ci_high": drop + reach}
        self.rows["result_new_centres"].append(found)
        return {"new_centre": "holds", "new_centre_key": best["result_key"]}

    def _add(self, cell, rows):
        key = digest(self.place, cell)
        primary = {"primary_model": self.model, "primary_metric": self.metric, "result_key": key}
        self.cells.append(self.place | cell | primary)
        for row in rows:
            shared = {"key": key, "model": self.model, "n_subjects": len(self.people)}
            self.rows[f"result_{row['part']}"].append(shared | row)
        return key

    def _score(self, metric, value, **more):
        interval = {"ci_low": value - 0.06, "ci_high": value + 0.06}
        return {"part": "scores", "metric": metric, "value": value} | interval | more

    def _cell(self, normalization, harmonization, count, shared):
        step = self.grid.normalizations.index(normalization) / len(self.grid.normalizations)
        gain = 0.15 * step + 0.03 * (harmonization != "none") + self.rng.normal(0, 0.005)
        value = {"centre": 0.95 - 4 * gain, "divergence": 0.1 + 3 * gain}.get(self.name, 0.55 + gain)
        cell = {
            "normalization": normalization,
            "harmonization": harmonization,
            "discretization": f"count:{count}",
        }
        rows = getattr(self, f"_{self.name}")(value)
        key = self._add(cell | {"role": "cell"}, [self._score(self.metric, value), *rows])
        score = Score.with_errors(value, shared + self.rng.normal(0, 0.04, shared.shape))
        fits = {"cox_aic": 900 - 200 * gain, "poisson_aic": 1500 - 200 * gain, "mse": 0.9 - gain}
        extras = {
            name: value * self.rng.normal(1, 0.004) for name, value in fits.items() if self.name == "survival"
        }
        details = self.place | cell | {"result_key": key, "model": self.model, "metric": self.metric}
        signal = (
            0.9
            / (1 + self.grid.normalizations.index(normalization))
            * (1 if harmonization == "none" else 0.2)
        )
        return Candidate(normalization, harmonization, score, details, extras, signal=signal)

    def _survival(self, value):
        yield self._score("logrank_p", 0.02)
        yield self._score("mse", 1.4 - value, model="poisson")
        yield {
            "part": "features",
            "feature": "original_glcm_Contrast",
            "in_signature": True,
            "coefficient": 0.4,
            "fold_share": 0.8,
        }
        for centre in self.grid.centres if len(self.grid.centres) > 1 else ():
            yield self._score(
                "c_index",
                value + self.rng.normal(-0.03, 0.04),
                part="centres",
                validation_value=value,
                centre=centre,
            )
        for person, model in product(self.people, ("cox", "poisson")):
            outcome = {"follow_up": person["days"], "observed": ("censored", "event")[person["event"]]}
            yield {"part": "predictions", "model": model, "predicted": person["risk"], **outcome}

    def _diagnosis(self, value):
        for person in self.people:
            chance = np.clip(self.rng.normal(value if person["grade"] == "IV" else 1 - value, 0.15), 0, 1)
            yield {"part": "predictions", "positive": "IV", "observed": person["grade"], "score": chance}

    def _centre(self, value):
        yield self._score(
            "balanced_accuracy_null", 0.4, note="centre signal" if value > 0.46 else "within null"
        )
        yield self._score("chance", 1 / 3)

    def _divergence(self, value):
        for name, share in (("_firstorder", 0.7 * value), ("_texture", 1.1 * value), ("_null", 0.8)):
            yield self._score(f"share_similar{name}", share)
        for family in ("firstorder", "glcm", "glrlm", "glszm", "gldm"):
            yield {
                "part": "divergences",
                "family": family,
                "mean_divergence": (0.7 - value) * self.rng.uniform(0.2, 0.4),
            }

    def _stability(self):
        names = self.grid.normalizations
        for feature, (first, second) in product(range(self.grid.features // 25), combinations(names, 2)):
            value = self.rng.uniform(0.7, 1) - 0.4 * (first == "none")
            groups = {"first_group": first, "second_group": second}
            yield {"part": "contrasts", "quantity": f"feature {feature}", "correlation": value, **groups}
        for first, second in product(names, self.grid.harmonizations):
            about = {"part": "refits", "normalization": first, "harmonization": second}
            yield self._score("c_index", self.rng.normal(0.6, 0.02), **about)
            yield self._score("mse", self.rng.normal(0.8, 0.02), model="poisson", **about)
