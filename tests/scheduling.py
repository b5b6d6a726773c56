"""A pytest plugin that selects shards, and shares the tests out among pytest-xdist's workers."""

import os

import pytest

from tools.shards import SHARDS, shard_of

# The tiers with the longest modules start first, and the pure tests fill the time at the end.
_TIERS = ("eks", "testbed", "lab", "engine", "aws", "ray")
# Two such deployments fill two cores. With more, Ray's processes miss their own limits on the time to start.
_TWO_WORKERS = ("local", "kubernetes-install", "kubernetes-shared", "kubernetes-day-two", "eks")


def pytest_addoption(parser):
    parser.addoption(
        "--shard", action="append", choices=SHARDS, help="run only this shard; may be given several times"
    )


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config):
    """A test that deploys spends some of its time waiting, so it takes three workers to fill two cores."""
    return 2 if set(config.getoption("shard") or ()) & set(_TWO_WORKERS) else 3


def markers(item):
    return {marker.name for marker in item.iter_markers()}


def shard(item):
    return shard_of(markers(item), item.fixturenames, item.path)


def _group(item):
    """Tests of one group run on one worker. Most groups are a module, whose tests share a deployment."""
    if "lab" in markers(item):
        return "lab"  # Two Slurm controllers would give out the same job IDs, which name folders in /tmp.
    # Beside the other tiers, two cores have room for one Kubernetes at a time. A second starves the first.
    if shard(item) == "quick" and markers(item) & {"testbed", "eks"}:
        return "testbed"
    if "testbed" in markers(item) and os.environ.get("RAYFORM_TEST_KUBECONFIG"):
        return "testbed"  # Workers would get in each other's way on the cluster that is given.
    tier = next((tier for tier in _TIERS if tier in markers(item)), "pure")
    return f"{tier}-{item.module.__name__}"


def _order(item):
    """The shared operator is installed once, so the tests that need a cluster without one run before it."""
    return [tier not in markers(item) for tier in _TIERS], "kuberay" in item.fixturenames


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if chosen := config.getoption("shard"):
        config.hook.pytest_deselected(items=[item for item in items if shard(item) not in chosen])
        items[:] = [item for item in items if shard(item) in chosen]
    items.sort(key=_order)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group(item)))
