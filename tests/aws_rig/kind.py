"""The default behaviour of a kind of resource, which each service can override."""

import re
from dataclasses import dataclass, field

from tests.aws_rig.cloud import ACCOUNT_ID, AwsError, strings_in

_ID_KINDS = {
    "vpc": "Vpc",
    "subnet": "Subnet",
    "sg": "SecurityGroup",
    "rtb": "RouteTable",
    "igw": "InternetGateway",
    "nat": "NatGateway",
    "eipalloc": "Eip",
    "lt": "LaunchTemplate",
}


@dataclass
class Kind:
    """The fields that hold paths, such as `launchTemplate.id`, separate them with spaces."""

    name: str
    id: str
    """A prefix such as `vpc`, or a format of the attributes such as `{clusterName}:{addonName}`."""
    arn: str = ""
    """A format of the attributes, after `arn:aws:`."""
    force_new: str = ""
    """The paths whose change replaces the resource. `*` stands for all but the tags."""
    sticky: str = ""
    """The paths that are optional and computed: leaving one out keeps its value."""
    defaults: dict = field(default_factory=dict)
    auto_name: str = ""
    """The attribute that Pulumi makes up when it is not given."""
    taggable: bool = True
    unique: str = ""
    """The attributes that together must be unique among resources of this kind."""
    conflict: str = ""
    """The error for a duplicate. Without one, creating a resource with the same ID overwrites the first."""
    blocked_by: str = ""
    """The kinds that keep this resource from being deleted while they name it."""
    takes_along: str = ""
    """The kinds that are deleted with this resource if they name it."""
    delete_first: bool = False

    def problems(self, inputs):
        """What the provider's schema refuses before any call: pairs of an attribute and a reason."""
        return ()

    def replaces(self, path, old, new):
        if self.force_new == "*":
            return path.partition(".")[0] not in ("tags", "tagsAll")
        forced = ("region", *self.force_new.split())
        return any(f"{path}.".startswith(f"{one}.") or one.startswith(f"{path}.") for one in forced)

    def unknown_in_preview(self, changed):
        """The computed paths that a preview cannot know. `changed` is None for a new resource."""
        return ()

    def create(self, cloud, resource):
        if self.auto_name and (prefix := resource.get(f"{self.auto_name}Prefix")):
            resource[self.auto_name] = prefix + cloud.new_id("")[1:]
        self._check_references(cloud, resource)
        resource.setdefault("id", self.id.format(**resource) if "{" in self.id else cloud.new_id(self.id))
        same = {key: resource.get(key) for key in self.unique.split()} or {"id": resource["id"]}
        if self.conflict and cloud.all(self.name, **same):
            raise AwsError(self.conflict, f"The {self.name} with {same} already exists.")
        if self.arn:
            resource["arn"] = "arn:aws:" + self.arn.format(account=ACCOUNT_ID, **resource)
        self.created(cloud, cloud.put(self.name, resource))

    def created(self, cloud, resource):
        """Checks the new resource, and adds what the service computes."""

    def update(self, cloud, live, changes, minutes):
        """`changes` has each attribute that differs from Pulumi's state, whole. Others are not sent."""
        self._check_references(cloud, changes)
        live.update(changes)

    def delete(self, cloud, resource):
        if users := self._naming(cloud, resource, self.blocked_by):
            kind, user = users[0]
            raise AwsError("DependencyViolation", f"{resource['id']} is in use by {kind} {user['id']}.")
        for kind, part in self._naming(cloud, resource, self.takes_along):
            cloud.remove(kind, part["id"])
        cloud.remove(self.name, resource["id"])

    def wait(self, account, resource_id):
        """Waits for the effects of a call outside the account, such as nodes joining Kubernetes."""

    @staticmethod
    def _naming(cloud, resource, kinds):
        names = {resource["id"], resource.get("arn")}
        return [
            (kind, other)
            for kind in kinds.split()
            for other in (cloud.instances() if kind == "Instance" else cloud.all(kind))
            if names & strings_in({key: value for key, value in other.items() if "tags" not in key})
        ]

    @staticmethod
    def _check_references(cloud, attributes):
        for text in strings_in({key: value for key, value in attributes.items() if key != "id"}):
            match = re.fullmatch("([a-z]+)-[0-9a-f]+", text)
            if match and (kind := _ID_KINDS.get(match[1])) and not cloud.find(kind, text):
                raise AwsError(f"Invalid{kind}ID.NotFound", f"The ID '{text}' does not exist.")
