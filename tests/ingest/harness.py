"""Runs image ingestion on a real lake without starting Spark, and writes small synthetic deliveries."""

import io
import os
import re
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import SimpleITK as sitk
from rich.console import Console

from radlake.imaging.volume import Volume
from radlake.lake import schemas
from radlake.stages import images
from radlake.study.file import study_from
from tests.in_process import InProcess


class Site:
    """A folder of deliveries with a study and a lake of its own."""

    def __init__(self, root, **settings):
        self.root = Path(root)
        self.folder = self.root / "in"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.source = {"centre": "a", "path": "in"}
        self.settings = settings

    def context(self, lake="lake"):
        given = {"name": "test", "lake": lake, "sources": [self.source], **self.settings}
        return InProcess(study_from(given, self.root), console=Console(file=io.StringIO()))

    def run(self, lake="lake", **source):
        self.source |= source
        self.last = self.context(lake)
        images.run(self.last)
        self.lake = self.last.lake
        return self

    def rows(self, table):
        return self.lake.rows(f"SELECT * FROM {table} ORDER BY ALL")

    def views(self):
        return {table: self.rows(table) for table in ("scans", "regions", "companions")}

    def says(self, status, pattern):
        """Whether some row of `deliveries` with this status, as "item: reason", matches."""
        rows = [row for row in self.rows("deliveries") if row["status"] == status]
        return any(re.search(pattern, f"{row['item']}: {row['reason']}") for row in rows)

    def mentions(self, *words, history=True):
        """The words that occur in any decoded table, or with `history` in any file of the lake."""
        if history:
            files = [path for path in Path(self.lake.uri).rglob("*") if path.is_file()]
            held = [pq.read_table(f).to_pylist() if f.suffix == ".parquet" else f.read_bytes() for f in files]
        else:
            held = [self.rows(table) for table in self.lake.versions(schemas.tables())]
        return [word for word in words if word.casefold() in repr(held).casefold()]

    def load(self, key):
        return self.lake.locate([key])[key].load()

    def scans(self):
        """Each image by subject, visit, sequence and phase, leaving out the parts that are none."""
        return {_name(row): self.load(row["image_key"]) for row in self.rows("scans")}

    def masks(self):
        rows = self.lake.rows("SELECT * FROM regions JOIN scans USING (scan_id)")
        return {_name(row, row["region"]): self.load(row["mask_key"]) for row in rows}

    def cells(self):
        return self.lake.rows("SELECT count(data) AS n FROM volumes")[0]["n"]

    def write(self, name, volume):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        before = path.stat().st_mtime_ns if path.exists() else 0
        sitk.WriteImage(volume.to_sitk(), str(path))
        if path.stat().st_mtime_ns == before:
            os.utime(path, ns=(before + 1, before + 1))
        return path


def _name(row, *more):
    parts = [row["subject"], row["visit"], row["sequence"], row["phase"], *more]
    return "/".join(part for part in parts if part != "none")


def noise(seed=0, shape=(8, 12, 14), **geometry):
    geometry = {"spacing_mm": (0.8, 1.0, 2.0), "origin_mm": (-5.0, 3.0, 10.0)} | geometry
    return Volume(np.random.default_rng(seed).integers(1, 1000, shape, dtype=np.int16), **geometry)


def box(image, z=(2, 6), y=(3, 8), x=(4, 10), value=1):
    array = np.zeros(image.array.shape, np.uint8)
    array[slice(*z), slice(*y), slice(*x)] = value
    return image.with_array(array)


def same(first, second):
    """Whether two volumes hold the same values in the same places."""
    geometry = [(one.spacing_mm, one.origin_mm, one.direction) for one in (first, second)]
    placed = all(np.allclose(a, b, atol=1e-4) for a, b in zip(*geometry, strict=True))
    return placed and np.array_equal(first.array, second.array)
