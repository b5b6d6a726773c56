"""A pytest plugin that selects shards, and shares the tests out among pytest-xdist's workers."""

import os

import pytest

from tests.cpu_shares import own_share
from tools.shards import SHARDS, shard_of

# The tiers in the order that they start, each with its share of the CPUs in `integration`. Those with long
# modules come first.
_TIERS = {"eks": 6, "testbed": 6, "lab": 4, "engine": 4, "aws": 4, "ray": 4, "pure": 1}
# Two workers fill two cores in these. With more, Ray's processes miss their own limits on the time to start.
_TWO_WORKERS = (
    *("quick", "integration", "local"),
    *("kubernetes-install", "kubernetes-shared", "kubernetes-day-two", "eks"),
)
_SET_WEIGHT = pytest.StashKey()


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


def _tier(item):
    return next((tier for tier in _TIERS if tier in markers(item)), "pure")


def _group(item):
    """Tests of one group run on one worker. Most groups are a module, whose tests share a deployment."""
    if "lab" in markers(item):
        return "lab"  # Two Slurm controllers would give out the same job IDs, which name folders in /tmp.
    # Beside the other tiers, two cores have room for one Kubernetes at a time. A second starves the first.
    if shard(item) == "integration" and markers(item) & {"testbed", "eks"}:
        return "testbed"
    if "testbed" in markers(item) and os.environ.get("RAYFORM_TEST_KUBECONFIG"):
        return "testbed"  # Workers would get in each other's way on the cluster that is given.
    return f"{_tier(item)}-{item.module.__name__}"


def _order(item):
    """The shared operator is installed once, so the tests that need a cluster without one run before it."""
    tiers = {_tier(item), *markers(item)}
    return [tier not in tiers for tier in _TIERS], "kuberay" in item.fixturenames


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if chosen := config.getoption("shard"):
        config.hook.pytest_deselected(items=[item for item in items if shard(item) not in chosen])
        items[:] = [item for item in items if shard(item) in chosen]
    items.sort(key=_order)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group(item)))


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session):
    """Only `integration` runs a testbed beside other tiers, so only there does a worker get a fixed share."""
    config = session.config
    if not hasattr(config, "workerinput") or config.getoption("shard") != ["integration"]:
        return (yield)
    with own_share() as config.stash[_SET_WEIGHT]:
        return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if set_weight := item.config.stash.get(_SET_WEIGHT, None):
        set_weight(_TIERS[_tier(item)])
