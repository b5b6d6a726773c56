"""What Terraform plans for a resource. It compares the inputs with the state, and never with AWS."""

import json

UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
# The provider keeps these lists as sets.
_SETS = {
    *("subnetIds", "taints", "securityGroups", "securityGroupIds", "vpcSecurityGroupIds", "routeTableIds"),
    *("publicAccessCidrs", "ingress", "egress", "enabledClusterLogTypes"),
}


def planned_state(state, old_inputs, inputs, sticky, ignored, prefix=""):
    """The inputs, with the computed values of the state and its values at the `ignored` paths."""
    planned = {key: value for key, value in state.items() if key not in old_inputs or prefix + key in sticky}
    for key, value in inputs.items():
        # The engine keeps old inputs after a failed update, so only these maps tell of a removed key.
        is_map = key in ("tags", "tagsAll", "labels")
        if isinstance(value, dict) and isinstance(state.get(key), dict):
            before = state[key] if is_map else old_inputs.get(key) or {}
            value = planned_state(state[key], before, value, sticky, ignored, f"{prefix}{key}.")
        planned[key] = value
    return planned | {key: value for key, value in state.items() if prefix + key in ignored}


def _comparable(key, value):
    if key in _SETS and isinstance(value, list):
        value = sorted(json.dumps(item, sort_keys=True) for item in value)
    return None if value in ([], {}, "") else value


def changed_paths(state, planned, prefix=""):
    paths = []
    for key in sorted(state | planned):
        old, new = state.get(key), planned.get(key)
        # A key with a dot, such as a label's, cannot be part of a path.
        if isinstance(old, dict) and isinstance(new, dict) and not any("." in inner for inner in old | new):
            paths += changed_paths(old, new, f"{prefix}{key}.")
        elif _comparable(key, old) != _comparable(key, new):
            paths.append(prefix + key)
    return paths


def with_unknowns(attributes, paths):
    attributes = json.loads(json.dumps(attributes))
    for path in paths:
        block, _, key = path.rpartition(".")
        holder = attributes.get(block) if block else attributes
        if isinstance(holder, dict):
            holder[key] = UNKNOWN
    return attributes


def refreshed_inputs(inputs, live):
    """The inputs as a refresh rewrites them: each takes its live value."""
    return {
        key: refreshed_inputs(value, live[key])
        if isinstance(value, dict) and key not in ("tags", "tagsAll", "labels")
        else live[key]
        for key, value in inputs.items()
        if live.get(key) is not None
    }
