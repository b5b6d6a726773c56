"""The components alone in a program, under Pulumi's mocks."""

import json

import pulumi
import pulumi_kubernetes
import pytest

import rayform
from tests.targets.aws.recording import of_kind, record

OUT = pulumi.Output.from_input
HANDLE = {"name": "eks", "vpc_id": "vpc-1", "security_group_id": "sg-1", "node_role_arn": "arn"}
# The dynamic resources that call Kubernetes themselves, and so need the context of the caller's provider.
CALL_KUBERNETES = {
    "RayCluster": {"Rollout"},
    "RayService": {"Upgrade", "Teardown"},
    "RayJob": {"Run", "Teardown"},
    "KubeRayOperator": {"Seat", "Crds"},
}


def blocks(text):
    """`text` makes each value that may come from another resource."""
    cluster = {
        "image": text("registry.example.com/ray:7"),
        "mounts": {"/a": {"claim": text("first")}, "/b": {"claim": text("second")}},
        "workers": {"a": {"rayStartParams": {"node-name": text("it's $(x)")}}},
    }
    application = {"importPath": "a:b", "args": {"bucket": text("a: 'b'")}}
    subnets = {"use1-az1": {"id": text("subnet-01")}, "use1-az6": {"id": text("subnet-06")}}
    pool = {
        "instanceType": "p5.48xlarge",
        "zone": "use1-az6",
        "capacity": "reservation",
        "reservation": text("cr-01"),
    }
    where = {"namespace": text("team")}
    return {
        "RayCluster": (cluster, where),
        "RayService": ({"cluster": cluster, "applications": {"a": application}}, where),
        "RayJob": ({"cluster": cluster, "entrypoint": text("echo '$HOME'")}, where),
        "KubeRayOperator": ({"image": text("mirror.example.com/operator:1")}, {}),
        "Network": ({"existing": {"vpc": text("vpc-01"), "subnets": subnets}}, {"region": "us-east-1"}),
        "EksCluster": ({"existing": text("theirs")}, {"region": "us-east-1", "subnets": {}}),
        "NodePool": (
            pool,
            {
                "region": "us-east-1",
                "cluster": rayform.EksHandle(**HANDLE),
                "subnets": {"use1-az6": text("subnet-06")},
            },
        ),
    }


def program(kind, text, options=lambda: None):
    def run():
        block, arguments = blocks(text)[kind]
        made = getattr(rayform, kind)("it", block, **arguments, opts=options())
        given = {"Network": lambda: [made.vpc_id, made.subnets], "EksCluster": lambda: made.kubeconfig}
        pulumi.CustomResource("test:index:User", "user", {"of": given.get(kind, str)()})

    return run


def inputs(resources):
    return {urn: {**item.inputs, "__provider": None} for urn, item in resources.items()}


@pytest.mark.parametrize("kind", blocks(str))
def test_outputs_give_the_same_resources_as_their_values(kind):
    assert inputs(record(program(kind, OUT))) == inputs(record(program(kind, str)))


@pytest.mark.parametrize("kind", blocks(str))
def test_the_resource_options_are_honoured(kind):
    def options():
        parent = pulumi.ComponentResource("test:index:Parent", "parent")
        providers = [
            pulumi_kubernetes.Provider("theirs", context="lab"),
            pulumi.ProviderResource("aws", "theirs"),
        ]
        before = pulumi.CustomResource("test:index:Before", "before")
        return pulumi.ResourceOptions(parent=parent, providers=providers, depends_on=[before], protect=True)

    ours = {
        urn: item
        for urn, item in record(program(kind, str, options)).items()
        if item.name.startswith("it") and not item.token.startswith("pulumi:providers:")
    }

    assert ours or kind == "Network"
    assert {item.kind for item in ours.values()} >= CALL_KUBERNETES.get(kind, set())
    for urn, item in ours.items():
        assert "test:index:Parent" in item.ancestry
        assert any(need.endswith("::before") for need in item.needs)
        is_dynamic = item.token.startswith("pulumi-python:")
        assert is_dynamic or "::theirs::" in item.provider
        assert is_dynamic or item.protected or item.kind in ("Secret", "ConfigMap") or ".runner" in urn, urn
        if item.kind in ("Rollout", "Upgrade", "Run", "Teardown"):
            assert json.loads(item.inputs["access"])["context"] == "lab"
        if item.kind in ("Seat", "Crds"):
            assert item.inputs["context"] == "lab"


def test_a_variable_from_an_output_is_a_secret_and_restarts_its_group():
    def deployed(value):
        block = {"workers": {"a": {"env": {"KEY": pulumi.Output.secret(value)}}}}
        rayform.RayCluster("it", block, namespace="team")

    one, other = (record(lambda value=value: deployed(value)) for value in ("first-value", "second-value"))

    assert [item.name for item in one.values() if "first-value" in str(item.inputs)] == ["it.it-env"]
    specs = [of_kind(resources, "RayCluster")[0].inputs["spec"] for resources in (one, other)]
    assert specs[0]["headGroupSpec"] == specs[1]["headGroupSpec"]
    assert specs[0]["workerGroupSpecs"] != specs[1]["workerGroupSpecs"]


def test_a_probes_header_from_an_output_is_a_secret():
    def deployed():
        probe = {"headers": {"Authorization": pulumi.Output.secret("Bearer the-key")}}
        service = {
            "cluster": {"workers": {"a": {}}},
            "applications": {"a": {"importPath": "a:b", "probe": probe}},
        }
        rayform.RayService("it", service, namespace="team")

    assert [item.name for item in record(deployed).values() if "the-key" in str(item.inputs)] == ["it.it-env"]


def test_a_secret_output_is_refused_where_it_would_be_plain_text():
    def deployed(value):
        cluster = {"workers": {"a": {}}, "image": pulumi.Output.secret("registry.example.com/ray:7")}
        job = {"cluster": cluster, "entrypoint": "true", "runtimeEnv": {"env_vars": {"KEY": value}}}
        rayform.RayJob("it", job, namespace="team")

    with pytest.raises(pulumi.RunError, match=r"runtimeEnv\.env_vars\.KEY is a secret, which would be"):
        record(lambda: deployed(pulumi.Output.secret("the-key")))
    assert of_kind(record(lambda: deployed(pulumi.Output.unsecret(pulumi.Output.secret("a")))), "RayJob")


@pytest.mark.parametrize(
    ("block", "words"),
    [
        (lambda: {"wrokers": {}}, "Did you mean workers?"),
        (lambda: {"workers": {"a": {}}, "image": OUT("not an image")}, "is not an image reference"),
    ],
)
def test_a_mistake_in_a_block_is_named(block, words):
    with pytest.raises(pulumi.RunError, match=words.replace("?", "")):
        record(lambda: rayform.RayCluster("it", block(), namespace="team"))
