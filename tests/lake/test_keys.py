"""Stored keys keep their recipes, whatever settings and defaults later releases bring."""

import json
from pathlib import Path

import pytest
from pydantic import create_model

from radlake.features.options import Extraction
from radlake.features.settings import ImageSettings
from radlake.harmonize.options import Harmonization
from radlake.keys import digest
from radlake.options import format_1_defaults
from radlake.study.study import Study
from tests.lake.format_1.settings import STUDY, hashed

PINNED = json.loads((Path(__file__).parent / "format_1/keys.json").read_text())


def test_settings_hash_as_release_0_2_0_hashed_them():
    study = Study.model_validate(STUDY, context={"defaults": format_1_defaults()})
    assert {name: digest(part) for name, part in hashed(study).items()} == PINNED


@pytest.mark.parametrize("settings", [Extraction, Harmonization, ImageSettings])
def test_a_later_setting_enters_keys_only_once_it_is_used(settings):
    later = create_model("Later", __base__=settings, extra=(int, 0))
    assert digest(later()) == digest(settings()) == digest(later(extra=0))
    assert digest(later(extra=1)) != digest(settings())
