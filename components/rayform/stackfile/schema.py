"""The JSON Schema of a stack file."""

from typing import Any

from rayform import spec
from rayform.stackfile.project import NAMESPACE


def stack_file_schema() -> dict[str, Any]:
    stack = spec.Stack.model_json_schema()
    keys = {f"{NAMESPACE}:{key}": value for key, value in stack["properties"].items()}
    config = {
        "type": "object",
        # No key is required, since any of them can stand in Pulumi.yaml.
        "properties": keys,
        "propertyNames": {"anyOf": [{"enum": list(keys)}, {"not": {"pattern": f"^{NAMESPACE}:"}}]},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "rayform stack file",
        "type": "object",
        "properties": {"config": config},
        "$defs": _without_defaults(stack["$defs"]),
    }


def _without_defaults(definitions: dict[str, Any]) -> dict[str, Any]:
    """Removes numeric defaults.

    They are in bytes and seconds, which an editor would offer as valid values.
    """
    for definition in definitions.values():
        for field in definition.get("properties", {}).values():
            if not isinstance(field.get("default"), bool | str):
                field.pop("default", None)
    return definitions
