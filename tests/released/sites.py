"""Connects a project to where its stack deploys, through links, so that no stack file names a path."""

import sys


def on_testbed(project, testbed):
    (project.folder / "kubeconfig").symlink_to(testbed.target["kubeconfig"])
    (project.folder / "chart").symlink_to(testbed.target["operator"]["chart"])


def on_slurm(project, site):
    (project.folder / "ssh_config").symlink_to(site.home / "ssh_config")
    if not (venv := site.home / "home/venv").exists():
        venv.symlink_to(sys.prefix)
