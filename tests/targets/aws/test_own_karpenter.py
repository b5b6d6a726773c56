"""Pools on the Karpenter that rayform installs. It is upstream's program and chart, on the stand-in AWS."""

import json

import pytest

from rayform.targets.aws import target as aws
from tests.aws_rig import events, hardware
from tests.gpu_stand_ins import EVERY_FAULT
from tests.harness import QUICK, eventually
from tests.stacks import plan_of
from tests.targets.aws.deployed import FEW_CPUS, prod
from tests.targets.aws.test_whole_path import assert_proven

pytestmark = [pytest.mark.eks, pytest.mark.slow, pytest.mark.timeout(1500)]


@pytest.fixture(scope="module")
def values():
    values = prod()
    values["target"]["pools"]["h100"]["provisioner"] = "karpenter"
    values["target"]["pools"]["prep"] = {
        **{"instanceType": "m7i.xlarge", "provisioner": "karpenter", "capacity": ["spot", "on-demand"]},
        "userData": "#!/bin/sh\necho valid: YAML\n",
    }
    values["clusters"]["train"]["workers"]["cpu"] = {"pool": "prep", **FEW_CPUS}
    values["clusters"]["train"]["whenBusy"] = "refuse"
    values["verify"] |= {"smoke": False, "thresholds": values["verify"]["thresholds"] | QUICK["thresholds"]}
    return values


@pytest.fixture
def stack(shared):
    return shared.stack().ensure_baseline()


def nodes_of(stack, group):
    return {pod["spec"]["nodeName"] for pod in stack.get("pods", "-l", f"ray.io/group={group}")}


def test_one_up_installs_karpenter_and_proves_the_nodes_that_it_launches(shared):
    stack = shared.new_stack()
    stack.account.set(capacity={"spot": 0})

    stack.up().ok()

    stack.account.set(capacity={})
    assert_proven(stack.checks())
    assert nodes_of(stack, "gpu") == stack.account.instances("rayform.h100.on-demand")
    assert nodes_of(stack, "cpu") == stack.account.instances("rayform.prep.on-demand")
    cloud = stack.account.read()
    (placement,) = cloud.all("PlacementGroup")
    for instance in cloud.instances(type="p5.48xlarge"):
        template = instance["template"]
        assert [one.get("interfaceType") for one in template["networkInterfaces"]].count("efa-only") == 32
        assert (template["placement"], instance["zoneId"]) == ({"groupName": placement["id"]}, "use1-az6")
    assert (stack.account.stopped, stack.account.refused.exists()) == ([], False)


def test_later_ups_change_nothing_although_eks_has_a_newer_ami(stack):
    calls, running = stack.account.calls, stack.running()
    stack.account.set(amiRelease=1)
    stack.up("--expect-no-changes").ok()
    stack.up("--expect-no-changes", "--refresh").ok()
    assert (stack.account.calls, stack.running()) == (calls, running)


