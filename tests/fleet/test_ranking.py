from collections import Counter

import pytest

from rayform import targets
from rayform.fleet.ranking import Candidate, Load, Ordering, rank
from rayform.plan.offer import Offer
from rayform.runner.ray_api import resources_in_use
from rayform.spec.submission import Submission
from tests.stacks import plan_of

AWS = """
kind: aws
region: us-east-1
pools: {h100: {instanceType: p5.48xlarge, nodes: {min: 0, max: 2}, zone: use1-az6}}
"""
GPUS = "workers: {gpu: {replicas: 2, cpu: 8, gpus: 4}}"


def candidate(name, cluster, target="kind: kubernetes", running=2, used=None, **site):
    plan = plan_of(cluster, target, site=site)
    offer = Offer.of(plan, targets.of(plan.target.kind).cost(plan))
    main = offer.clusters["main"]
    return Candidate(name, offer, main, Load([("gpu", main.groups["gpu"].resources)] * running, used or {}))


def ranked(candidates, policy=None, **needs):
    return rank(Submission(entrypoint="true", **needs), candidates, policy or Ordering())


@pytest.mark.parametrize(
    ("needs", "load", "room"),
    [
        ({"gpus": 4, "nodes": 2}, {}, "free"),
        ({"gpus": 5}, {}, "never"),
        ({"gpus": 3, "nodes": 3}, {}, "never"),
        ({"resources": {"tpu": 1}}, {}, "never"),
        ({"memory": "17Gi"}, {}, "never"),
        ({"gpus": 4, "nodes": 2}, {"used": {"GPU": 1}}, "busy"),
        ({"gpus": 4, "nodes": 2}, {"running": 1}, "unreachable"),
        ({"gpus": 0.1, "cpus": 0, "nodes": 80}, {}, "free"),
    ],
)
def test_room(needs, load, room):
    assert ranked([candidate("lab", GPUS, **load)], **needs)[0].room == room


def test_the_owned_machines_fill_before_the_cloud_starts_nodes():
    cloud, lab = candidate("cloud", "workers: {gpu: {pool: h100}}", AWS, running=0), candidate("lab", GPUS)
    assert [(r.cluster, r.room) for r in ranked([cloud, lab], gpus=4)] == [
        ("lab", "free"),
        ("cloud", "scales"),
    ]
    lab.load.claimed = Counter(GPU=8)
    first = ranked([cloud, lab], gpus=4)[0]
    assert (first.cluster, first.region, first.hourly) == ("cloud", "us-east-1", pytest.approx(55.04 / 2))
    assert [r.room for r in ranked([cloud, lab], Ordering(max_hourly=27), gpus=4)] == ["busy", "never"]


def test_an_unknown_price_is_not_taken_for_a_low_one():
    both = [candidate("unknown", GPUS, owned=False), candidate("dear", GPUS, owned=False, gpuPrice=9)]
    assert [r.cluster for r in ranked(both, gpus=1)] == ["dear", "unknown"]
    assert ranked(both, Ordering(max_hourly=99), gpus=1)[1].reason == "it has no price"


def test_data_costs_what_its_cheapest_holder_asks_and_nothing_within_a_region():
    sites = [
        candidate("far", GPUS, region="b"),
        candidate("beside", GPUS, region="a"),
        candidate("holder", GPUS, region="a", data="corpus", egress=0.09),
        candidate("mirror", GPUS, region="c", data="corpus", owned=False),
    ]
    found = ranked(sites, Ordering(["data"]), data={"corpus": "500G"})
    assert [(r.cluster, r.transfer_cost) for r in found] == [
        ("beside", 0),
        ("holder", 0),
        ("mirror", 0),
        ("far", 10),
    ]


def test_a_suspended_cluster_takes_nothing():
    assert ranked([candidate("lab", "{suspend: true, workers: {gpu: {}}}")])[0].reason == "it is suspended"


def test_the_use_is_read_from_rays_own_report():
    from ray.autoscaler._private.util import parse_usage

    lines = parse_usage({"CPU": (1.5, 4), "memory": (2**31, 2**33), "object_store_memory": (0, 2**30)}, False)
    assert resources_in_use("".join(f" {line}\n" for line in lines)) == {
        "CPU": 1.5,
        "memory": 2**31,
        "object_store_memory": 0,
    }
