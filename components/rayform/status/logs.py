"""Finds the log that a name stands for: a job's, a run's, an application's or a node's."""

import codecs
import contextlib
import queue
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from rayform import targets
from rayform.dashboard.client import DashboardClient, LiveNode
from rayform.findings import RayformError, suggest
from rayform.plan import ClusterPlan, ServicePlan
from rayform.status.deployed import DeployedStack
from rayform.status.lines import Emit, Lines
from rayform.status.runs import find_runs
from rayform.targets.common.runs import Run, RunList

_SHORTEST_ID = 6
# The most files that are read at once. Each takes a connection.
_MOST_FILES = 32


class NoSuchLog(RayformError):
    pass


@dataclass(frozen=True)
class LogReader:
    stack: DeployedStack
    emit: Emit
    tail: int | None = None
    follow: bool = False
    files: str | None = None
    """A pattern for the files in a node's log folder."""

    def read(self, name: str) -> None:
        plan, (owner, _, own) = self.stack.plan, name.rpartition("/")
        is_group = any(own == group.name for cluster in plan.standing for group in cluster.members)
        is_served = any(name in (service.name, *service.spec.applications) for service in plan.services)
        is_job, errors = name in (job.name for job in plan.jobs), list[str]()
        found, runs = (
            find_runs(self.stack, name, errors)
            if is_job or not (owner or is_group or is_served)
            else ([], [])
        )
        if found:
            return self._run(*found[-1])
        if is_job:
            raise RayformError("\n".join(errors) or f"Job {name} has no run yet.")
        applications = [
            (service, key)
            for service in plan.services
            for key in service.spec.applications
            if name in (service.name, key, f"{service.name}/{key}")
        ]
        if len({service.name for service, _ in applications}) > 1:
            raise NoSuchLog(f"Several services have {name}. Write it like {applications[0][0].name}/{name}.")
        if applications:
            return self._applications(applications[0][0], [key for _, key in applications])
        clusters = [cluster for cluster in plan.all_clusters if owner in ("", cluster.name)]
        with_group = [c for c in clusters if c.owner != "job" and own in (group.name for group in c.members)]
        if len(with_group) > 1:
            raise NoSuchLog(f"Several clusters have a group {own}. Write it like {with_group[0].name}/{own}.")
        if not any(self._node(cluster, own, errors) for cluster in with_group or clusters):
            if errors:
                raise RayformError("\n".join(errors))
            known = [
                *(job.name for job in plan.jobs),
                *(run.name or run.id for _, run in runs),
                *(key for s in plan.services for key in s.spec.applications),
            ]
            known += [group.name for cluster in plan.standing for group in cluster.members]
            raise NoSuchLog(f"There is no job, run, application or node {name}. {suggest(name, known)}")
        return None

    def _run(self, runs: RunList, run: Run) -> None:
        with contextlib.closing(Lines(run.id, self.emit)) as lines:
            runs.write_log(run, lines.write, self.follow, self.tail)

    def _applications(self, service: ServicePlan, names: list[str]) -> None:
        with self.stack.dashboard(service.cluster) as client:
            running, alive = (
                client.serve_status().applications,
                {node.node_id for node in client.live_nodes()},
            )
            files = []
            for name in names:
                if not (application := running.get(name)):
                    raise RayformError(
                        f"Serve does not run {name}. Run `pulumi up --stack {self.stack.name}`."
                    )
                # An application that does not start has no replica, and its traceback is in these messages.
                for message in application.messages():
                    Lines(name, self.emit).write(f"{message}\n")
                for deployment in application.deployments.values():
                    replicas = (*deployment.recent_dead_replicas[-1:], *deployment.replicas)
                    files += [
                        (r.node_id, r.log_file_path.lstrip("/"))
                        for r in replicas
                        if r.node_id in alive and r.log_file_path
                    ]
            self._read_files(client, [(str(node), file) for node, file in files])

    def _node(self, cluster: ClusterPlan, name: str, errors: list[str]) -> bool:
        """Asks Ray first, and then the target, which also knows nodes that have not started or are gone."""
        with contextlib.ExitStack() as stack:
            nodes: list[LiveNode] = []
            try:
                if cluster.owner != "job" and not cluster.spec.suspend:
                    client = stack.enter_context(self.stack.dashboard(cluster))
                    machines = client.endpoint.machines()
                    nodes = [
                        node
                        for node in self.stack.nodes(cluster, client)
                        if name
                        in (
                            node.group,
                            node.node_ip,
                            node.node_name,
                            *machines.get(node.node_ip, {}).values(),
                        )
                        or (len(name) >= _SHORTEST_ID and node.node_id.startswith(name))
                    ]
            except RayformError as error:
                errors.append(f"Ray in cluster {cluster.name} cannot be asked. {error}")
            if nodes:
                pattern = self.files or "raylet.out"
                files = [
                    (n.node_id, file)
                    for n in nodes[:_MOST_FILES]
                    for file in client.log_files(n.node_id, pattern)
                ]
                if not files:
                    raise RayformError(f"The log folder of {name} has no file {pattern}.")
                self._read_files(client, files)
                return True
        if cluster.name not in self.stack.clusters and "access" not in self.stack.jobs.get(cluster.name, {}):
            return False
        with contextlib.closing(Lines(name, self.emit, self.tail)) as lines:
            stored = self.stack.access(cluster)
            return targets.of(stored["kind"]).write_node_log(cluster, stored, name, self.files, lines.write)

    def _read_files(self, client: DashboardClient, files: Sequence[tuple[str, str]]) -> None:
        """Reads them in turn or, to follow them, all at once."""
        ends: queue.SimpleQueue[RayformError | None] = queue.SimpleQueue()

        def read(node: str, file: str) -> None:
            decode = codecs.getincrementaldecoder("utf-8")("replace").decode
            with contextlib.closing(
                Lines(f"{node[:6]}/{file}", self.emit, 0 if self.tail == 0 else None)
            ) as lines:
                for data in client.log_file(node, file, self.tail, self.follow):
                    lines.write(decode(data))

        def follow(node: str, file: str) -> None:
            error = None
            try:
                read(node, file)
            except RayformError as caught:
                error = caught
            finally:
                ends.put(error)

        for node, file in files[:_MOST_FILES]:
            if self.follow:
                threading.Thread(target=follow, args=(node, file), daemon=True).start()
            else:
                read(node, file)
        if errors := [error for _ in files[:_MOST_FILES] if self.follow and (error := ends.get())]:
            raise errors[0]
