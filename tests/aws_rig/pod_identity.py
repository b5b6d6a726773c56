"""EKS's pod identity webhook, S3 and UpdateNodegroupConfig, inside the stand-in EKS's network.

The webhook adds its variables when a pod is created, and learns of an association only after a delay. In
place of the agent, it hands the pod a key that is the role's name. S3 is moto's, behind moto's evaluator of
policies.
"""

import base64
import json
import re
import sys
import threading
import time
from functools import cache
from pathlib import Path

from werkzeug.serving import run_simple
from werkzeug.wrappers import Request, Response

from tests.aws_rig import node_groups
from tests.aws_rig.account import Account
from tests.testbed.node import ADDRESS

DELAY = 8
_WEBHOOK_PORT, _S3_PORT, _EKS_PORT = 4568, 4567, 4569
_ACTIONS = {"GET": "GetObject", "HEAD": "GetObject", "DELETE": "DeleteObject"}


def configuration(home):
    webhook = {
        "name": "iam-for-pods.amazonaws.com",
        "clientConfig": {
            "url": f"https://127.0.0.1:{_WEBHOOK_PORT}/mutate",
            "caBundle": base64.b64encode((home / "tls.crt").read_bytes()).decode(),
        },
        "rules": [
            {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        ],
        "failurePolicy": "Ignore",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
    return kind | {"metadata": {"name": "pod-identity-webhook"}, "webhooks": [webhook]}


def _patches(cloud, namespace, spec):
    own = cloud.all(
        "PodIdentityAssociation", namespace=namespace, serviceAccount=spec.get("serviceAccountName")
    )
    for association in (one for one in own if time.time() - one.get("createdAt", 0) > DELAY):
        added = {
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": "http://169.254.170.23/v1/credentials",
            "AWS_REGION": association["region"],
            "AWS_ACCESS_KEY_ID": association["roleArn"].rpartition("/")[2],
            "AWS_SECRET_ACCESS_KEY": "stand-in",
            "AWS_ENDPOINT_URL_S3": f"http://{ADDRESS}:{_S3_PORT}",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        if association["serviceAccount"] != "karpenter":  # Its image sends every call to `endpoint.py`.
            added["AWS_ENDPOINT_URL_EKS"] = f"http://{ADDRESS}:{_EKS_PORT}"
        for number, container in enumerate(spec["containers"]):
            env = container.get("env", [])
            env += [{"name": k, "value": v} for k, v in added.items() if all(one["name"] != k for one in env)]
            yield {"op": "add", "path": f"/spec/containers/{number}/env", "value": env}


@cache
def _moto():
    from moto.server import create_backend_app

    return create_backend_app("s3")


def _may(cloud, request, action, resource):
    from moto.iam.access_control import IAMPolicy, PermissionResult

    role = re.search("Credential=([^/]+)", request.headers.get("Authorization", ""))
    policies = [IAMPolicy(one["policy"]) for one in cloud.all("RolePolicy", role=role and role[1])]
    answers = [policy.is_action_permitted(action, resource) for policy in policies]
    return PermissionResult.PERMITTED in answers


def _is_allowed(cloud, request, bucket, key):
    action = f"s3:{_ACTIONS.get(request.method, 'PutObject') if key else 'ListBucket'}"
    resource = f"arn:aws:s3:::{bucket}/{key}".removesuffix("/" * (not key))
    return _may(cloud, request, action, resource) and bucket not in cloud.state["closedBuckets"]


def main(home, folder):
    account = Account(folder)

    @Request.application
    def webhook(request):
        asked = request.get_json()["request"]
        patches = list(_patches(account.read(), asked["namespace"], asked["object"]["spec"]))
        patch = {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patches).encode()).decode()}
        answer = {"uid": asked["uid"], "allowed": True, **(patch if patches else {})}
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": answer}
        return Response(json.dumps(review), content_type="application/json")

    @Request.application
    def s3(request):
        """Any bucket whose name starts with `example-` exists, beside the account's own."""
        cloud, (bucket, _, key) = account.read(), request.path[1:].partition("/")
        if bucket.startswith("example-") or cloud.find("Bucket", bucket):
            _moto().test_client().put(f"/{bucket}")
        if not _is_allowed(cloud, request, bucket, key):
            return Response("<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>", 403)
        return _moto()

    @Request.application
    def eks(request):
        path = re.fullmatch("/clusters/([^/]+)/node-groups/([^/]+)/update-config", request.path)
        with account.edit() as cloud:
            group = node_groups.named(cloud, *path.groups())
            if not _may(cloud, request, "eks:UpdateNodegroupConfig", group["arn"]):
                return Response(json.dumps({"message": "AccessDeniedException"}), 403)
            return Response(json.dumps(node_groups.resize(cloud, group, request.get_json()["scalingConfig"])))

    for port, service in ((_S3_PORT, s3), (_EKS_PORT, eks)):
        threading.Thread(
            target=run_simple, args=(ADDRESS, port, service), kwargs={"threaded": True}, daemon=True
        ).start()
    tls = (str(Path(home, "tls.crt")), str(Path(home, "tls.key")))
    run_simple("127.0.0.1", _WEBHOOK_PORT, webhook, threaded=True, ssl_context=tls)


if __name__ == "__main__":
    main(*sys.argv[1:])
