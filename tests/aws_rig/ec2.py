"""EC2's networks and launch templates, after terraform-provider-aws's internal/service/ec2."""

import base64
from ipaddress import IPv4Network

from tests.aws_rig import hardware
from tests.aws_rig.cloud import AwsError
from tests.aws_rig.kind import Kind

# These belong to the template. A change of any other attribute makes a new version.
_NOT_VERSIONED = {
    *("id", "arn", "region", "name", "namePrefix", "tags", "tagsAll"),
    *("defaultVersion", "latestVersion", "updateDefaultVersion"),
}


def ranges_of(cloud, vpc_id):
    added = cloud.all("VpcIpv4CidrBlockAssociation", vpcId=vpc_id)
    return [block["cidrBlock"] for block in (cloud.get("Vpc", vpc_id), *added)]


class Subnet(Kind):
    def created(self, cloud, subnet):
        own, zone = IPv4Network(subnet["cidrBlock"]), subnet["availabilityZoneId"]
        if not any(own.subnet_of(IPv4Network(block)) for block in ranges_of(cloud, subnet["vpcId"])):
            raise AwsError("InvalidSubnet.Range", f"The CIDR '{own}' is invalid.")
        for other in cloud.all("Subnet", vpcId=subnet["vpcId"]):
            if other is not subnet and own.overlaps(IPv4Network(other["cidrBlock"])):
                raise AwsError("InvalidSubnet.Conflict", f"The CIDR '{own}' conflicts with another subnet")
        if zone not in {offered for _, offered in hardware.offerings(subnet["region"])}:
            raise AwsError("InvalidParameterValue", f"Value ({zone}) for availabilityZoneId is invalid.")
        subnet["availabilityZone"] = hardware.zone_name(subnet["region"], zone)


class CidrBlock(Kind):
    def delete(self, cloud, block):
        for subnet in cloud.all("Subnet", vpcId=block["vpcId"]):
            if IPv4Network(subnet["cidrBlock"]).overlaps(IPv4Network(block["cidrBlock"])):
                raise AwsError("InvalidCidrBlock.InUse", f"{subnet['id']} is in {block['cidrBlock']}.")
        super().delete(cloud, block)


class InternetGateway(Kind):
    def delete(self, cloud, gateway):
        for subnet in cloud.all("Subnet", vpcId=gateway["vpcId"]):
            if cloud.all("NatGateway", subnetId=subnet["id"]):
                raise AwsError("DependencyViolation", f"{gateway['vpcId']} has mapped public addresses.")
        super().delete(cloud, gateway)


class LaunchTemplate(Kind):
    """Each version is kept as a `LaunchTemplateVersion` with the ID `<template>:<number>`."""

    def unknown_in_preview(self, changed):
        # The provider also plans this for a change of the template's own tags, which makes no version.
        quiet = {"name", "namePrefix", "description", "defaultVersion", "updateDefaultVersion"}
        return ["latestVersion"] if changed is None or set(changed) - quiet else []

    def created(self, cloud, template):
        template.update(defaultVersion=1, latestVersion=0)
        self._add_version(cloud, template)

    def update(self, cloud, live, changes, minutes):
        if set(changes) - _NOT_VERSIONED:
            self._add_version(cloud, live, changes)
        super().update(cloud, live, changes, minutes)

    def _add_version(self, cloud, template, changes=None):
        attributes = template | (changes or {})
        data = {key: value for key, value in attributes.items() if value and key not in _NOT_VERSIONED}
        if len(base64.b64decode(data.get("userData", ""))) > 16384:
            raise AwsError("InvalidUserData.Malformed", "User data is limited to 16384 bytes.")
        template["latestVersion"] += 1
        version_id = f"{template['id']}:{template['latestVersion']}"
        cloud.put("LaunchTemplateVersion", {"id": version_id, "template": template["id"], "data": data})


def _arn(kind):
    return f"ec2:{{region}}:{{account}}:{kind}/{{id}}"


_IN_SUBNETS = "Instance Cluster NatGateway VpcEndpoint LustreFileSystem MountTarget"
_RULE = "securityGroupId ipProtocol fromPort toPort cidrIpv4 referencedSecurityGroupId"

KINDS = [
    Kind(
        "Vpc",
        "vpc",
        _arn("vpc"),
        force_new="cidrBlock",
        blocked_by="Subnet SecurityGroup RouteTable InternetGateway VpcEndpoint",
        takes_along="VpcIpv4CidrBlockAssociation DefaultSecurityGroup",
    ),
    CidrBlock("VpcIpv4CidrBlockAssociation", "vpc-cidr-assoc", force_new="*", taggable=False),
    Subnet(
        "Subnet",
        "subnet",
        _arn("subnet"),
        force_new="vpcId cidrBlock availabilityZoneId",
        blocked_by=_IN_SUBNETS,
        takes_along="RouteTableAssociation",
    ),
    Kind("RouteTable", "rtb", _arn("route-table"), "vpcId", takes_along="Route RouteTableAssociation"),
    Kind(
        "RouteTableAssociation",
        "rtbassoc",
        force_new="subnetId",
        taggable=False,
        unique="subnetId",
        conflict="Resource.AlreadyAssociated",
    ),
    Kind(
        "Route",
        "r-{routeTableId}_{destinationCidrBlock}",
        force_new="routeTableId destinationCidrBlock",
        taggable=False,
        conflict="RouteAlreadyExists",
    ),
    InternetGateway("InternetGateway", "igw", _arn("internet-gateway")),
    Kind("Eip", "eipalloc", force_new="domain", blocked_by="NatGateway"),
    Kind("NatGateway", "nat", force_new="subnetId allocationId"),
    Kind("VpcEndpoint", "vpce", _arn("vpc-endpoint"), force_new="vpcId serviceName vpcEndpointType"),
    Kind("VpcPeeringConnection", "pcx", force_new="vpcId peerVpcId peerRegion"),
    Kind("VpcPeeringConnectionAccepter", "{vpcPeeringConnectionId}", force_new="vpcPeeringConnectionId"),
    Kind("DefaultSecurityGroup", "sg", force_new="vpcId"),
    Kind(
        "SecurityGroup",
        "sg",
        _arn("security-group"),
        force_new="name namePrefix description vpcId",
        sticky="ingress egress",
        auto_name="name",
        unique="vpcId name",
        conflict="InvalidGroup.Duplicate",
        blocked_by=_IN_SUBNETS,
        takes_along="SecurityGroupIngressRule SecurityGroupEgressRule",
    ),
    *(
        Kind(name, "sgr", force_new="securityGroupId", unique=_RULE, conflict="InvalidPermission.Duplicate")
        for name in ("SecurityGroupIngressRule", "SecurityGroupEgressRule")
    ),
    Kind(
        "PlacementGroup",
        "{name}",
        _arn("placement-group"),
        force_new="*",
        auto_name="name",
        conflict="InvalidPlacementGroup.Duplicate",
        blocked_by="Instance",
    ),
    Kind(
        "CapacityReservation",
        "cr",
        _arn("capacity-reservation"),
        force_new="instanceType instancePlatform availabilityZone instanceMatchCriteria",
    ),
    # Its `builtOn` is the type of EKS's AMI whose drivers it has.
    Kind("Ami", "ami", defaults={"architecture": "x86_64", "rootDeviceName": "/dev/xvda"}),
    LaunchTemplate(
        "LaunchTemplate",
        "lt",
        _arn("launch-template"),
        force_new="name namePrefix",
        auto_name="name",
        unique="region name",
        conflict="InvalidLaunchTemplateName.AlreadyExistsException",
        takes_along="LaunchTemplateVersion",
    ),
]
