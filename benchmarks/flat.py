"""Writes the program that a person would: the resources of a preview, flat and with literal inputs."""

import importlib
import inspect

from tests.targets.aws.recording import snake

START = """
import pulumi

class Nothing(pulumi.dynamic.ResourceProvider):
    pass

class Own(pulumi.dynamic.Resource):
    pass

made = {}
"""
# The provider adds others, which the SDK does not take.
RELEASE_KEYS = ("name", "namespace", "chart", "version", "repositoryOpts", "values", "skipAwait")


def _call(state):
    """The import that a resource needs, and its constructor up to the options."""
    token, name = state["type"], state["urn"].rpartition("::")[2]
    inputs = {key: value for key, value in state.get("inputs", {}).items() if not key.startswith("__")}
    package, module, kind = token.split(":")
    if package == "pulumi-python":
        return "pulumi.dynamic", f"Own(Nothing(), f'own-{{len(made)}}', {inputs!r}"
    if module == "providers":
        where, kind = f"pulumi_{kind}", "Provider"
        inputs = {key: value for key, value in inputs.items() if key in ("region", "kubeconfig")}
    elif package == "aws":
        where = f"pulumi_aws.{module.partition('/')[0]}"
    elif module.startswith("ray.io/"):
        where, kind = "pulumi_kubernetes.apiextensions", "CustomResource"
    else:
        group, version = module.split("/")
        where = f"pulumi_kubernetes.{group.partition('.')[0]}.{version}"
        if kind == "Release":
            inputs = {key: inputs[key] for key in RELEASE_KEYS if key in inputs}
        elif kind == "Secret":
            inputs["stringData"] = {"key": "text"}  # The preview hides it.
    keywords = {snake(key): value for key, value in inputs.items()}
    if package == "aws":  # The provider adds inputs such as `tagsAll`, which the SDK does not take.
        taken = inspect.signature(getattr(importlib.import_module(where), f"{kind}Args")).parameters
        keywords = {key: value for key, value in keywords.items() if key in taken}
    return where, f"{where}.{kind}({name!r}, **{keywords!r}"


def resources_of(steps):
    states = (step["newState"] for step in steps if step["op"] == "create")
    # Pulumi adds the provider of dynamic resources itself, and only rayform asks the engine's for the state.
    return [state for state in states if state["custom"] and "providers:pulumi" not in state["type"]]


def program(steps):
    imports, lines, known = set(), [], set()
    for state in resources_of(steps):
        module, call = _call(state)
        needs = ", ".join(f"made[{urn!r}]" for urn in state.get("dependencies", []) if urn in known)
        provider = state.get("provider", "").rpartition("::")[0]
        options = f"depends_on=[{needs}]" + (f", provider=made[{provider!r}]" if provider in known else "")
        lines.append(f"made[{state['urn']!r}] = {call}, opts=pulumi.ResourceOptions({options}))")
        imports.add(f"import {module}")
        known.add(state["urn"])
    return "\n".join([*sorted(imports), START, *lines])
