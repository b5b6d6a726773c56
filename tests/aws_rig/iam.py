"""IAM and KMS. Policies are stored, and only `endpoint` reads one."""

from tests.aws_rig.kind import Kind


class OfRole(Kind):
    def created(self, cloud, resource):
        cloud.get("Role", resource["role"])


KINDS = [
    Kind(
        "Role",
        "{name}",
        "iam::{account}:role/{name}",
        force_new="name namePrefix path",
        auto_name="name",
        conflict="EntityAlreadyExists",
        blocked_by="RolePolicy RolePolicyAttachment InstanceProfile",
    ),
    Kind(
        "Policy",
        "arn:aws:iam::111122223333:policy/{name}",
        "iam::{account}:policy/{name}",
        force_new="name namePrefix path description",
        auto_name="name",
        conflict="EntityAlreadyExists",
        blocked_by="RolePolicyAttachment",
    ),
    OfRole("RolePolicy", "{role}:{name}", force_new="name role", auto_name="name", taggable=False),
    OfRole("RolePolicyAttachment", "{role}/{policyArn}", force_new="*", taggable=False, delete_first=True),
    OfRole(
        "InstanceProfile",
        "{name}",
        "iam::{account}:instance-profile/{name}",
        force_new="name namePrefix path",
        auto_name="name",
    ),
    Kind("Key", "key", "kms:{region}:{account}:key/{id}"),
]
