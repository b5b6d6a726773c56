"""The commands of the AWS CLI that rayform uses, for the stand-in account."""

import argparse
import base64
import json
import os
import re
import sys
import time
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatch

from tests.aws_rig import hardware, instances, node_groups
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
    caller = os.environ.get("AWS_ACCESS_KEY_ID", "") if "AWS_SESSION_TOKEN" in os.environ else state["caller"]
    arn = re.sub(r":iam::(\d+):role/(?:.*/)?(.*)", r":sts::\1:assumed-role/\2/session", caller)
    return {"UserId": "AROAEXAMPLE:session", "Account": state["credentials"], "Arn": arn}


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
    return {"FileSystems": [described]}


def get_token(arguments):
    """Only a caller with an access entry gets in."""
    cloud = arguments.account.read()
    if not cloud.state["kubernetes"]:
        raise SystemExit("This account has no API server.")
    access = {
        "clusterName": arguments.cluster_name,
        "principalArn": arguments.role_arn or cloud.state["caller"],
    }
    is_admin = cloud.all("AccessPolicyAssociation", policyArn=ADMIN_POLICY, **access)
    # The real command signs a token without calling EKS, and the API server is the one to refuse it.
    token = cloud.state["kubernetes"]["token"] if is_admin else "refused"
    expiry = (datetime.now(UTC) + timedelta(minutes=14)).strftime("%Y-%m-%dT%H:%M:%SZ")
    credential = {"kind": "ExecCredential", "apiVersion": "client.authentication.k8s.io/v1beta1", "spec": {}}
    return {**credential, "status": {"expirationTimestamp": expiry, "token": token}}


def refuse(code, message):
    raise SystemExit(f"An error occurred ({code}): {message}")


def assume_role(arguments):
    if not arguments.account.read().all("Role", arn=arguments.role_arn):
        refuse("AccessDenied", f"You are not authorized to perform sts:AssumeRole on {arguments.role_arn}")
    return {
        "Credentials": {
            "AccessKeyId": arguments.role_arn,
            "SecretAccessKey": "a-secret-key",
            "SessionToken": "a-session",
        }
    }


def simulate(arguments):
    denied = arguments.account.read().state["deniedActions"]
    if "iam:SimulatePrincipalPolicy" in denied:
        refuse("AccessDenied", "You are not authorized to perform iam:SimulatePrincipalPolicy")
    if ":assumed-role/" in arguments.policy_source_arn:
        refuse("InvalidInput", "Invalid ARN provided in the request")
    decisions = {
        action: "implicitDeny" if any(fnmatch(action, pattern) for pattern in denied) else "allowed"
        for action in arguments.action_names
    }
    return {"EvaluationResults": [{"EvalActionName": a, "EvalDecision": d} for a, d in decisions.items()]}


def describe_reservations(arguments):
    (wanted,) = arguments.capacity_reservation_ids
    if not (found := arguments.account.read().find("CapacityReservation", wanted)):
        refuse("InvalidCapacityReservationId.NotFound", f"The capacity reservation {wanted} was not found")
    zones = {
        hardware.zone_name(arguments.region, zone): zone for _, zone in hardware.offerings(arguments.region)
    }
    described = {
        "State": found.get("state", "active"),
        "InstanceType": found["instanceType"],
        "TotalInstanceCount": found["instanceCount"],
        "AvailabilityZoneId": zones[found["availabilityZone"]],
        "ReservationType": found.get("reservationType", "default"),
    }
    return {"CapacityReservations": [described]}


def get_secret(arguments):
    if (text := arguments.account.read().state["secrets"].get(arguments.secret_id)) is None:
        refuse("ResourceNotFoundException", "Secrets Manager can't find the specified secret.")
    return {"SecretString": text}


def describe_cluster(arguments):
    if not (found := arguments.account.read().find("Cluster", arguments.name)):
        refuse("ResourceNotFoundException", f"No cluster found for name: {arguments.name}.")
    return {"cluster": found}


