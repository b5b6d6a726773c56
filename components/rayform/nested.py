"""Builds and reads nested JSON values."""

from typing import Any

Json = dict[str, Any]


def compact(**fields: Any) -> Json:
    return {key: value for key, value in fields.items() if value not in (None, {}, [])}


def dig(node: Any, *keys: str) -> Any:
    """The value under these keys, or None if what users wrote has another shape."""
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def maps_in(node: Any) -> list[Json]:
    """The maps in a list, or none if what users wrote has another shape."""
    return [item for item in node if isinstance(item, dict)] if isinstance(node, list) else []
