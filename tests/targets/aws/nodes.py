"""What a node of a recorded node group would look like to Kubernetes."""

from tests.aws_rig.bootstrap import Bootstrap, taints_of
from tests.aws_rig.hardware import InstanceType
from tests.aws_rig.workloads import room_beside_daemons
from tests.targets.aws.recording import of_kind


def node_of(resources, group):
    """What the kubelet and the device plugins would report, less what DaemonSets take."""
    (template,) = [t.inputs for t in of_kind(resources, "LaunchTemplate") if t.name == group.name]
    machine = InstanceType(template.get("instanceType") or group.inputs["instanceTypes"][0])
    room = room_beside_daemons(Bootstrap(machine, template, group.inputs["amiType"]))
    (subnet,) = [s for s in of_kind(resources, "Subnet") if s.address + ".id" in group.inputs["subnetIds"][0]]
    labels = {**group.inputs["labels"], "topology.k8s.aws/zone-id": subnet.inputs["availabilityZoneId"]}
    return (
        {name: str(amount).removesuffix(".0") for name, amount in room.items()},
        labels,
        taints_of(group.inputs),
    )
