"""The calls of EC2's API that Karpenter makes, after the EC2 API reference."""

from datetime import UTC, datetime

from tests.aws_rig import ec2, hardware, instances
from tests.aws_rig.cloud import ACCOUNT_ID, AwsError

# Karpenter's unoptimised build takes too long over all of EC2's types.
_FAMILIES = ("g6e", "m5", "m7i", "p5")
_REGION = "us-east-1"
(_TEMPLATES,) = (kind for kind in ec2.KINDS if kind.name == "LaunchTemplate")


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _filter(args, name):
    return [value for one in args.get("Filters", ()) if one["Name"] == name for value in one["Values"]]


def _has_tags(resource, args):
    tags = resource.get("tags") or {}
    wanted = {one["Name"][4:]: one["Values"] for one in args.get("Filters", ()) if one["Name"][:4] == "tag:"}
    has_keys = all(key in tags for key in _filter(args, "tag-key"))
    return has_keys and all(tags.get(key) in values for key, values in wanted.items())


def _tags_for(args, kind):
    given = (one for one in args.get("TagSpecifications", ()) if one["ResourceType"] == kind)
    return {tag["Key"]: tag["Value"] for one in given for tag in one["Tags"]}


def _as_pulumi_has_it(value):
    if isinstance(value, dict):
        return {key[0].lower() + key[1:]: _as_pulumi_has_it(item) for key, item in value.items()}
    return list(map(_as_pulumi_has_it, value)) if isinstance(value, list) else value


def _offered():
    return sorted(pair for pair in hardware.offerings(_REGION) if pair[0].partition(".")[0] in _FAMILIES)


def _types(cloud, args):
    return {"InstanceTypes": [hardware.described_types()[name] for name in sorted(dict(_offered()))]}


def _offerings(cloud, args):
    by_id = args.get("LocationType") == "availability-zone-id"
    rows = ((name, zone if by_id else hardware.zone_name(_REGION, zone)) for name, zone in _offered())
    return {"InstanceTypeOfferings": [{"InstanceType": name, "Location": zone} for name, zone in rows]}


def _spot_prices(cloud, args):
    rows = (
        {"InstanceType": name, "AvailabilityZone": hardware.zone_name(_REGION, z)} for name, z in _offered()
    )
    return {"SpotPriceHistory": [row | {"SpotPrice": "0.01", "Timestamp": _now()} for row in rows]}


def _subnets(cloud, args):
    found = filter(None, (cloud.find("Subnet", key) for key in _filter(args, "subnet-id")))
    return {
        "Subnets": [
            {
                **{"SubnetId": one["id"], "VpcId": one["vpcId"], "AvailableIpAddressCount": 4000},
                **{
                    "AvailabilityZone": one["availabilityZone"],
                    "AvailabilityZoneId": one["availabilityZoneId"],
                },
            }
            for one in found
        ]
    }


def _security_groups(cloud, args):
    found = filter(None, (cloud.find("SecurityGroup", key) for key in _filter(args, "group-id")))
    return {"SecurityGroups": [{"GroupId": one["id"], "GroupName": one["name"]} for one in found]}


def _images(cloud, args):
    common = {"State": "available", "CreationDate": "2026-01-01T00:00:00.000Z"}
    return {
        "Images": [
            {
                "ImageId": key,
                "Name": key,
                "Architecture": instances.image(cloud, key)["architecture"],
                **common,
            }
            for key in _filter(args, "image-id")
        ]
    }


def _placement_groups(cloud, args):
    return {
        "PlacementGroups": [
            {
                "GroupName": one["id"],
                "GroupId": _group_id(one),
                "Strategy": one["strategy"],
                "State": "available",
            }
            for one in cloud.all("PlacementGroup")
            if one["id"] in args.get("GroupNames", ())
        ]
    }


def _group_id(group):
    return "pg-" + group["id"].encode().hex()[-17:]


def _reservations(cloud, args):
    def described(one):
        return {
            **{"CapacityReservationId": one["id"], "OwnerId": ACCOUNT_ID, "State": "active"},
            **{"InstanceType": one["instanceType"], "AvailabilityZone": one["availabilityZone"]},
            **{"InstanceMatchCriteria": "targeted", "ReservationType": "default"},
            "AvailableInstanceCount": one["instanceCount"] - len(cloud.instances(reservation=one["id"])),
        }

    found = (cloud.get("CapacityReservation", key) for key in args["CapacityReservationIds"])
    return {"CapacityReservations": list(map(described, found))}


def _template(cloud, name):
    if not (found := cloud.all("LaunchTemplate", name=name)):
        raise AwsError("InvalidLaunchTemplateName.NotFoundException", f"{name} does not exist.")
    return found[0]


def _summary(template):
    return {"LaunchTemplateId": template["id"], "LaunchTemplateName": template["name"]}


def _templates(cloud, args):
    named = [_template(cloud, name) for name in args.get("LaunchTemplateNames", ())]
    found = named or [one for one in cloud.all("LaunchTemplate") if _has_tags(one, args)]
    return {"LaunchTemplates": list(map(_summary, found))}


