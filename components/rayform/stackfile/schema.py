"""The JSON Schema of a stack file."""

from typing import Any

from rayform import spec
from rayform.stackfile.document import NAMESPACE


def stack_file_schema() -> dict[str, Any]:
    stack = spec.Stack.model_json_schema()
    definitions = _without_defaults(stack["$defs"])
    keys = {f"{NAMESPACE}:{key}": value for key, value in stack["properties"].items()}
    config = {
        "type": "object",
        # No key is required, since any of them can stand in Pulumi.yaml.
        "properties": _partial(keys),
        "if": {"required": [f"{NAMESPACE}:extends"]},
        "else": {"properties": keys},
        "propertyNames": {"anyOf": [{"enum": list(keys)}, {"not": {"pattern": f"^{NAMESPACE}:"}}]},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "rayform stack file",
        "type": "object",
        "properties": {"config": config},
        "$defs": definitions | {f"{name}.part": _partial(each) for name, each in definitions.items()},
    }


def _partial(schema: Any) -> Any:
    """The schema of a block that a base may complete, so that it requires no key."""
    if isinstance(schema, list):
        return list(map(_partial, schema))
    if not isinstance(schema, dict):
        return f"{schema}.part" if str(schema).startswith("#/$defs/") else schema
    kept = {key: _partial(item) for key, item in schema.items() if key not in ("required", "discriminator")}
    if kept.get("additionalProperties") is False:
        kept["properties"]["$patch"] = {
            "enum": ["delete", "replace"],
            "description": "Deletes the block that a base gives here, or replaces it instead of merging.",
        }
    return {"anyOf" if key == "oneOf" else key: item for key, item in kept.items()}


def _without_defaults(definitions: dict[str, Any]) -> dict[str, Any]:
    """Removes numeric defaults.

    They are in bytes and seconds, which an editor would offer as valid values.
    """
    for definition in definitions.values():
        for field in definition.get("properties", {}).values():
            if not isinstance(field.get("default"), bool | str):
                field.pop("default", None)
    return definitions
