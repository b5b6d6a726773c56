"""The README's first commands, in a copy of the checkout that has nothing installed."""

import os
import shutil

import psutil
import pytest

from rayform.targets.local import processes
from tests.harness import BIN, ROOT, run

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    clone = tmp_path_factory.mktemp("fresh") / "a clone"
    installed = {ROOT / name for name in (".venv", ".tools", ".pulumi", ".git", ".mypy_cache")}
    shutil.copytree(
        ROOT, clone, symlinks=True, ignore=lambda at, names: [n for n in names if ROOT / at / n in installed]
    )
    return clone


@pytest.fixture
def shell(clone):
    ours = (str(BIN), str(ROOT / ".tools/bin"))
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PULUMI_", "MAKE"))} | {
        "PATH": os.pathsep.join(part for part in os.environ["PATH"].split(os.pathsep) if part not in ours),
        "PULUMI_HOME": str(clone.with_name("home")),
        # Packages and the CLI come from the caches that setting up this checkout filled.
        "UV_OFFLINE": "1",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
    }
    return lambda command: run(["sh", "-c", command], clone, env)


def test_make_up_connect_and_make_down(clone, shell):
    dev = clone / "stacks/Pulumi.dev.yaml"
    dev.write_text("".join(line for line in dev.read_text().splitlines(True) if "encryptionsalt" not in line))
    as_shipped = dev.read_text()
    (clone / "job.py").write_text(
        "import ray\nprint('answer', ray.get(ray.remote(lambda: 6 * 7).remote()))\n"
    )

    try:
        up = shell("make up").ok()
        assert dev.read_text() == as_shipped
        assert up.stdout.endswith("Verified: 14 passed, 3 skipped.\n")
        assert "400 written; on cpu" in up.stdout.rpartition("cluster main")[2]
        started = [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(clone)]
        assert len([process for process in started if process.name() == "raylet"]) == 3
        home = started[0].environ()[processes.MARK].partition("/")[0]

        assert (
            "answer 42"
            in shell(".venv/bin/rayform connect dev -- ray job submit -- python job.py").ok().stdout
        )
        assert "answer 42" in shell(".venv/bin/rayform connect dev -- python job.py").ok().stdout
        assert shell(".venv/bin/rayform connect dev -- sh -c 'exit 7'").status == 7
        shell(". tools/env && pulumi up -s dev --yes --expect-no-changes").ok()
    finally:
        shell("make down").ok()

    assert processes.marked(home) == []
    assert not [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(clone)]
    shell(".venv/bin/rayform connect dev -- true").failed("Stack dev is not deployed")


def test_a_stack_that_is_not_local_needs_a_passphrase(clone, shell):
    """The SSH configuration is missing, so an update that gets as far as Slurm reaches no machine."""
    text = (
        "config:\n"
        "  rayform:target: {kind: slurm, ssh: 127.0.0.1, sshConfig: missing}\n"
        "  rayform:clusters: {main: {head: {runTasks: true}}}\n"
    )
    for stack in ("site", "by-hand"):
        (clone / f"stacks/Pulumi.{stack}.yaml").write_text(text)
    states = clone / ".pulumi/stacks/rayform"

    shell("make up STACK=site").failed("Stack site is not on `local`", "Set PULUMI_CONFIG_PASSPHRASE")
    assert not (states / "site.json").exists()

    by_hand = shell(". tools/env && pulumi stack init by-hand && pulumi up --yes --skip-preview")
    by_hand.failed("Stack by-hand has an empty passphrase", "change-secrets-provider")
    assert "rayform:Token" not in (states / "by-hand.json").read_text()

    shell("PULUMI_CONFIG_PASSPHRASE=mine make up STACK=site").failed()
    assert "rayform:Token" in (states / "site.json").read_text()
    shell(". tools/env && pulumi stack export --show-secrets -s site").failed("incorrect passphrase")
