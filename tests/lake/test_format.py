"""What format 1 stores. A change that fails here needs a new format version and a migration."""

import json
from pathlib import Path

import numpy as np

from radlake import keys
from radlake.imaging.volume import Volume
from radlake.lake import schemas

FORMAT = json.loads(Path(__file__).with_name("format-1.json").read_text())


def test_tables_keep_their_columns():
    stored = {name: [f"{f.name} {f.type}" for f in table.schema] for name, table in schemas.tables().items()}
    assert {name: ", ".join(stored[name]) for name in FORMAT["tables"]} == FORMAT["tables"]


def test_identifiers_keep_their_recipe():
    assert keys.person_id("Genève", "007") == FORMAT["person_id"]
    assert keys.scan_id("Genève", "007", "none", "T1w", "none") == FORMAT["scan_id"]


def test_stored_voxels_decode_and_keep_their_key():
    volume = Volume.decode(bytes.fromhex(FORMAT["volume"]))
    np.testing.assert_array_equal(volume.array, np.arange(-300, 300, 100, dtype=np.int16).reshape(1, 2, 3))
    assert (volume.spacing_mm, volume.origin_mm) == ((0.5, 1, 3), (-1, 0, 2))
    assert volume.content_key() == FORMAT["content_key"]
