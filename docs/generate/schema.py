"""The JSON Schema of the settings classes, as a study file may spell them.

Pydantic's own schema describes the validated settings. This adds what a file may leave out or write briefly.
"""

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from docs.generate.markdown import attributes, prose
from radlake.models.kinds import KINDS
from radlake.options import OneOrMany, current_defaults, defaults_of
from radlake.study.study import Study

BRIEF = {"type": ["string", "number", "boolean", "array", "null"]}
"""What stands for a short form, such as a method's bare name. `radlake check` judges its content."""


class AsWritten(GenerateJsonSchema):
    """Takes descriptions from docstrings and defaults from `conf/defaults`, and allows the short forms."""

    def field_title_should_be_set(self, schema):
        return False

    def str_schema(self, schema):
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def model_schema(self, schema):
        cls, whole = schema["cls"], super().model_schema(schema)
        meanings, defaults = attributes(cls), defaults_of(cls, current_defaults())
        for name, field in cls.model_fields.items():
            key = field.alias or name
            whole["properties"][key]["description"] = meanings.get(name, "")
            if key in defaults:
                whole["properties"][key]["default"] = defaults[key]
        optional = {*defaults, *(["name"] if cls.__name__ == "Source" else [])}
        whole["required"] = [key for key in whole.get("required", []) if key not in optional]
        return {"description": prose(cls)} | whole | {"type": ["object", "null"]}

    def function_before_schema(self, schema):
        inner = self.generate_inner(schema["schema"])
        if "properties" in inner:  # A validator of a whole section.
            return inner
        if schema["function"]["function"] is OneOrMany.func:
            one = inner.get("items", BRIEF) | {"not": {"type": "array"}}
            return {"anyOf": [inner, one, {"type": "null"}]}
        return {"anyOf": [inner, BRIEF]}

    def tagged_union_schema(self, schema):
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def dict_schema(self, schema):
        return super().dict_schema(schema) | {"type": ["object", "null"]}


def definitions(classes):
    """Return the schema of these classes and of those within them, by class name."""
    return models_json_schema([(cls, "validation") for cls in classes], schema_generator=AsWritten)[1][
        "$defs"
    ]


def study_schema():
    """Return the schema of a whole study file."""
    kinds = {name: KINDS.find(name) for name in KINDS.built_in}
    parts = definitions([Study, *kinds.values()])
    parts["BaseExperiment"] = {
        "type": "object",
        "required": ["name", "kind"],
        "properties": {"kind": {"anyOf": [{"enum": list(kinds)}, {"type": "string"}]}},
        "allOf": [
            {
                "if": {"properties": {"kind": {"const": name}}, "required": ["kind"]},
                "then": {"$ref": f"#/$defs/{cls.__name__}"},
            }
            for name, cls in kinds.items()
        ],
    }
    for name, brief in {"Region": ["string", "number", "array"], "Normalization": ["string"]}.items():
        parts[name]["type"] += brief
    study = parts.pop("Study") | {"title": "A radlake study file"}
    return {"$schema": AsWritten.schema_dialect, **study, "$defs": parts}
