"""Stored keys keep their recipes, whatever settings and defaults later releases bring."""

import json
from pathlib import Path

import numpy as np
import pytest
from pydantic import create_model

from radlake import keys
from radlake.features.options import Extraction
from radlake.features.settings import ImageSettings
from radlake.harmonize.options import Harmonization
from radlake.imaging.volume import Volume
from radlake.keys import digest
from radlake.lake import schemas
from radlake.options import format_1_defaults
from radlake.study.study import Study
from tests.lake.format_1.settings import STUDY, hashed

PINNED = json.loads((Path(__file__).parent / "format_1/keys.json").read_text())


def test_settings_hash_as_release_0_2_0_hashed_them():
    study = Study.model_validate(STUDY, context={"defaults": format_1_defaults()})
    assert {name: digest(part) for name, part in hashed(study).items()} == PINNED["settings"]


@pytest.mark.parametrize("settings", [Extraction, Harmonization, ImageSettings])
def test_a_later_setting_enters_keys_only_once_it_is_used(settings):
    later = create_model("Later", __base__=settings, extra=(int, 0))
    assert digest(later()) == digest(settings()) == digest(later(extra=0))
    assert digest(later(extra=1)) != digest(settings())


def test_identifiers_keep_their_recipe():
    assert keys.person_id("Genève", "007") == PINNED["person_id"]
    assert keys.scan_id("Genève", "007", "none", "T1w", "none") == PINNED["scan_id"]


def test_stored_voxels_decode_and_keep_their_key():
    volume = Volume.decode(bytes.fromhex(PINNED["volume"]))
    np.testing.assert_array_equal(volume.array, np.arange(-300, 300, 100, dtype=np.int16).reshape(1, 2, 3))
    assert (volume.spacing_mm, volume.origin_mm) == ((0.5, 1, 3), (-1, 0, 2))
    assert volume.content_key() == PINNED["content_key"]


def test_a_column_of_format_1_changes_only_through_a_query():
    for name, earlier in schemas.format_1_schemas().items():
        if name in schemas.tables() and name not in schemas.upgrades():
            today = schemas.tables()[name].schema
            assert all(
                today.field(each.name).type == each.type for each in earlier if each.name in today.names
            )
