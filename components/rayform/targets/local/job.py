"""A job on this machine."""

from pathlib import Path

from pulumi import Output, ResourceOptions

from rayform.plan import JobPlan
from rayform.plan import job as jobs
from rayform.steps.credentials import Secrets
from rayform.steps.provider import Step, encode
from rayform.support.nested import compact
from rayform.targets.common.deployed import DeployedCluster, DeployedJob
from rayform.targets.local.component import ClusterFolder, secret_values
from rayform.targets.local.node import NodeSpec
from rayform.targets.local.run import RunProvider


class _Run(Step, module="rayform", name="Run"):
    status: Output[str]


class LocalRayJob(DeployedJob):
    """A job that runs `on` a cluster of the stack, or else starts its own cluster for each run."""

    def __init__(
        self,
        name: str,
        job: JobPlan,
        on: DeployedCluster | None,
        root: Path,
        timeout: float,
        opts: ResourceOptions,
    ) -> None:
        self._register("LocalRayJob", name, job.spec, opts)
        cluster_id, plan, settings = ClusterFolder(name, self).home, job.cluster, job.spec
        tls, token = None, on.token if on else None
        if on:
            connection = compact(on=None if on.dashboard_url is None else on.access["home"])
        else:
            secrets = Secrets(name, plan, self)
            nodes = [
                [NodeSpec.of(plan, group, index, root).model_dump(), secrets.env(group)]
                for group in plan.groups
                for index in range(group.replicas.min)
            ]
            connection, tls, token = compact(nodes=nodes), secrets.tls, secrets.token
        own = {"name": job.name, "revision": jobs.revision(job), "order": jobs.order(job).dump()}
        schedule = compact(schedule=settings.schedule, time_zone=settings.time_zone)
        job_request = Output.secret(own | connection | schedule).apply(encode)
        props = {
            "home": cluster_id,
            "revision": own["revision"],
            "order": job_request,
            # A change to the cluster restarts a schedule, but does not repeat a single run.
            "standing": job_request if settings.schedule else None,
            "tls": tls,
            "secrets": Output.all(secret_values(plan), token).apply(
                lambda both: [*both[0], *filter(None, both[1:])]
            ),
            "folders": [settings.folder] if settings.folder else [],
            "wait": settings.wait,
            "timeout": timeout,
            "status": None,
        }
        run = _Run(RunProvider(), name, props, ResourceOptions(parent=self))
        self.status = Output.unsecret(run.status)
        self.record(job.name, {"kind": "local", "home": cluster_id, "scheduled": bool(settings.schedule)})
