"""What the gate must find in a cluster: the part of the plan that can be seen from inside it."""

from pydantic import BaseModel

from rayform import spec
from rayform.plan.model import ClusterPlan, GroupPlan
from rayform.plan.rules import CUSTOM_RESOURCES


class GroupExpectation(BaseModel):
    min: int
    max: int
    resources: dict[str, float]
    """Ray's resources on each node: CPU, GPU and the custom ones."""
    gpu_vendor: str = "nvidia"
    labels: dict[str, str] = {}
    env: dict[str, str] = {}
    secret_env: list[str] = []
    start_params: dict[str, str] = {}
    efas: int = 0
    zones: list[str] = []
    all_reduce: bool = False


class Expectation(BaseModel):
    """With every default, it stands for a cluster that was made by other means."""

    groups: dict[str, GroupExpectation] = {}
    ray_version: str | None = None
    version_is_binding: bool = False
    auth: bool | None = None
    mounts: dict[str, bool] = {}
    """Each path, and whether it is read-only."""
    exposed: dict[str, int | None] = {}
    """Each exposed port, and the node port that was asked for it."""


def expect(cluster: ClusterPlan) -> Expectation:
    return Expectation(
        groups={group.name: _group(group) for group in cluster.groups},
        ray_version=cluster.ray_version,
        version_is_binding=cluster.version_is_known,
        auth=cluster.auth,
        mounts={path: mount.read_only for path, mount in sorted(cluster.spec.mounts.items())},
    )


def _group(group: GroupPlan) -> GroupExpectation:
    resources = {"CPU": group.number("num-cpus") or 0.0, "GPU": group.number("num-gpus") or 0.0}
    efas = group.shape.efas if group.shape else 0
    wanted = group.spec.all_reduce if isinstance(group.spec, spec.Workers) else False
    return GroupExpectation(
        min=group.replicas.min,
        max=group.replicas.max,
        resources=resources | CUSTOM_RESOURCES.validate_json(group.start_params.get("resources", "{}")),
        gpu_vendor=group.gpu_vendor,
        labels=dict(sorted(group.spec.labels.items())),
        env=group.env,
        secret_env=list(group.secret_env),
        start_params=group.start_params,
        efas=efas,
        zones=list(group.shape.zones) if group.shape else [],
        all_reduce=bool(efas if wanted is None else wanted),
    )
