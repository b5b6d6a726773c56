"""A job on this machine."""

from pathlib import Path

from pulumi import Output, ResourceOptions

from rayform.credentials import Secrets
from rayform.dynamic import Step, encode
from rayform.nested import compact
from rayform.plan import JobPlan
from rayform.plan import job as jobs
from rayform.targets.common.deployed import DeployedCluster, DeployedJob
from rayform.targets.local.component import Home, secret_values
from rayform.targets.local.home import code_folder
from rayform.targets.local.node import NodeSpec
from rayform.targets.local.run import RunProvider


class _Run(Step, module="rayform", name="Run"):
    status: Output[str]


class LocalRayJob(DeployedJob):
    """It runs `on` a cluster, or else starts its own for each run."""

    def __init__(
        self,
        name: str,
        job: JobPlan,
        on: DeployedCluster | None,
        root: Path,
        timeout: float,
        opts: ResourceOptions,
    ) -> None:
        super().__init__("rayform:index:LocalRayJob", name, None, opts)
        home, plan, wanted = Home(name, self).home, job.cluster, job.spec
        tls = None
        if on:
            connection = compact(dashboard=on.dashboard_url, token=on.token)
        else:
            secrets = Secrets(name, plan, self)
            nodes = [
                [NodeSpec.of(plan, group, index, root).model_dump(), secrets.env(group)]
                for group in plan.groups
                for index in range(group.replicas.min)
            ]
            connection, tls = compact(nodes=nodes, token=secrets.token), secrets.tls
        request = {
            "entrypoint": jobs.entrypoint(job, wanted.retries),
            "runtime_env": home.apply(lambda key: jobs.runtime_env(job, str(code_folder(key)))),
        }
        own = {"name": job.name, "home": home, "revision": jobs.revision(job), "request": request}
        order = Output.secret(
            own | connection | compact(schedule=wanted.schedule, time_zone=wanted.time_zone)
        )
        props = {
            "home": home,
            "revision": own["revision"],
            "order": order.apply(encode),
            # A schedule follows its cluster's address and token. A single run is not repeated for them.
            "standing": order.apply(encode) if wanted.schedule else None,
            "tls": tls,
            "secrets": secret_values(plan),
            "folders": [wanted.folder] if wanted.folder else [],
            "wait": wanted.wait,
            "timeout": timeout,
            "status": None,
        }
        run = _Run(RunProvider(), name, props, ResourceOptions(parent=self))
        self.status = Output.unsecret(run.status)
        self.register_outputs({})
