"""`check` refuses exactly what the real API server and the real operator refuse. `-s` shows the figures."""

import contextlib
import re
from collections import Counter

import pytest
import requests
import yaml

from rayform import checking
from rayform.checking.plans import unchecked_plan
from rayform.findings import errors
from rayform.plan.kubernetes import jobs, manifests, workloads
from tests.harness import eventually
from tests.plan.kubernetes import edits
from tests.plan.kubernetes.test_admission import PATCHES, patched
from tests.testbed import rig
from tools import kuberay_settings

pytestmark = [pytest.mark.testbed, pytest.mark.slow]
BATCH, MIXED = 50, 300
SILENT = "The operator has said nothing."
PLURALS = ("rayservices", "rayjobs", "rayclusters")
# These check features that are off by default, the status, or a RayCronJob, whose clock rayform does not use.
OTHER_FUNCTIONS = "Status|GcsFaultToleranceBackend|NetworkPolicy|TLS|Collector|CronJob"
# No edit can bring these about: rayform's names, the CRDs, a gate or an earlier check rules them out.
OUT_OF_REACH = (
    *("name should be", "value %s is invalid, valid options are %s or %s", "must set both minReplicas"),
    *("RayJobDeletionPolicy feature gate", "history server collector", "collectorOptions must be set"),
    *("Cannot use both legacy", "both DeletionStrategy.OnSuccess and", "JobDeploymentStatus at the same"),
    *("exactly one of JobStatus", "TTLSeconds must be", "DeletionStrategy requires either BOTH"),
    *("preRunningDeadlineSeconds must be", "RayClusterDeletionDelaySeconds should be"),
)


class Api:
    def __init__(self, home):
        config = yaml.safe_load((home / "kubeconfig").read_text())
        self._server, self._session = config["clusters"][0]["cluster"]["server"], requests.Session()
        self._session.trust_env, self._session.verify = False, str(home / "tls.crt")
        self._session.headers["Authorization"] = f"Bearer {config['users'][0]['user']['token']}"

    def call(self, method, plural, body=None, **params):
        group = "apis/ray.io/v1" if plural in PLURALS else "api/v1"
        url = f"{self._server}/{group}/namespaces/default/{plural}"
        return self._session.request(method, url, json=body, params=params, timeout=120)

    def items(self, plural, **params):
        return self.call("GET", plural, **params).json()["items"]

    def refusal(self, item, **params):
        """Creates the object, or returns why the API server does not."""
        answer = self.call("POST", f"{item['kind'].lower()}s", item, fieldValidation="Strict", **params)
        assert answer.status_code in (201, 400, 422), answer.text
        return None if answer.ok else answer.json()["message"]


@pytest.fixture(scope="module")
def testbed(tool):
    """A control plane with the operator, and no node. It yields its folder."""
    # The operator starts a service with incremental upgrades only where Kubernetes has the Gateway API.
    folder = tool(kuberay_settings.module, "sigs.k8s.io/gateway-api") / "config/crd/standard"
    crds = [folder / f"gateway.networking.k8s.io_{plural}.yaml" for plural in ("gateways", "httproutes")]
    with contextlib.ExitStack() as stack:
        yield tool(rig.start_without_node, stack, crds)[0]


@pytest.fixture(scope="module")
def api(testbed):
    return Api(testbed)


def rendered(source):
    """The edited object, or None if the edit leaves too little of it to render."""
    plan = unchecked_plan(source, source.values, None)
    if not (plan.jobs or plan.services):
        return manifests.unstamped_ray_cluster(plan.clusters[0], "default")
    with contextlib.suppress(LookupError, AttributeError, TypeError, ValueError, yaml.YAMLError):
        if plan.jobs:
            return jobs.ray_job(plan.jobs[0], "default")
        return workloads.ray_service(plan.services[0], "default")


