"""The Kubernetes objects that join pods to AWS: service accounts, and claims on file systems."""

from typing import Any

from rayform.plan.kubernetes.objects import manifest
from rayform.spec import aws
from rayform.spec.values import quantity
from rayform.support.nested import Json

SOURCE_ANNOTATION = "rayform.io/source"
DRIVERS = {"efs": "efs.csi.aws.com", "lustre": "fsx.csi.aws.com", "s3": "s3.csi.aws.com"}
# Mountpoint shows every file with one owner and mode. IAM decides who may write.
_MOUNTPOINT_OPTIONS = ("allow-other", "allow-delete", "allow-overwrite", "dir-mode=0777", "file-mode=0666")


def service_account(cluster: str, namespace: str) -> Json:
    return manifest("v1", "ServiceAccount", cluster, namespace)


def volume_name(name: str, target: aws.AwsTarget) -> str:
    return f"{target.namespace}-{name}"


def given_source(name: str, target: aws.AwsTarget) -> Json | None:
    """The CSI source of a file system that rayform does not create."""
    given = target.filesystems[name]
    if given.kind == "s3":
        attributes = {"bucketName": given.bucket, "authenticationSource": "pod", "stsRegion": target.region}
        return {"volumeHandle": volume_name(name, target), "volumeAttributes": attributes}
    if not given.existing:
        return None
    if given.kind == "efs":
        return {"volumeHandle": "::".join(filter(None, (given.existing, given.access_point)))}
    attributes = {
        "dnsname": f"{given.existing}.fsx.{target.region}.amazonaws.com",
        "mountname": given.mount_name,
    }
    return {"volumeHandle": given.existing, "volumeAttributes": attributes}


def source_text(given: aws.Filesystem) -> str | None:
    """Names what a volume mounts, unless rayform creates that."""
    parts = (
        (given.bucket, given.prefix)
        if given.kind == "s3"
        else (given.existing, given.access_point, given.mount_name)
    )
    return "/".join(filter(None, parts)) or None


def filesystem_objects(name: str, target: aws.AwsTarget, source: Any) -> tuple[Json, Json]:
    """A volume on the CSI `source`, and the claim that is bound to it."""
    filesystem = target.filesystems[name]
    shared: Json = {"accessModes": ["ReadWriteMany"]}
    folder = [f"prefix {filesystem.prefix}/"] if filesystem.prefix else []
    options = {
        "efs": ["tls"],
        "lustre": ["flock"],
        "s3": [*_MOUNTPOINT_OPTIONS, f"region {target.region}", *folder],
    }
    volume = {
        **shared,
        "capacity": {"storage": quantity(filesystem.size)},
        "persistentVolumeReclaimPolicy": "Retain",
        "mountOptions": options[filesystem.kind],
        "csi": {"driver": DRIVERS[filesystem.kind], **source},
    }
    metadata: Json = {"name": volume_name(name, target)}
    if text := source_text(filesystem):
        metadata["annotations"] = {SOURCE_ANNOTATION: text}
    # Kubernetes refuses to resize a static claim, so its request does not follow the file system.
    request = {"storage": quantity(min(filesystem.size, aws.SMALLEST_LUSTRE))}
    # The empty class is the claim's alone. The API server drops a volume's, which then conflicts with itself.
    claim = {**shared, "storageClassName": "", "volumeName": metadata["name"]}
    claim["resources"] = {"requests": request}
    return (
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": volume},
        manifest("v1", "PersistentVolumeClaim", name, target.namespace, spec=claim),
    )
