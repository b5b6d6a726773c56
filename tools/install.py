"""`python -m tools.install run|test|lock`: what the Makefile installs into .venv and .tools/bin."""

from __future__ import annotations

import argparse
import contextlib
import os
import platform
import shutil
import subprocess
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from tools import images, toolchain
from tools.shards import SHARDS
from tools.toolchain import LOCK, ROOT, Unavailable, digest, need, run, uv

VENV = ROOT / ".venv"
BIN = ROOT / ".tools/bin"


def install_packages(*groups: str) -> None:
    stamp = VENV / f".installed-{digest(str(ROOT), *groups, LOCK, ROOT / 'pyproject.toml')}"
    if stamp.exists():
        return
    print("Installing Python packages into .venv")
    python = VENV / "bin/python"
    if not python.exists():
        run(uv(), "venv", "--quiet", "--allow-existing", "--python", ">=3.11,<3.14", VENV)
    install = (uv(), "pip", "install", "--quiet", "--python", python, "--constraints", LOCK)
    run(*install, "--compile-bytecode", "--editable", ".[local]")
    # Compiling Pulumi's AWS SDK and the test tools takes minutes, and few of their modules are imported.
    run(*install, "--editable", ".[aws]", *groups)
    stamp.touch()


def install_pulumi() -> None:
    """Links a prebuilt CLI into .tools/bin, unless the user has one."""
    if shutil.which("pulumi") or (BIN / "pulumi").exists():
        return
    try:
        source = toolchain.oldest_pulumi()
    except Unavailable:
        source = toolchain.released_pulumi()
    BIN.mkdir(parents=True, exist_ok=True)
    for program in source.glob("pulumi*"):
        (BIN / program.name).unlink(missing_ok=True)
        (BIN / program.name).symlink_to(program)


def testbed_files() -> list[Path]:
    """Builds what the testbed is made of, and returns its image archives."""
    if platform.system() != "Linux" or os.geteuid() != 0:
        raise Unavailable("it needs root on Linux")
    need("containerd", "ctr", "runc", "nft", "iptables", "ipset", "ip", "unshare", "nsenter")
    toolchain.kubernetes()
    toolchain.kubernetes_provider()
    toolchain.kube_router()
    toolchain.kuberay_config()
    return [images.ray_image(), images.operator_image()]


def builds_of(shard: str) -> list[Callable[[], object]]:
    """The functions that build the shard's tools. A test builds any other tool when it first needs it."""
    if shard == "quick":
        return []  # It needs only the packages, and the CLI that `make up` uses.
    python = next(VENV.glob("lib/python3.*")).name.removeprefix("python")
    builds: dict[str, Sequence[Callable[[], object]]] = {
        "integration": [
            *(toolchain.kubernetes_provider, toolchain.actionlint, toolchain.aws_tools, toolchain.openssh),
            testbed_files,
        ],
        "gate": [
            *(partial(toolchain.pytorch, python), toolchain.libfabric, toolchain.oldest_nccl),
            *(partial(toolchain.nccl, version) for version in (toolchain.NCCL, toolchain.NCCL_EARLY_PLUGIN)),
        ],
        "types": [toolchain.node_modules, toolchain.typescript_sdk, toolchain.pulumi_yaml],
        "local": [toolchain.pulumi_yaml, toolchain.mars, toolchain.curator],
        "observe": [toolchain.chat_model],
        "aws": [
            *(toolchain.aws_tools, toolchain.helm),
            *(partial(toolchain.upstream_chart, name) for name in toolchain.CHART_MODULES),
        ],
        "slurm": [toolchain.openssh],
        "links": [partial(toolchain.pytorch, python)],
        "kubernetes-install": [
            testbed_files,
            toolchain.kueue_chart,
            partial(toolchain.kuberay_config, toolchain.KUBERAY_OLDEST),
        ],
        "kubernetes-shared": [testbed_files, toolchain.pulumi_yaml],
        "kubernetes-day-two": [testbed_files],
        "lives": [toolchain.openssh],
        "kubernetes-lives": [testbed_files],
        "training": [testbed_files, partial(toolchain.pytorch, "3.11")],  # The pods have Debian's Python.
        "fabrics": [testbed_files],
        "karpenter": [testbed_files, toolchain.karpenter, toolchain.kwok, toolchain.karpenter_crds],
        "teams": [
            *(testbed_files, toolchain.kueue, toolchain.kueue_chart),
            *(toolchain.karpenter_for_aws, toolchain.karpenter_charts),
        ],
        "eks": [testbed_files],
        "eks-first-deploy": [testbed_files],
        "eks-programs": [testbed_files],
        "eks-karpenter": [testbed_files, toolchain.karpenter_for_aws, toolchain.karpenter_charts],
        "eks-lives": [testbed_files],
    }
    return [toolchain.oldest_pulumi, toolchain.current_pulumi, *builds[shard]]


def install_test_tools(shard: str) -> None:
    """Builds what the shard's tests need, as far as this machine can. The tests name what is missing."""
    for build in builds_of(shard):
        with contextlib.suppress(Unavailable):
            build()


def lock() -> None:
    options = ("--quiet", "--universal", "--python-version=3.11", "--no-annotate", "pyproject.toml")
    command = (str(uv()), "pip", "compile", "--custom-compile-command=make lock", *options)
    run(*command, "--all-extras", "--group=dev", "-o", LOCK)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("purpose", choices=["run", "test", "lock"])
    parser.add_argument("--stack", help="also installs the Python that this stack names")
    parser.add_argument("--shard", choices=SHARDS, default="quick", help="the tests to build tools for")
    arguments = parser.parse_args()
    purpose = arguments.purpose
    try:
        if purpose == "lock":
            return lock()
        install_packages(*(["--group=dev"] if purpose == "test" else []))
        install_pulumi()
        if build := {"mars": toolchain.mars, "curator": toolchain.curator}.get(arguments.stack):
            link = BIN.parent / arguments.stack
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(build().parents[1])
        if purpose == "test":
            install_test_tools(arguments.shard)
    except (subprocess.CalledProcessError, Unavailable) as error:
        raise SystemExit(f"Installation stopped: {error}") from None


if __name__ == "__main__":
    main()
