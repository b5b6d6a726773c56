"""Compares an import with its original, without the importer: each value must be rendered or have a note."""

import json
import re
import shlex

import yaml
from kubernetes.utils import parse_quantity

from rayform import checking, stackfile, targets
from rayform.importer import import_files

RAY_KINDS = ("RayCluster", "RayService", "RayJob", "RayCronJob")
AS_YAML = ("serveConfigV2", "runtimeEnvYAML")


def rendered(text, folder):
    (folder / "imported.yaml").write_text(text)
    plan = checking.valid_plan(stackfile.load(str(folder / "imported.yaml")))
    return targets.of("kubernetes").render(plan)


def same(key, was, now, path):
    if "rayStartParams" in path:
        was, now = (shlex.split(str(text).lower()) for text in (was, now))
        return was == now or (key == "resources" and now and json.loads(was[0]) == json.loads(now[0]))
    if "limits" in path or "requests" in path:
        return parse_quantity(was) == parse_quantity(now)
    if key == "entrypoint":
        return now.endswith(f"bash -c {shlex.quote(was)}")
    if key == "value" and "env" in path:
        return str(was) in (now, str(now).replace("$$", "$"))
    return was == now or str(was) == now


def lost(was, now, path=()):
    """The paths of the values in `was` that `now` lacks."""
    if path and path[-1] in AS_YAML and isinstance(was, str):
        was, now = yaml.safe_load(was), yaml.safe_load(now or "")
    if isinstance(was, dict):
        if not was and path[-1] == "emptyDir" and not isinstance(now, dict):
            yield path
        for key, item in was.items():
            yield from lost(item, now.get(key) if isinstance(now, dict) else None, (*path, key))
    elif isinstance(was, list) and all(isinstance(item, dict) for item in was):
        for number, item in enumerate(was):  # Order matters only for Ray's container, the first.
            others = (now or [None])[:1] if (path[-1], number) == ("containers", 0) else now or [None]
            yield from min((list(lost(item, other, (*path, number))) for other in others), key=len)
    elif was not in (None, "") and (now is None or not same(path[-1], was, now, path)):
        yield path


def ray_objects(content):
    documents = [item for item in yaml.safe_load_all(content) if item]
    items = [item for each in documents for item in (each["items"] if each["kind"] == "List" else [each])]
    return [item for item in items if item["kind"] in RAY_KINDS and "ownerReferences" not in item["metadata"]]


def unexplained(file, folder):
    """The import of a file, and what it lost without a note."""
    result = import_files([(file.name, file.read_bytes())])
    made, missing = rendered(result.text, folder), []
    for original in ray_objects(file.read_bytes()):
        metadata = original["metadata"]
        title = f"{original['kind']} {metadata.get('name') or metadata['generateName']}"
        # A note that a value was kept, or on how it is used, is no excuse for losing it.
        noted = [
            n.path for n in result.notes if n.object == title and not n.reason.startswith(("Kept", "It is"))
        ]
        candidates = [
            [(title, *path) for path in lost(original, item) if not any(path[: len(n)] == n for n in noted)]
            for item in made
            if item["kind"] == original["kind"]
        ]
        missing += min(candidates, key=len)
    return result, missing


def lines(text):
    return [line for line in text.splitlines() if not re.fullmatch(r"\s*(#.*|---)?", line)]
