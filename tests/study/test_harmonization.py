"""The `harmonization` section, and its rule against protecting an outcome."""

from pathlib import Path

import pytest

from radlake.errors import StudyError
from radlake.harmonize.options import Harmonization
from radlake.study.file import study_from


def test_labels_name_the_variable_only_when_there_are_several():
    assert Harmonization().labels() == ["none"]
    assert Harmonization(methods=["ComBat", "combat:centre"]).labels() == ["combat"]
    several = Harmonization(methods=["none", "combat", "covbat:b", "OPNested−GMM"], batch=["a", "b"])
    assert several.labels() == ["none", "combat:a", "combat:b", "covbat:b", "opnested-gmm"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"methods": "combatt"}, "did you mean 'combat'"),
        ({"methods": "joint:centre"}, "takes every batch variable"),
        ({"methods": "combat:vendor"}, "'vendor' is not a batch variable"),
        ({"protect": "centre"}, "listed twice"),
        ({"batch": ["a", "b"], "reference_batch": "GE"}, "name the variable"),
        ({"smooth": "age"}, "list it under protect too"),
    ],
)
def test_a_wrong_section_is_explained(keys, message):
    with pytest.raises(ValueError, match=message):
        Harmonization(**keys)


@pytest.mark.parametrize("protected", ["days", "status", "dead", "long_survivor"])
def test_an_outcome_can_be_protected_only_as_published(protected):
    study = {
        "name": "leak",
        "lake": "lake",
        "sources": [{"centre": "a", "features": "features.csv"}],
        "variables": {
            "dead": {"from": "status", "map": {"deceased": "1", "*": "0"}},
            "long_survivor": {"from": "days", "groups": {"short": [None, 365], "long": [365, None]}},
        },
        "harmonization": {"methods": ["combat"], "protect": ["age", protected]},
        "experiments": [{"name": "os", "kind": "survival", "time": "days", "event": "dead"}],
    }
    with pytest.raises(
        StudyError, match=f"lists {protected}, which would leak the outcome of experiment 'os'"
    ):
        study_from(study, Path.cwd())
    assert study_from(study | {"protocol": "as-published"}, Path.cwd()).harmonization.protect[1] == protected