def resize_group(arguments):
    with arguments.account.edit() as cloud:
        group = node_groups.named(cloud, arguments.cluster_name, arguments.nodegroup_name)
        return node_groups.resize(cloud, group, json.loads(arguments.scaling_config))


def list_addons(arguments):
    addons = arguments.account.read().all("Addon", clusterName=arguments.cluster_name)
    return {"addons": [addon["addonName"] for addon in addons]}


def describe_log_groups(arguments):
    groups = arguments.account.read().state["logGroups"]
    return {
        "logGroups": [one for name, one in groups.items() if name.startswith(arguments.log_group_name_prefix)]
    }


def create_log_group(arguments):
    with arguments.account.edit() as cloud:
        if (name := arguments.log_group_name) in cloud.state["logGroups"]:
            refuse("ResourceAlreadyExistsException", "The specified log group already exists")
        cloud.state["logGroups"][name] = {"logGroupName": name, "creationTime": time.time() * 1000}


def put_retention(arguments):
    with arguments.account.edit() as cloud:
        cloud.state["logGroups"][arguments.log_group_name]["retentionInDays"] = int(
            arguments.retention_in_days
        )


def ecr_token(arguments):
    return {"authorizationData": [{"authorizationToken": base64.b64encode(b"AWS:stand-in").decode()}]}


# Each command, with its options. One that ends in + takes a list, and one that ends in ? may be left out.
COMMANDS = {
    "autoscaling terminate-instance-in-auto-scaling-group": (terminate_instance, "instance-id"),
    "ec2 describe-capacity-reservations": (describe_reservations, "capacity-reservation-ids+"),
    "ecr describe-pull-through-cache-rules": (
        lambda given: {"pullThroughCacheRules": [{"ecrRepositoryPrefix": "cache"}]},
        "",
    ),
    "ecr get-authorization-token": (ecr_token, ""),
    "eks describe-cluster": (describe_cluster, "name"),
    "eks describe-nodegroup": (
        lambda given: {
            "nodegroup": node_groups.named(given.account.read(), given.cluster_name, given.nodegroup_name)
        },
        "cluster-name nodegroup-name",
    ),
    "eks update-nodegroup-config": (resize_group, "cluster-name nodegroup-name scaling-config"),
    "eks get-token": (get_token, "cluster-name role-arn?"),
    "eks list-addons": (list_addons, "cluster-name"),
    "fsx describe-file-systems": (describe_file_systems, "file-system-ids+"),
    "iam get-role": (lambda given: {"Role": {"Arn": given.account.read().state["caller"]}}, "role-name"),
    "iam simulate-principal-policy": (
        simulate,
        "policy-source-arn action-names+ resource-arns+ context-entries?",
    ),
    "logs create-log-group": (create_log_group, "log-group-name"),
    "logs describe-log-groups": (describe_log_groups, "log-group-name-prefix"),
    "logs put-retention-policy": (put_retention, "log-group-name retention-in-days"),
    "secretsmanager get-secret-value": (get_secret, "secret-id"),
    "sts assume-role": (assume_role, "role-arn role-session-name"),
    "sts get-caller-identity": (get_caller_identity, ""),
}


def main():
    folder, service, name, *words = sys.argv[1:]
    run, options = COMMANDS[f"{service} {name}"]
    parser = argparse.ArgumentParser(prog="aws")
    for option in ("region?", "output?", "profile?", *options.split()):
        count = "+" if option.endswith("+") else None
        parser.add_argument(f"--{option.rstrip('+?')}", nargs=count, required=not option.endswith("?"))
    if run is terminate_instance:
        parser.add_argument(
            "--should-decrement-desired-capacity", action=argparse.BooleanOptionalAction, required=True
        )
    arguments = parser.parse_args(words, argparse.Namespace(account=Account(folder)))
    time.sleep(arguments.account.read().state["latency"])
    if answer := run(arguments):
        print(json.dumps(answer))


if __name__ == "__main__":
    main()
