"""The Kubernetes objects that join pods to AWS: service accounts, and claims on file systems."""

from typing import Any

from rayform.nested import Json
from rayform.plan.kubernetes.objects import manifest
from rayform.spec import aws
from rayform.spec.values import quantity


def service_account(cluster: str, namespace: str) -> Json:
    return manifest("v1", "ServiceAccount", cluster, namespace)


def filesystem_objects(
    name: str, filesystem: aws.Filesystem, namespace: str, source: Any
) -> tuple[Json, Json]:
    """A volume on the CSI `source`, and the claim that is bound to it."""
    volume_name, size = f"{namespace}-{name}", {"storage": quantity(filesystem.size)}
    shared = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    driver = {"efs": "efs.csi.aws.com", "lustre": "fsx.csi.aws.com"}[filesystem.kind]
    volume = {
        **shared,
        "capacity": size,
        "persistentVolumeReclaimPolicy": "Retain",
        "mountOptions": ["tls" if filesystem.kind == "efs" else "flock"],
        "csi": {"driver": driver, **source},
    }
    # Kubernetes refuses to resize a static claim, so its request does not follow the file system.
    request = {"storage": quantity(min(filesystem.size, aws.SMALLEST_LUSTRE))}
    claim = {**shared, "volumeName": volume_name, "resources": {"requests": request}}
    return (
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume_name}, "spec": volume},
        manifest("v1", "PersistentVolumeClaim", name, namespace, spec=claim),
    )
