"""The tables of keys: those of the study file, and those of parameter files."""

import re

import yaml

from docs.generate.markdown import joined, prose, table
from docs.generate.schema import definitions
from radlake.features.filters import FILTERS
from radlake.features.filters.convolutional import Convolutional
from radlake.features.ibsi.settings import IbsiSettings
from radlake.features.settings import ImageSettings, RegionSettings, VoxelSettings
from radlake.models.kinds import KINDS
from radlake.models.options import BaseExperiment, CentreExperiment, OutcomeExperiment
from radlake.readers.table_options import SubjectTable
from radlake.study.study import Study

TITLES = {
    "Study": "Top level",
    "Source": "A source of images",
    "TableSource": "A source of features",
    "Sheet": "A clinical sheet",
    "SubjectTable": "Every sheet and feature table",
    "FromColumn": "A label from a column",
    "Region": "A drawn region",
    "DerivedRegion": "A derived region",
    "Variable": "A variable",
    "Normalization": "A normalization",
    "OwnExtraction": "Extraction for one modality or sequence",
    "BaseExperiment": "Every experiment",
    "OutcomeExperiment": "Survival and classification",
    "CentreExperiment": "Centre experiments",
    "CentreIdentification": "Centre identification",
    "Duration": "Time",
    "EventColumn": "Event",
    "Tracking": "MLflow",
    "RegionSettings": "PyRadiomics: `setting`",
    "ImageSettings": "PyRadiomics: `setting`, or under one image type",
    "VoxelSettings": "PyRadiomics: `voxelSetting`",
    "IbsiSettings": "IBSI",
    "Convolutional": "Every IBSI filter",
}
"""The headings that are not simply the name of their class."""
SHARED = (SubjectTable, BaseExperiment, OutcomeExperiment, CentreExperiment, Convolutional)
"""The classes whose keys are listed once for all their subclasses."""
LIMITS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def _link(name):
    title = TITLES.get(name, name)
    return f"[{title}](#{re.sub(r'[^a-z -]', '', title.lower()).replace(' ', '-')})"


def _within(schema):
    """Yield a key's schema, then those of its alternatives and entries."""
    yield schema
    for part in (*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")):
        if isinstance(part, dict):
            yield from _within(part)


def _classes_in(schema):
    named = (part["$ref"].rpartition("/")[2] for part in _within(schema) if "$ref" in part)
    return [name for name in dict.fromkeys(named) if name != "JsonValue"]


def _allowed(schema):
    """Say which choices, limits and further keys a key has."""
    found = [f"See {_link(name)}." for name in _classes_in(schema)]
    for part in _within(schema):
        if (choices := part.get("enum")) and not all(f"`{it}`" in schema["description"] for it in choices):
            found.append(f"Choices: {', '.join(f'`{it}`' for it in choices)}.")
        limits = [f"{sign} {part[name]:,}" for name, sign in LIMITS.items() if name in part]
        if limits and limits not in (["≥ 0"], ["> 0"]):
            found.append(f"Range: {', '.join(limits)}.")
    return " ".join(dict.fromkeys(found))


def _default(key, schema):
    if key in schema["required"]:
        return "required"
    value = schema["properties"][key].get("default")
    if value in (None, [], {}, ""):
        return ""
    return f"`{yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=999).strip()[1:-1]}`"


def _section(cls, parts, title=None):
    """Describe a class's keys, leaving out those that it has unchanged from a shared base."""
    schema = parts[cls.__name__]
    bases = [base.__name__ for base in cls.__mro__[1:] if base in SHARED]
    inherited = parts[bases[0]] if bases else {"properties": {}}
    rows = []
    for key, each in schema["properties"].items():
        if key not in inherited["properties"]:
            rows.append([f"`{key}`", _default(key, schema), f"{each['description']} {_allowed(each)}"])
        elif _default(key, schema) not in (_default(key, inherited), "required"):
            rows.append([f"`{key}`", _default(key, schema), f"As in {_link(bases[0])}."])
    for row in rows if cls in SHARED else ():
        if row[1] == "required" and row[0] not in ("`name`", "`kind`"):
            row[1] = "by kind"
    return joined(
        f"## {title or TITLES.get(cls.__name__, cls.__name__)}",
        prose(cls),
        f"It also has the keys of {' and '.join(map(_link, bases))}." if bases else "",
        table(["Key", "Default", "Meaning"], rows),
    )


def _descendants(cls):
    return [found for each in cls.__subclasses__() for found in (each, *_descendants(each))]


def study_keys():
    """Describe the study file's sections, each followed by those that it holds."""
    kinds = [KINDS.find(name) for name in KINDS.built_in]
    parts = definitions([Study, *kinds, *SHARED])
    classes = {cls.__name__: cls for cls in _descendants(Study.__base__) if "radlake" in cls.__module__}
    ordered = {}

    def visit(cls):
        if cls not in ordered:
            ordered[cls] = None
            held = [name for key in parts[cls.__name__]["properties"].values() for name in _classes_in(key)]
            related = [each for each in (cls.__base__, *cls.__subclasses__()) if each in (*SHARED, *kinds)]
            for each in (*related, *map(classes.get, held)):
                visit(each)

    visit(Study)
    return joined(*(_section(cls, parts) for cls in ordered))


def parameter_keys():
    """Describe the keys of both conventions' parameter files, and every filter."""
    filters = {name: FILTERS.find(name) for name in FILTERS.built_in}
    own = {name: cls for name, cls in filters.items() if cls.standard == "ibsi"}
    pyradiomics, ibsi = [RegionSettings, ImageSettings, VoxelSettings], [IbsiSettings, Convolutional]
    parts = definitions([*pyradiomics, *ibsi, *own.values()])
    types = [[f"`{name}`", prose(cls)] for name, cls in filters.items() if name not in own]
    return joined(
        *(_section(cls, parts) for cls in pyradiomics),
        "## PyRadiomics: `imageType`",
        table(["Image type", "Gives"], types),
        *(_section(cls, parts) for cls in ibsi),
        *(_section(cls, parts, f"IBSI filter `{name}`") for name, cls in own.items()),
    )
