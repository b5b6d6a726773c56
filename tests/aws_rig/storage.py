"""S3, EFS and FSx for Lustre."""

from tests.aws_rig.cloud import AwsError
from tests.aws_rig.kind import Kind


class MountTarget(Kind):
    def create(self, cloud, target):
        cloud.get("FileSystem", target["fileSystemId"])
        target["availabilityZoneId"] = cloud.get("Subnet", target["subnetId"])["availabilityZoneId"]
        super().create(cloud, target)


class Lustre(Kind):
    """After terraform-provider-aws's lustre_file_system.go, and the FSx API's `StorageCapacity`."""

    def replaces(self, path, old, new):
        if path == "storageCapacity":
            return not isinstance(new[path], int) or new[path] < old[path]
        return super().replaces(path, old, new)

    def created(self, cloud, filesystem):
        self._check_size(filesystem["storageCapacity"])
        filesystem["dnsName"] = f"{filesystem['id']}.fsx.{filesystem['region']}.amazonaws.com"
        filesystem["mountName"] = filesystem["id"][-8:]
        filesystem["vpcId"] = cloud.get("Subnet", filesystem["subnetIds"])["vpcId"]
        # The API's default for PERSISTENT_2 without a metadata configuration.
        filesystem.setdefault("fileSystemTypeVersion", "2.12")

    def update(self, cloud, live, changes, minutes):
        self._check_size(changes.get("storageCapacity", 1200))
        super().update(cloud, live, changes, minutes)

    @staticmethod
    def _check_size(gib):
        if gib != 1200 and gib % 2400:
            raise AwsError("BadRequest", "The storage capacity must be 1200 or a multiple of 2400.")


class Link(Kind):
    def created(self, cloud, link):
        cloud.get("LustreFileSystem", link["fileSystemId"])
        cloud.get("Bucket", link["dataRepositoryPath"].split("/")[2])


KINDS = [
    Link(
        "DataRepositoryAssociation",
        "dra",
        force_new="fileSystemId fileSystemPath dataRepositoryPath",
        sticky="s3.autoExportPolicy s3.autoImportPolicy",
        unique="fileSystemId fileSystemPath",
        conflict="BadRequest",
    ),
    Kind(
        "Bucket",
        "{bucket}",
        "s3:::{bucket}",
        force_new="bucket",
        auto_name="bucket",
        conflict="BucketAlreadyOwnedByYou",
        takes_along="BucketPublicAccessBlock BucketLifecycleConfiguration "
        "BucketServerSideEncryptionConfiguration",
    ),
    Kind("BucketServerSideEncryptionConfiguration", "{bucket}", force_new="bucket", taggable=False),
    Kind("BucketLifecycleConfiguration", "{bucket}", force_new="bucket", taggable=False),
    Kind("BucketPublicAccessBlock", "{bucket}", force_new="bucket", taggable=False),
    Kind(
        "FileSystem",
        "fs",
        "elasticfilesystem:{region}:{account}:file-system/{id}",
        force_new="encrypted kmsKeyId performanceMode",
        blocked_by="MountTarget",
        takes_along="AccessPoint",
    ),
    Kind("AccessPoint", "fsap", "elasticfilesystem:{region}:{account}:access-point/{id}", force_new="*"),
    MountTarget(
        "MountTarget",
        "fsmt",
        force_new="fileSystemId subnetId",
        taggable=False,
        unique="fileSystemId availabilityZoneId",
        conflict="MountTargetConflict",
    ),
    Lustre(
        "LustreFileSystem",
        "fs",
        "fsx:{region}:{account}:file-system/{id}",
        force_new="deploymentType subnetIds securityGroupIds storageType kmsKeyId fileSystemTypeVersion",
        sticky="fileSystemTypeVersion",
    ),
]
