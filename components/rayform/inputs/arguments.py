"""Shows a component's block to Pulumi, so that a policy pack sees it as the component's property `spec`."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, SecretStr

from rayform.inputs.deferred import DeferredPlan, P
from rayform.masking import MASK


def _public(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _public(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_public(item) for item in value]
    return MASK if isinstance(value, SecretStr) else value


def deferred_arguments(deferred: DeferredPlan[P], block: Callable[[P], BaseModel]) -> dict[str, Any]:
    """An Output may turn out to be its key's default, so a block with one is an Output as a whole."""
    return {"spec": deferred.whole(lambda plan: arguments(block(plan))["spec"])}


def arguments(block: BaseModel) -> dict[str, Any]:
    """Leaves out the defaults, so that a new key of a later release is no change."""
    return {"spec": _public(block.model_dump(by_alias=True, exclude_defaults=True, warnings=False))}
