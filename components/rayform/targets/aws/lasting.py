"""Names a Lustre file system that has left its stack, for as long as it exists."""

import json

from rayform.dynamic import Props
from rayform.findings import RayformError
from rayform.targets.aws.aws_cli import aws_cli
from rayform.targets.common.lasting import DataProvider


def exists(file_system: str, region: str, profile: str | None) -> bool:
    """It is taken to exist unless FSx says that it does not."""
    try:
        aws_cli(region, profile, "fsx", "describe-file-systems", "--file-system-ids", file_system)
    except RayformError as error:
        return "FileSystemNotFound" not in str(error)
    return True


class LeftLustreProvider(DataProvider):
    def described(self, props: Props) -> str | None:
        return super().described(props) if exists(props["name"], **json.loads(props["where"])) else None
