"""AWS's APIs as the real Karpenter calls them from its pod, inside the stand-in EKS's network.

Every call counts as one by the role of the service account `karpenter`. Its policy must list the call's
action, and any role that it passes. The policy's other resources and its conditions are not evaluated.
"""

import contextlib
import http.server
import json
import re
import sys
import time
from urllib.parse import parse_qsl

from tests.aws_rig import fleet, query
from tests.aws_rig.account import Account
from tests.aws_rig.cloud import AwsError
from tests.aws_rig.karpenter import ENDPOINT


def _allows(cloud, action, resource=None):
    pods = cloud.all("PodIdentityAssociation", namespace="kube-system", serviceAccount="karpenter")
    roles = [role["name"] for one in pods for role in cloud.all("Role", arn=one["roleArn"])]
    policies = [json.loads(one["policy"]) for role in roles for one in cloud.all("RolePolicy", role=role)]
    statements = (statement for policy in policies for statement in policy["Statement"])
    return any(action in one["Action"] and resource in (None, one["Resource"]) for one in statements)


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        service = re.search(r"/([-a-z0-9]+)/aws4_request", self.headers["Authorization"])[1]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        is_json = service not in ("ec2", "iam")
        fields = json.loads(body or "{}") if is_json else dict(parse_qsl(body, keep_blank_values=True))
        action = fields.get("Action") or self.headers.get("X-Amz-Target", "DescribeCluster").split(".")[-1]
        try:
            self._require(f"{service}:{action}")
            status, text = 200, getattr(self, f"_{service}")(action, fields)
        except AwsError as error:
            code, _, message = str(error).partition(": ")
            of_iam = f"<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>"
            of_json = json.dumps({"__type": code, "message": message})
            status, text = 400, {"ec2": query.error(code, message), "iam": of_iam}.get(service, of_json)
        self.send_response(status)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST

    def _require(self, action, resource=None):
        if not _allows(self.server.account.read(), action, resource):
            with self.server.account.refused.open("a") as log:
                print(action, file=log)
            raise AwsError("UnauthorizedOperation", f"You are not authorized to perform {action}.")

    def _ec2(self, action, fields):
        account, args = self.server.account, query.request(fields)
        if action in ("CreateFleet", "RunInstances"):
            cloud, configs = account.read(), args.get("LaunchTemplateConfigs")
            template = configs[0]["LaunchTemplateSpecification"] if configs else args["LaunchTemplate"]
            data = fleet.template_data(cloud, template["LaunchTemplateName"])
            self._require("iam:PassRole", fleet.instances.role_of(cloud, data))
        if args.get("DryRun"):
            raise AwsError("DryRunOperation", "Request would have succeeded, but DryRun flag is set.")
        with contextlib.nullcontext(account.read()) if "Describe" in action else account.edit() as cloud:
            return query.response(action, fleet.CALLS[action](cloud, args))

    def _eks(self, action, fields):
        cluster = self.server.account.read().get("Cluster", self.path.rpartition("/")[2])
        keys = ("name", "version", "endpoint", "kubernetesNetworkConfig")
        return json.dumps({"cluster": {key: cluster[key] for key in keys}})

    def _iam(self, action, fields):
        if action != "ListInstanceProfiles":
            raise AwsError("NoSuchEntity", "Karpenter has made no instance profile.")
        return f"<{action}Response><{action}Result><InstanceProfiles/></{action}Result></{action}Response>"

    def _pricing(self, action, fields):
        raise AwsError("NotModelled", "Karpenter keeps the prices that it was built with.")

    def _sqs(self, action, fields):
        account = self.server.account
        if action == "GetQueueUrl":
            found = account.read().all("Queue", name=fields["QueueName"])
            if not found:
                raise AwsError("QueueDoesNotExist", "The specified queue does not exist.")
            return json.dumps({"QueueUrl": found[0]["url"]})
        if action == "DeleteMessage":
            with account.edit() as cloud:
                cloud.get("Queue", fields["QueueUrl"])["messages"].pop(fields["ReceiptHandle"], None)
            return "{}"
        time.sleep(3)
        messages = account.read().get("Queue", fields["QueueUrl"])["messages"]
        return json.dumps({"Messages": [{"ReceiptHandle": k, "Body": body} for k, body in messages.items()]})

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    with http.server.ThreadingHTTPServer(ENDPOINT, _Handler) as server:
        server.account = Account(sys.argv[1])
        server.serve_forever()
