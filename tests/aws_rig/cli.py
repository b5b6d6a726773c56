"""The commands of the AWS CLI that rayform uses, for the stand-in account."""

import argparse
import json
from datetime import UTC, datetime, timedelta

from tests.aws_rig import instances
from tests.aws_rig.account import Account
from tests.aws_rig.eks import ADMIN_POLICY


def terminate_instance(arguments):
    with arguments.account.edit() as cloud:
        if not (instance := cloud.state["instances"].get(arguments.instance_id)):
            raise SystemExit("An error occurred (ValidationError): Instance Id not found")
        group = cloud.get("NodeGroup", instance["group"])
        group["scalingConfig"]["desiredSize"] -= arguments.should_decrement_desired_capacity
        instances.terminate(cloud, instance, "it was terminated through Auto Scaling")
        instances.match_desired_size(cloud, group)


def get_caller_identity(arguments):
    state = arguments.account.read().state
    print(
        json.dumps({"UserId": "AROAEXAMPLE:session", "Account": state["credentials"], "Arn": state["caller"]})
    )


def describe_file_systems(arguments):
    (wanted,) = arguments.file_system_ids
    if not (found := arguments.account.read().find("LustreFileSystem", wanted)):
        raise SystemExit(
            "An error occurred (FileSystemNotFound) when calling the DescribeFileSystems operation: "
            f"File system '{wanted}' does not exist."
        )
    described = {
        "FileSystemId": wanted,
        "FileSystemType": "LUSTRE",
        "StorageCapacity": found["storageCapacity"],
        "LustreConfiguration": {"PerUnitStorageThroughput": found["perUnitStorageThroughput"]},
    }
    print(json.dumps({"FileSystems": [described]}))


def get_token(arguments):
    """Only a caller with an access entry gets in."""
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


def main():
    common = argparse.ArgumentParser(add_help=False)
    for option in ("--region", "--output", "--profile"):
        common.add_argument(option)
    parser = argparse.ArgumentParser(prog="aws")
    parser.add_argument("account", type=Account)
    services = parser.add_subparsers(required=True)

    def command(service, name, run):
        own = services.add_parser(service).add_subparsers(required=True).add_parser(name, parents=[common])
        own.set_defaults(run=run)
        return own

    command("eks", "get-token", get_token).add_argument("--cluster-name", required=True)
    command("sts", "get-caller-identity", get_caller_identity)
    command("fsx", "describe-file-systems", describe_file_systems).add_argument(
        "--file-system-ids", nargs="+"
    )
    terminate = command("autoscaling", "terminate-instance-in-auto-scaling-group", terminate_instance)
    terminate.add_argument("--instance-id", required=True)
    terminate.add_argument(
        "--should-decrement-desired-capacity", action=argparse.BooleanOptionalAction, required=True
    )
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
