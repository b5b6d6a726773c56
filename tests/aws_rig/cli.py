"""`aws eks get-token` for the stand-in account. Only a caller with an access entry gets in."""

import argparse
import json
from datetime import UTC, datetime, timedelta

from tests.aws_rig.account import Account
from tests.aws_rig.eks import ADMIN_POLICY


def main():
    parser = argparse.ArgumentParser(prog="aws")
    parser.add_argument("account", type=Account)
    parser.add_argument("service", choices=["eks"])
    parser.add_argument("command", choices=["get-token"])
    parser.add_argument("--cluster-name", required=True)
    for option in ("--region", "--output", "--profile"):
        parser.add_argument(option)
    arguments = parser.parse_args()
    cloud = arguments.account.read()
    if not cloud.state["kubernetes"]:
        raise SystemExit("This account has no API server.")
    access = {"clusterName": arguments.cluster_name, "principalArn": cloud.state["caller"]}
    is_admin = cloud.all("AccessPolicyAssociation", policyArn=ADMIN_POLICY, **access)
    # The real command signs a token without calling EKS, and the API server is the one to refuse it.
    token = cloud.state["kubernetes"]["token"] if is_admin else "refused"
    expiry = (datetime.now(UTC) + timedelta(minutes=14)).strftime("%Y-%m-%dT%H:%M:%SZ")
    credential = {"kind": "ExecCredential", "apiVersion": "client.authentication.k8s.io/v1beta1", "spec": {}}
    print(json.dumps({**credential, "status": {"expirationTimestamp": expiry, "token": token}}))


if __name__ == "__main__":
    main()
