"""What an instance becomes when it boots: the settings of amazon-eks-ami's nodeadm, and its user data."""

import base64
import email
import re
from dataclasses import dataclass
from functools import cached_property

import yaml
from kubernetes.utils import parse_quantity

from tests.aws_rig.hardware import InstanceType

MI, GI = 2**20, 2**30
_EFFECTS = {"NO_SCHEDULE": "NoSchedule", "NO_EXECUTE": "NoExecute", "PREFER_NO_SCHEDULE": "PreferNoSchedule"}
# The boot partitions and XFS's log, which a node does not count as its disk.
_DISK_OVERHEAD = 76 * MI


def taints_of(group):
    return [{**taint, "effect": _EFFECTS[taint["effect"]]} for taint in group.get("taints") or []]


@dataclass(frozen=True)
class Bootstrap:
    machine: InstanceType
    template: dict
    """The data of the launch template."""
    ami_type: str

    @classmethod
    def of(cls, instance):
        return cls(InstanceType(instance["type"]), instance["template"], instance["amiType"])

    def _user_data(self, content_type):
        message = email.message_from_bytes(base64.b64decode(self.template.get("userData", "")))
        return [part.get_payload() for part in message.walk() if part.get_content_type() == content_type]

    @cached_property
    def node_config(self):
        parts = self._user_data("application/node.eks.aws")
        return {key: value for part in parts for key, value in yaml.safe_load(part)["spec"].items()}

    @cached_property
    def kubelet(self):
        """nodeadm's defaults, with the user's settings merged in as the kubelet merges a drop-in file."""
        network, cpus = self.machine.network, self.machine.cpus
        interfaces = network["NetworkCards"][0]["MaximumNetworkInterfaces"]
        most_pods = interfaces * (network["Ipv4AddressesPerInterface"] - 1) + 2
        steps = ((0, 1, 60), (1, 2, 10), (2, 4, 5), (4, cpus, 2.5))
        millicores = sum(int(max(min(cpus, end) - start, 0) * each) for start, end, each in steps)
        reserved = {
            "cpu": f"{millicores}m",
            "memory": f"{11 * most_pods + 255}Mi",
            "ephemeral-storage": "1Gi",
        }
        settings = {
            "maxPods": most_pods,
            "kubeReserved": reserved,
            "systemReserved": {},
            "evictionHard": {
                "memory.available": "100Mi",
                "nodefs.available": "10%",
                "nodefs.inodesFree": "5%",
            },
        }
        for key, value in self.node_config.get("kubelet", {}).get("config", {}).items():
            settings[key] = settings.get(key, {}) | value if isinstance(value, dict) else value
        return settings

    @property
    def huge_pages(self):
        """The scripts of the user data do not run here. This is the one setting that is read from them."""
        counts = re.findall(r"vm\.nr_hugepages=(\d+)", "".join(self._user_data("text/x-shellscript")))
        return int(counts[-1]) if counts else 0

    @property
    def disk_bytes(self):
        """The size of the file system that holds /var/lib/kubelet."""
        strategy = self.node_config.get("instance", {}).get("localStorage", {}).get("strategy")
        disks = {one["deviceName"]: one["ebs"] for one in self.template.get("blockDeviceMappings", [])}
        root = int(disks.get("/dev/xvda", {}).get("volumeSize", 20)) * GI
        return ((strategy == "RAID0" and self.machine.nvme_bytes) or root) - _DISK_OVERHEAD

    @property
    def gpus(self):
        """Only the NVIDIA AMI has their driver."""
        return self.machine.nvidia_gpus if "NVIDIA" in self.ami_type else 0

    @property
    def efas(self):
        return sum(
            "efa" in one.get("interfaceType", "") for one in self.template.get("networkInterfaces", [])
        )

    def allocatable(self):
        """What the kubelet and the device plugins would report, in cores, bytes and devices."""

        def less_reserves(resource, capacity, signal):
            reserves = (self.kubelet[key].get(resource, 0) for key in ("kubeReserved", "systemReserved"))
            margin = self.kubelet["evictionHard"].get(signal, "0")
            margin = capacity * parse_quantity(margin[:-1]) / 100 if "%" in margin else parse_quantity(margin)
            return capacity - sum(map(parse_quantity, reserves)) - margin

        huge = self.huge_pages * 2 * MI
        return {
            "cpu": less_reserves("cpu", self.machine.cpus, None),
            "memory": less_reserves("memory", self.machine.memory_mib * MI, "memory.available") - huge,
            "ephemeral-storage": int(less_reserves("ephemeral-storage", self.disk_bytes, "nodefs.available")),
            "hugepages-2Mi": huge,
            "pods": self.kubelet["maxPods"],
            "nvidia.com/gpu": self.gpus,
            "vpc.amazonaws.com/efa": self.efas,
        }


def labels_of(instance, group):
    """The group's labels, and those that EKS and its cloud controller add."""
    of_group = {"nodegroup": group.get("nodeGroupName"), "capacityType": group.get("capacityType")}
    return {
        **(group.get("labels") or {}),
        **{f"eks.amazonaws.com/{key}": value for key, value in of_group.items() if value},
        "node.kubernetes.io/instance-type": instance["type"],
        "topology.kubernetes.io/region": instance["region"],
        "topology.kubernetes.io/zone": instance["zone"],
        "topology.k8s.aws/zone-id": instance["zoneId"],
    }
