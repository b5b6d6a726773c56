"""What a failed step and `rayform status` say that the running machines cost."""

import pytest

from rayform.plan.aws.cost import SPOT_SHARE, tariff
from rayform.plan.aws.pools import POOL_LABEL
from rayform.plan.pools.capacity import TYPE_LABEL
from tests.stacks import plan_of

P5 = 55.04


def hourly(capacity, *kinds):
    pool = {"instanceType": "p5.48xlarge", "nodes": 2, "zone": "use1-az6", **capacity}
    target = {"kind": "aws", "region": "us-east-1", "pools": {"h100": pool}}
    plan = plan_of({"workers": {"gpu": {"pool": "h100", "replicas": 2}}}, target)
    labels = {POOL_LABEL: "h100", TYPE_LABEL: "p5.48xlarge"}
    return tariff(plan).hourly(labels | {"eks.amazonaws.com/capacityType": kind} for kind in kinds)["h100"]


def test_each_node_has_the_price_of_its_own_capacity():
    assert hourly({}, "ON_DEMAND", "SPOT") == pytest.approx(P5 * (1 + SPOT_SHARE))
    assert hourly({}) == 0


def test_a_reservation_costs_the_same_without_its_nodes():
    assert hourly({"capacity": "reservation", "reservation": "cr-0123456789abcdef0"}) == pytest.approx(2 * P5)