def test_the_api_server_accepts_the_objects_of_every_type_with_efa(stack, tmp_path):
    offered = dict(sorted(hardware.offerings("us-east-1")))
    types = [name for name in hardware.described_types() if hardware.InstanceType(name).most_efas]
    pools = {
        f"p{number}": {"instanceType": name, "provisioner": "karpenter", "efa": True}
        | ({"zone": offered[name]} if name in offered else {})
        for number, name in enumerate(types)
    }
    target = {"kind": "aws", "region": "us-east-1", "pools": pools}
    plan = plan_of("workers: {}", target, accept={"not-in-zone": "Other regions have these types."})
    items = [item for item in aws.render(plan) if item["apiVersion"].startswith("karpenter")]
    (file := tmp_path / "all.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    )

    accepted = stack.testbed.kubectl("create", "--dry-run=server", "--validate=strict", "-o=name", "-f", file)

    assert len(accepted.split()) == 2 * len(types) > 200


def test_a_new_disk_waits_for_the_job_and_then_replaces_only_that_pools_nodes(stack):
    gpus, cpus = nodes_of(stack, "gpu"), nodes_of(stack, "cpu")
    stack.target["pools"]["h100"]["disk"] = "300Gi"
    stack.target["pools"]["prep"]["nodes"] = {"min": 1, "max": 3}
    stack.values["clusters"]["train"]["workers"]["cpu"]["replicas"] = 1
    stack.project.job("import time; time.sleep(3600)", "--no-wait", "--submission-id=busy").ok()

    refused = stack.up()

    stack.project.rayform("connect", "test", "--", "ray", "job", "stop", "busy").ok()
    refused.failed("Pool h100: It asks Karpenter for other nodes: 2 node(s) stop", "is left as it is")
    assert nodes_of(stack, "gpu") == gpus

    stack.up().ok()

    assert_proven(stack.checks())
    new = stack.account.read().instances(type="p5.48xlarge")
    assert [one["template"]["blockDeviceMappings"][0]["ebs"]["volumeSize"] for one in new] == [300, 300]
    assert (nodes_of(stack, "gpu"), nodes_of(stack, "cpu")) == ({one["id"] for one in new}, cpus)
    stack.preview("--expect-no-changes").ok()


def test_a_capacity_that_is_taken_away_does_not_launch_the_new_node(shared):
    stack = shared.stack().ensure_running()
    pool = stack.target["pools"]["prep"]
    pool["nodes"] = {"min": 1, "max": 3}
    stack.values["clusters"]["train"]["workers"]["cpu"]["replicas"] = 1
    pool["capacity"] = ["spot"]
    stack.up().ok()
    assert nodes_of(stack, "cpu") == stack.account.instances("rayform.prep.spot")
    pool["capacity"] = ["on-demand"]

    stack.up().ok()

    assert nodes_of(stack, "cpu") == stack.account.instances("rayform.prep.on-demand")
    assert not stack.account.instances("rayform.prep.spot")


def test_a_zone_in_which_karpenter_could_never_launch_stops_the_preview(shared):
    stack = shared.stack().ensure_running()
    stack.target["pools"]["h100"]["zone"] = "use1-az4"
    stack.preview().failed("pools.h100.zone", "stays in its old zone")


def test_a_pool_moves_to_node_groups_and_back_and_each_preview_says_what_stops(shared):
    stack = shared.stack().ensure_running()
    for provisioner, warning in (
        ("node-group", "Pool h100: It no longer has Karpenter's nodes: 2 node(s) stop"),
        ("karpenter", "Pool h100: Node group h100-az6-on-demand is removed: 2 node(s) stop"),
    ):
        before = nodes_of(stack, "gpu")
        stack.target["pools"]["h100"]["provisioner"] = provisioner
        assert warning in stack.preview().ok().output

        stack.up().ok()

        assert_proven(stack.checks())
        after = {one["id"] for one in stack.account.read().instances(type="p5.48xlarge")}
        assert (nodes_of(stack, "gpu"), after & before) == (after, set())


def test_karpenter_replaces_a_quarantined_node(shared):
    stack = shared.stack().ensure_running()
    before, bad = nodes_of(stack, "gpu"), stack.get("pods", "-l", "ray.io/group=gpu")[0]
    write = f"printf %s '{next(iter(EVERY_FAULT))}' > /tmp/stand-in-nvml"
    stack.kubectl("exec", bad["metadata"]["name"], "--", "sh", "-c", write)
    stack.configure()

    assert_proven(stack.project.verify("--quarantine").ok().checks())

    after = stack.account.instances("rayform.h100")
    assert (before - after, nodes_of(stack, "gpu")) == ({bad["spec"]["nodeName"]}, after)


def test_the_gate_waits_until_ec2_has_capacity_again(shared):
    """Karpenter's refusal then speaks only of the other pool, which is at its limit."""
    stack = shared.stack().ensure_running()
    pool = stack.target["pools"]["prep"]
    pool |= {"instanceType": "m7i.2xlarge", "capacity": ["spot"]}
    stack.configure()
    stack.account.set(capacity={"spot": 0})
    before, update = stack.pods(), stack.project.start_up()

    def is_refused():
        refusals = (e for e in stack.get("events") if "exceed limits" in e.get("message", ""))
        return {e["involvedObject"]["name"] for e in refusals} & (stack.pods("cpu") - before)

    eventually(is_refused, 180, every=3)
    stack.account.set(capacity={})

    update.finish().ok()
    assert nodes_of(stack, "cpu") == stack.account.instances("rayform.prep.spot")


def test_a_notice_from_ec2_reaches_karpenter(shared):
    stack = shared.stack().ensure_running()
    (instance,) = nodes_of(stack, "cpu")
    stack.project.mark_broken()

    with stack.account.edit() as cloud:
        events.publish(cloud, "aws.ec2", "EC2 Spot Instance Interruption Warning", {"instance-id": instance})

    eventually(lambda: "karpenter.sh/disrupted" in stack.testbed.kubectl("get", "node", instance, "-o=json"))


def test_destroy_ends_karpenters_instances_before_it_removes_karpenter(shared, request):
    stack = shared.stack().ensure_running()
    request.addfinalizer(shared.discard)

    stack.project.destroy().ok()

    assert (stack.account.leftovers(), stack.project.resources()) == ([], [])
