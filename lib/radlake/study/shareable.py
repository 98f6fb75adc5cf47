"""The resolved study, without what must stay in the hospital."""

from pathlib import PurePath

import yaml

from radlake.features.own import renamed
from radlake.readers.table_options import ancestry
from radlake.study.study import Study

WITHHELD = "(withheld)"


def shareable_yaml(study: Study) -> str:
    """Write every setting, defaults included, but no subject's name, no folder and no credential."""
    settings = {
        key: value for key, value in study.settings().items() if key not in ("lake", "spark", "mlflow")
    }
    private = [(settings["cohort"], "exclude"), (settings["reference"], "subjects")]
    for entry in settings["normalizations"]:
        options = entry["options"]
        private.append((entry, "subject"))
        private += [(options, key) for key, value in options.items() if not isinstance(value, int | float)]
    for entry in [*settings["sources"], *settings["clinical"]]:
        private += [(entry, key) for key in ("name", "path", "manifest", "features")]
    conditions = [entry.get(key, {}) for entry in settings["experiments"] for key in ("subgroup", "test")]
    for condition in [settings["cohort"]["where"], *conditions]:
        private += [(condition, key) for key in condition if from_subject(study, key)]
    private += [(each, "map") for name, each in settings["variables"].items() if from_subject(study, name)]
    for section, key in private:
        if section.get(key):
            section[key] = WITHHELD
    extraction = settings["extraction"]
    files = [(each, "method") for each in settings["normalizations"]]
    for each in (extraction, *extraction["by_modality"].values(), *extraction["by_sequence"].values()):
        each["params"] = renamed(each["params"], lambda name: PurePath(name).name)
        files.append((each, "params"))
    for section, key in files:
        if isinstance(section[key], str):
            section[key] = PurePath(section[key]).name
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


def from_subject(study: Study, column: str) -> bool:
    """Tell whether a column is the subject or derived from it, so that its values may name people."""
    return "subject" in map(str.lower, ancestry(column, study.variables))
