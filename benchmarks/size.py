"""Each command that needs no cluster on a large input, beside the same on one a tenth of its size."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import in_turns, seconds_and_megabytes, time_and_memory
from rayform.support.text import to_yaml
from tests.harness import BIN, ROOT
from tests.importer import nodes
from tests.pull_request.test_comment import preview, step
from tests.stacks import crowded, large

RAYFORM = BIN / "rayform"
MOCKED = """
import rayform, rayform.testing
mocks = rayform.testing.set_mocks(stack="a")
rayform.Environment("ray")
assert mocks.of("NodeGroup")
"""


def stack(values):
    config = {f"rayform:{key}": value for key, value in values.items()}
    return {"Pulumi.yaml": "{name: project, runtime: python}", "Pulumi.a.yaml": to_yaml({"config": config})}


def manifests(count):
    one = (ROOT / "tests/importer/manifests/cluster.yaml").read_text()
    return {"in": "\n---\n".join(one.replace("name: search", f"name: search-{n}") for n in range(count))}


def repository(stacks):
    files = stack(crowded(2, 3))
    return files | {f"Pulumi.s{number}.yaml": files["Pulumi.a.yaml"] for number in range(stacks)}


def on_karpenter(values):
    pools = {name: pool | {"provisioner": "karpenter"} for name, pool in values["target"]["pools"].items()}
    return values | {"target": values["target"] | {"pools": pools}}


# Each input, by its description: the files of so many tenths of it, and the commands that read them.
INPUTS = {
    "10,000 nodes in 200 groups": (
        lambda n: stack(large(1000 * n, 20 * n)),
        ("check a", "cost a", "render a"),
    ),
    "200 clusters on 300 pools": (
        lambda n: stack(crowded(20 * n, 30 * n)),
        ("check a", "render a", "render a --permissions", "image a"),
    ),
    "200 pools of node groups": (lambda n: stack(crowded(2 * n, 20 * n)), ("render a --cloud", "mocks")),
    "2,000 nodes": (
        lambda n: {"in": nodes.listed([nodes.aks(f"n{at}") for at in range(200 * n)]).decode()},
        ("import in",),
    ),
    "200 RayClusters": (lambda n: manifests(20 * n), ("import in",)),
    "20,000 changes": (
        lambda n: {"in": preview(*(step("update", f"r{at}") for at in range(2000 * n)))},
        ("report in",),
    ),
    "200 stacks": (lambda n: repository(20 * n), ("changed --base main",)),
}


def written(top, files):
    """A repository of these files, with one change."""
    folder = Path(tempfile.mkdtemp(dir=top))
    for name, text in files.items():
        (folder / name).write_text(text)
    git = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    for words in (
        "init -b main",
        "add .",
        "-c user.name=bench -c user.email=bench@example.com commit -m all",
    ):
        git(["git", *words.split()])
    (folder / "changed.py").touch()
    return folder


def timed(command, folder):
    words = (sys.executable, "-c", MOCKED) if command == "mocks" else (RAYFORM, *command.split())
    return partial(seconds_and_megabytes, *words, cwd=folder)


def measure(runs):
    with tempfile.TemporaryDirectory() as top:
        pools = timed("render a --cloud", written(top, stack(on_karpenter(crowded(20, 200)))))
        sides = in_turns(runs, pools, timed("check prod", ROOT))
        yield time_and_memory("`render --cloud` of 200 pools on Karpenter", *sides)
        for what, (files, commands) in INPUTS.items():
            folders = [written(top, files(tenths)) for tenths in (10, 1)]
            for command in commands:
                name = " ".join(word for word in command.split() if word not in ("a", "in"))
                name = "`Environment` under mocks" if command == "mocks" else f"`{name}`"
                yield time_and_memory(
                    f"{name}, {what}", *in_turns(runs, *(timed(command, f) for f in folders))
                )
