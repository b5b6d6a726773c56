"""A node group's Auto Scaling group: it launches and terminates instances to match the desired size."""

from tests.aws_rig import hardware
from tests.aws_rig.cloud import AwsError


def template_data(cloud, group):
    if not (template := group.get("launchTemplate")):
        return {}
    return cloud.get("LaunchTemplateVersion", f"{template['id']}:{template['version']}")["data"]


def types_of(group, data):
    return group.get("instanceTypes") or [data.get("instanceType", "t3.medium")]


def reservation_of(data):
    target = data.get("capacityReservationSpecification", {}).get("capacityReservationTarget", {})
    return target.get("capacityReservationId")


def _has_room(cloud, subnet, instance_type, reservation_id):
    zone = subnet["availabilityZoneId"]
    if reservation_id:
        reservation = cloud.find("CapacityReservation", reservation_id) or {}
        if reservation.get("instanceType") != instance_type or reservation.get("state", "active") != "active":
            return False
        is_here = reservation["availabilityZone"] == subnet["availabilityZone"]
        return is_here and len(cloud.instances(reservation=reservation_id)) < reservation["instanceCount"]
    limits = cloud.state["capacity"]
    running = {
        instance_type: cloud.instances(type=instance_type),
        f"{instance_type}@{zone}": cloud.instances(type=instance_type, zoneId=zone),
    }
    is_offered = (instance_type, zone) in hardware.offerings(subnet["region"])
    return is_offered and all(len(running[key]) < limits[key] for key in running if key in limits)


def launch(cloud, group):
    """Starts one instance of the first type for which EC2 has capacity."""
    data = template_data(cloud, group)
    subnets = [cloud.get("Subnet", subnet_id) for subnet_id in group["subnetIds"]]
    subnet = min(subnets, key=lambda one: len(cloud.instances(group=group["id"], subnet=one["id"])))
    types, reservation = types_of(group, data), reservation_of(data)
    chosen = next((name for name in types if _has_room(cloud, subnet, name, reservation)), None)
    if chosen is None:
        raise AwsError(
            "AsgInstanceLaunchFailures",
            "Could not launch instances. InsufficientInstanceCapacity - We currently do not have sufficient "
            f"{types[0]} capacity in the Availability Zone you requested ({subnet['availabilityZone']}).",
        )
    instance_id = cloud.new_id("i")
    cloud.state["instances"][instance_id] = {
        "id": instance_id,
        "cluster": group["clusterName"],
        "group": group["id"],
        "groupName": group["nodeGroupName"],
        "type": chosen,
        "amiType": cloud.get("Ami", data["imageId"])["builtOn"] if "imageId" in data else group["amiType"],
        "region": subnet["region"],
        "zone": subnet["availabilityZone"],
        "zoneId": subnet["availabilityZoneId"],
        "subnet": subnet["id"],
        "reservation": reservation,
        "template": data,
    }


def terminate(cloud, instance, reason):
    del cloud.state["instances"][instance["id"]]
    summary = {key: instance[key] for key in ("id", "groupName", "type", "zoneId")}
    cloud.state["stopped"].append({**summary, "reason": reason})


def match_desired_size(cloud, group):
    """Returns the error that kept an instance from launching, if any did."""
    desired, running = group["scalingConfig"]["desiredSize"], cloud.instances(group=group["id"])
    for instance in running[: max(len(running) - desired, 0)]:
        terminate(cloud, instance, f"the desired size went down to {desired}")
    try:
        for _ in range(desired - len(running)):
            launch(cloud, group)
    except AwsError as error:
        return error
    return None