def operators_verdicts(api, objects):
    """Why the operator refuses each object, or "" once it has started to work on it and on its cluster."""
    verdicts = {}

    def are_known():
        for event in api.items("events"):
            about, message = event["involvedObject"], event["message"]
            name = about["name"].partition("-")[0]
            if event["reason"].startswith("Invalid") and "spec warning" not in message:
                verdicts[name] = message
            elif about["kind"] == "RayCluster":
                verdicts.setdefault(name, "")
        for job in api.items("rayjobs"):
            makes_no_cluster = job["spec"].get("clusterSelector") or job["spec"].get("suspend")
            state = job.get("status", {}).get("jobDeploymentStatus")
            if makes_no_cluster and state not in (None, "", "ValidationFailed"):
                verdicts.setdefault(job["metadata"]["name"], "")
        return objects.keys() <= verdicts.keys()

    with contextlib.suppress(AssertionError):
        eventually(are_known, 120, every=1)
    for plural in (*PLURALS, "events"):
        api.call("DELETE", plural)
    return {name: verdicts.get(name, SILENT) for name in objects}


def unprovoked(messages):
    """The errors in the operator's validation.go that none of these messages holds."""
    source = (kuberay_settings.module() / "controllers/ray/utils/validation.go").read_text()
    functions = (each for each in source.split("\nfunc ") if not re.match(rf"\w*({OTHER_FUNCTIONS})", each))
    formats = {text for each in functions for text in re.findall(r'Errorf\(\s*"((?:[^"\\]|\\.)*)"', each)}
    assert len(formats) > 80
    said = "\n".join(messages)
    return sorted(
        text
        for text in formats
        if not re.search(".*".join(map(re.escape, re.split("%[a-z]", text))), said)
        and not any(words in text for words in OUT_OF_REACH)
    )


@pytest.mark.timeout(2400)
def test_the_operator_accepts_exactly_the_objects_that_check_passes(api):
    cases = {f"e{number}": case for number, case in enumerate(edits.edits(MIXED))}
    ours, of_server, of_operator, kinds, batch = {}, {}, {}, Counter(), {}
    for name, case in cases.items():
        source = edits.stack(name, *case)
        ours[name] = [str(finding) for finding in errors(checking.review(source)[1])]
        if item := rendered(source):
            kinds[item["kind"]] += 1
            of_server[name] = api.refusal(item)
            batch |= {} if of_server[name] else {name: item}
        else:
            assert ours[name]
        if len(batch) == BATCH:
            of_operator |= operators_verdicts(api, batch)
            batch = {}
    of_operator |= operators_verdicts(api, batch)

    theirs = of_server | of_operator
    refused = [sum(bool(side.get(name)) for name in theirs) for side in (ours, of_server, of_operator)]
    print(f"\n{len(cases)} edits, rendered as {dict(kinds)}.")
    print("Of those check refuses {}, the API server {} and the operator {} more.".format(*refused))
    differing = [
        (cases[name], ours[name], why)
        for name, why in theirs.items()
        if why == SILENT or bool(why) != bool(ours[name])
    ]
    print(*differing, sep="\n")
    assert (differing, unprovoked(of_operator.values())) == ([], [])


@pytest.mark.parametrize(("patch", "more", "verdict"), PATCHES)
def test_the_api_server_accepts_exactly_the_pods_that_check_passes(api, patch, more, verdict):
    template = manifests.groups_of(rendered(patched(patch, more)))["a"]["template"]
    pod = {"apiVersion": "v1", "kind": "Pod", **template}
    pod["metadata"]["name"] = "patched"
    eventually(lambda: api.items("serviceaccounts"))

    assert bool(api.refusal(pod, dryRun="All")) == (verdict == "not created")


@pytest.mark.usefixtures("testbed")
def test_the_catalog_is_that_of_the_pinned_operator(tool):
    assert tool(kuberay_settings.text) == kuberay_settings.OUTPUT.read_text()
