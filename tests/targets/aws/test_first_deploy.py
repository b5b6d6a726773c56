"""A first deploy on the stand-in AWS: mistakes fail before a GPU is paid for, and the README's works."""

import re

import pytest
import yaml

from tests.harness import ROOT, SECRET, eventually
from tests.targets.aws.deployed import FEW_CPUS, SMALL_STORE

pytestmark = [pytest.mark.eks, pytest.mark.slow, pytest.mark.timeout(1800)]

README = re.search("```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
OWN = "registry.example.com/train"


@pytest.fixture(scope="module")
def values():
    return {key.removeprefix("rayform:"): value for key, value in yaml.safe_load(README)["config"].items()}


def gpu(stack):
    return stack.values["clusters"]["train"]["workers"]["gpu"]


def gpu_instances(stack):
    return stack.account.instances("h100") | {
        one["id"] for one in stack.account.stopped if one["type"].startswith("p5")
    }


def wrong_python(stack):
    gpu(stack)["image"] = f"{OWN}:other-python"
    return "it has Python 3.9", "and the head 3.11"


def wrong_ray(stack):
    gpu(stack)["image"] = f"{OWN}:other-ray"
    return ("it has Ray 2.50.0, and the head 2.61.0",)


def no_plugin(stack):
    gpu(stack)["image"] = f"{OWN}:no-plugin"
    return "NCCL cannot load aws-ofi-nccl", "rayform image STACK"


def plugin_that_the_loader_misses(stack):
    gpu(stack)["image"] = f"{OWN}:from-extra"
    return "NCCL cannot load aws-ofi-nccl", "Set NCCL_NET_PLUGIN to /usr/local/lib/libnccl-net.so"


def no_secret(stack):
    gpu(stack)["env"] = {"HF_TOKEN": {"secret": "hf", "key": "token"}}
    return ('secret "hf" not found',)


def denied_bucket(stack):
    stack.target["buckets"] = {"example-closed": {"create": False, "read": "train"}}
    stack.account.set(closedBuckets=["example-closed"])
    return "s3://example-closed cannot be read", "ACCESS_DENIED"


def private_image(stack):
    gpu(stack)["image"] = f"{OWN}:private"
    return "rayform could not ask about these", f"the image {OWN}:private cannot be pulled"


@pytest.mark.parametrize(
    "mistake",
    [
        wrong_python,
        wrong_ray,
        no_plugin,
        plugin_that_the_loader_misses,
        no_secret,
        denied_bucket,
        private_image,
    ],
)
def test_a_mistake_fails_on_a_cheap_node_and_says_what_the_stack_costs(shared, mistake):
    stack = shared.stack()
    phrases = mistake(stack)

    output = stack.up().failed("Cluster train failed its rehearsal", *phrases).output

    assert gpu_instances(stack) == set()
    assert 0.4 < float(re.search(r"The stack now costs \$([\d.]+) an hour", output)[1]) < 2
    assert "`pulumi destroy --stack test` stops that" in output
    # The pod of another group may still be stopping.
    eventually(lambda: stack.get("pods") == [])


def test_the_readmes_example_as_printed_reaches_a_green_gate(shared):
    stack = shared.stack()
    stack.project.write(README)

    stack.project.up().ok()

    assert "over libfabric efa on 16 ranks" in stack.checks()["all-reduce"]["seen"]
    stages = stack.project.outputs()["verification"]["stages"]
    assert [stage["name"] for stage in stages] == ["instance", "node", "image", "Ray", "checks"]
    assert stages[-1]["dollars"] == pytest.approx(stages[-1]["seconds"] / 3600 * 110.5, rel=0.02)
    assert [group["retentionInDays"] for group in stack.account.read().state["logGroups"].values()] == [90]
    stack.project.up("--expect-no-changes").ok()


def small(shared):
    stack = shared.stack()
    gpu(stack).update(FEW_CPUS, env={"HF_TOKEN": {"secretsManager": "prod/hf", "key": "token"}})
    stack.values["clusters"]["train"] |= {"head": dict(SMALL_STORE), "gracefulStop": "4s"}
    token = {
        "entrypoint": f'test "${{#HF_TOKEN}}" = {len(SECRET)} || test -z "$FI_PROVIDER"',
        "where": "each-group",
    }
    stack.values["verify"] |= {
        "smoke": False,
        "thresholds": {"spillLimit": "10Mi"},
        "pipelines": {"token": token},
    }
    stack.target["buckets"] = {"own-results": {"retain": False, "prefixes": {"runs": {"write": "train"}}}}
    stack.account.set(secrets={"prod/hf": f'{{"token": "{SECRET}"}}'})
    return stack


def test_a_bad_image_for_a_running_pool_stops_no_worker(shared):
    stack = shared.stack()
    running = stack.running()
    no_plugin(stack)

    stack.up().failed("NCCL cannot load aws-ofi-nccl", "of which $110.08 is for pool h100")

    assert len(running) == 3
    assert stack.running() == running


def test_suspending_gives_the_machines_back_and_resuming_is_verified(shared):
    stack = small(shared)
    stack.values["clusters"]["train"]["suspend"] = True
    stack.up().ok()
    assert stack.account.instances() == stack.account.instances("rayform_system")
    stack.up("--expect-no-changes").ok()

    stack = small(shared)
    assert SECRET not in stack.up().ok().output + stack.project.stored_text()
    assert len(stack.account.instances("h100")) == 2
    assert {stack.checks()[name]["outcome"] for name in ("all-reduce", "buckets", "pipeline:token")} == {
        "pass"
    }


def test_an_efa_pool_moves_to_another_zone_and_keeps_its_ami(shared):
    stack = small(shared)
    stack.account.set(amiRelease=1)
    stack.target["pools"]["h100"]["zone"] = "use1-az4"

    stack.up().ok()

    cloud = stack.account.read()
    assert [(one["zoneId"], one["release"]) for one in cloud.instances(type="p5.48xlarge")] == 2 * [
        ("use1-az4", "1.36.0-20260100")
    ]
    assert len(cloud.all("PlacementGroup")) == 1
    assert stack.checks()["all-reduce"]["outcome"] == "pass"


def test_destroy_leaves_nothing_but_the_logs_which_it_names(shared):
    stack = shared.stack()
    assert "Its logs expire after 90 days" in stack.project.destroy().ok().output
    assert stack.account.leftovers() == []
