"""What a stack file may say, as frozen models. Pure: no Pulumi, no network, no clock."""

from rayform.spec.aws import AwsPool, AwsTarget, Eks, Network
from rayform.spec.cluster import HEAD, Cluster, Exposure, Mount, NewClaim
from rayform.spec.group import Group, Head, Replicas, Workers
from rayform.spec.stack import Stack
from rayform.spec.target import KubernetesTarget, LocalTarget, Operator, Pool
from rayform.spec.verify import Pipeline, Thresholds, Verify

__all__ = [
    "HEAD",
    "AwsPool",
    "AwsTarget",
    "Cluster",
    "Eks",
    "Exposure",
    "Group",
    "Head",
    "KubernetesTarget",
    "LocalTarget",
    "Mount",
    "Network",
    "NewClaim",
    "Operator",
    "Pipeline",
    "Pool",
    "Replicas",
    "Stack",
    "Thresholds",
    "Verify",
    "Workers",
]
