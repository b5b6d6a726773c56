"""An update takes over the objects that an interrupted one has created.

Pulumi's provider applies each new resource under a new field manager. The API server then reports a conflict
if it has put a default into an atomic list, because the list no longer equals the one that is sent.
"""

import contextlib
import json

import pytest

from rayform import checking, stackfile, targets
from tests.harness import ROOT
from tests.testbed import rig
from tools import toolchain

pytestmark = [pytest.mark.testbed, pytest.mark.slow]
SHIPPED = (
    "stacks/Pulumi.prod.yaml",
    "stacks/Pulumi.staging.yaml",
    "stacks/Pulumi.chat-prod.yaml",
    "examples/4-platform/Pulumi.prod.yaml",
    "examples/clouds/Pulumi.gke.yaml",
)
FEATURES = """
config:
  rayform:target: {kind: kubernetes}
  rayform:monitoring: {prometheus: true, grafana: true}
  rayform:clusters:
    main:
      tls: true
      faultTolerance: true
      suspendAfter: 1h
      callers: [{namespace: notebooks}]
      mounts: {/data: {claim: data, create: {size: 1Gi}}}
      workers: {cpu: {replicas: {min: 0, max: 2}}}
    host:
      accept: {host-network: any address may call}
      workers: {cpu: {podTemplate: {spec: {hostNetwork: true}}}}
  rayform:services:
    chat:
      cluster: {workers: {cpu: {replicas: 2}}}
      expose: {ingress: {host: chat.example.com, className: internal, tlsSecret: chat-tls}}
      applications: {greet: {importPath: "greeter:app"}}
  rayform:jobs:
    nightly: {entrypoint: "true", schedule: 0 0 * * *, cluster: {workers: {cpu: {}}}}
    once: {entrypoint: "true", cluster: main}
"""


@pytest.fixture(scope="module")
def testbed(tool):
    """A control plane without a node, which has Karpenter's and Kueue's CRDs."""
    kueue = tool(toolchain._go_module, toolchain.KUEUE_MODULE, ROOT / "tools/go/kueue")
    crds = tool(toolchain.karpenter_charts) / "karpenter/crds", kueue / "config/components/crd/bases"
    with contextlib.ExitStack() as stack:
        yield tool(rig.start_without_node, stack, crds)[1]


@pytest.mark.parametrize("file", [None, *SHIPPED])
def test_a_second_field_manager_applies_every_object_without_a_conflict(testbed, file, tmp_path):
    (own := tmp_path / "Pulumi.features.yaml").write_text(FEATURES)
    plan = checking.valid_plan(stackfile.load(str(ROOT / file if file else own)))
    rendered = targets.of(plan.target.kind).render(plan)
    # Ray's own objects are applied with force.
    items = [item for item in rendered if not item["apiVersion"].startswith("ray.io/")]
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})

    try:
        for manager in ("interrupted", "next"):
            said = testbed.kubectl("apply", "--server-side", f"--field-manager={manager}", "-f-", stdin=text)
        assert said.count("serverside-applied") == len(items) > 0
    finally:
        others = [item for item in items if item["kind"] != "Namespace"]
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": others})
        testbed.kubectl("delete", "--ignore-not-found", "--wait=false", "-f-", stdin=text)