def _create_template(cloud, args):
    template = _as_pulumi_has_it(args["LaunchTemplateData"])
    template |= {"name": args["LaunchTemplateName"], "tags": _tags_for(args, "launch-template")}
    _TEMPLATES.create(cloud, template := template | {"region": _REGION})
    return {"LaunchTemplate": _summary(template)}


def _delete_template(cloud, args):
    _TEMPLATES.delete(cloud, template := _template(cloud, args["LaunchTemplateName"]))
    return {"LaunchTemplate": _summary(template)}


def template_data(cloud, name):
    """The template's data, with the name of its placement group in place of the ID."""
    data = cloud.get("LaunchTemplateVersion", f"{_template(cloud, name)['id']}:1")["data"]
    wanted = data.get("placement", {}).get("groupId")
    names = [group["id"] for group in cloud.all("PlacementGroup") if _group_id(group) == wanted]
    return data | ({"placement": {"groupName": names[0]}} if names else {})


def _create_fleet(cloud, args):
    wanted, made, errors = args["TargetCapacitySpecification"], [], []
    lifecycle, tags = wanted["DefaultTargetCapacityType"], _tags_for(args, "instance")
    for config in args["LaunchTemplateConfigs"]:
        data = template_data(cloud, config["LaunchTemplateSpecification"]["LaunchTemplateName"])
        for override in config["Overrides"]:
            subnet, kind = cloud.get("Subnet", override["SubnetId"]), override["InstanceType"]
            about = {"LaunchTemplateAndOverrides": {"Overrides": override}, "Lifecycle": lifecycle}
            while len(made) < wanted["TotalTargetCapacity"]:
                is_refused = cloud.state["capacity"].get(lifecycle) == 0
                if is_refused or not instances.has_room(cloud, subnet, kind, instances.reservation_of(data)):
                    errors.append(
                        about | {"ErrorCode": "InsufficientInstanceCapacity", "ErrorMessage": "None"}
                    )
                    break
                owner = {"cluster": tags["eks:eks-cluster-name"], "group": None}
                owner |= {"groupName": tags["karpenter.sh/nodepool"], "tags": tags, "launched": _now()}
                own = data | {"imageId": override.get("ImageId") or data["imageId"]}
                instance = instances.start(cloud, owner | {"lifecycle": lifecycle}, kind, subnet, own)
                made.append(about | {"InstanceIds": [instance], "InstanceType": kind})
    return {"FleetId": cloud.new_id("fleet"), "Instances": made, "Errors": errors}


def _instance(cloud, key):
    if key not in cloud.state["instances"]:
        raise AwsError("InvalidInstanceID.NotFound", f"The instance ID '{key}' does not exist")
    return cloud.state["instances"][key]


def _described(one):
    data = one["template"]
    preference = data.get("capacityReservationSpecification", {}).get("capacityReservationPreference")
    return {
        **{"InstanceId": one["id"], "InstanceType": one["type"], "ImageId": data["imageId"]},
        **{"State": {"Name": "running"}, "LaunchTime": one["launched"], "SubnetId": one["subnet"]},
        "Placement": {"AvailabilityZone": one["zone"], "AvailabilityZoneId": one["zoneId"]},
        "SecurityGroups": [{"GroupId": group} for group in data["networkInterfaces"][0]["groups"]],
        "Tags": [{"Key": key, "Value": value} for key, value in one["tags"].items()],
        "SpotInstanceRequestId": "sir-1" if one["lifecycle"] == "spot" else None,
        "CapacityReservationId": one["reservation"],
        "CapacityReservationSpecification": {"CapacityReservationPreference": preference},
    }


def _instances(cloud, args):
    named = [_instance(cloud, key) for key in args.get("InstanceIds", ())]
    found = named or [one for one in cloud.instances(group=None) if _has_tags(one, args)]
    return {"Reservations": [{"Instances": [_described(one)]} for one in found]}


def _terminate(cloud, args):
    for instance in [_instance(cloud, key) for key in args["InstanceIds"]]:
        instances.terminate(cloud, instance, "Karpenter terminated it")
    state = {"CurrentState": {"Name": "shutting-down"}}
    return {"TerminatingInstances": [{"InstanceId": key, **state} for key in args["InstanceIds"]]}


def _create_tags(cloud, args):
    for key in args["Resources"]:
        _instance(cloud, key)["tags"].update({tag["Key"]: tag["Value"] for tag in args["Tags"]})
    return {}


CALLS = {
    "DescribeInstanceTypes": _types,
    "DescribeInstanceTypeOfferings": _offerings,
    "DescribeSpotPriceHistory": _spot_prices,
    "DescribeSubnets": _subnets,
    "DescribeSecurityGroups": _security_groups,
    "DescribeImages": _images,
    "DescribePlacementGroups": _placement_groups,
    "DescribeCapacityReservations": _reservations,
    "DescribeLaunchTemplates": _templates,
    "DescribeInstances": _instances,
    "DescribeInstanceStatus": lambda cloud, args: {},
    "CreateLaunchTemplate": _create_template,
    "DeleteLaunchTemplate": _delete_template,
    "CreateFleet": _create_fleet,
    "TerminateInstances": _terminate,
    "CreateTags": _create_tags,
}
