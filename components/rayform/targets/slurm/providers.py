"""The dynamic resources of a cluster on Slurm."""

import json
import secrets
from shlex import quote

from pulumi import dynamic

from rayform.dynamic import Props, Provider, encode, log, quietly
from rayform.findings import RayformError
from rayform.folders import zip_folder
from rayform.plan.serve import SENTINEL_MODULE, archive_name
from rayform.stackfile.project import project_root
from rayform.targets.common import serving
from rayform.targets.slurm.access import SlurmAccess
from rayform.targets.slurm.allocation import Allocation, AllocationRequest, bring_up
from rayform.targets.slurm.login import Login
from rayform.text import source_of_probe


def allocation_of(props: Props) -> Allocation:
    return Allocation.model_validate_json(props["allocation"])


class HomeProvider(Provider):
    """A cluster's job name and folder. It is in the state before anything is submitted, and goes last."""

    inputs = ("login", "directory")

    def make(self, props: Props) -> Props:
        name = props.get("name") or f"rayform-{props['cluster']}-{secrets.token_hex(5)}"
        login, directory = Login.model_validate_json(props["login"]), props["directory"]
        if directory.startswith("~/"):
            directory = login.run('printf %s "$HOME"') + directory[1:]
        allocation = Allocation(login=login, name=name, folder=f"{directory.rstrip('/')}/{name}")
        login.run(f"squeue --version; mkdir -p {quote(directory)}")
        return {"name": name, "allocation": allocation.model_dump_json()}

    def update(self, _id: str, _olds: Props, _news: Props) -> dynamic.UpdateResult:
        result = super().update(_id, _olds, _news | {"name": _olds["name"]})
        old, new = allocation_of(_olds), allocation_of(dict(result.outs or {}))
        with quietly():
            # Another login node of the same site sees the folder, and the job then goes on.
            if old.folder != new.folder or not new.login.run(f"ls -d {quote(old.folder)} || true"):
                old.remove()
        return result

    def delete(self, _id: str, _props: Props) -> None:
        with quietly():
            allocation_of(_props).remove()


class AllocationProvider(Provider):
    inputs = ("allocation", "revision")

    def make(self, props: Props) -> Props:
        if not props.get("order"):
            allocation_of(props).cancel()
            return {"job": "", "head": encode({})}
        job, head = bring_up(allocation_of(props), AllocationRequest.model_validate_json(props["order"]), log)
        return {"job": job, "head": head.model_dump_json() if head else encode({})}

    def is_stale(self, state: Props) -> bool:
        with quietly():
            found = allocation_of(state).look()
        return (found.id if found else "") != str(state["job"])

    def read(self, id_: str, props: Props) -> dynamic.ReadResult:
        # An empty id tells Pulumi that the resource is gone.
        return dynamic.ReadResult("" if self.is_stale(props) else id_, props)

    def delete(self, _id: str, _props: Props) -> None:
        with quietly():
            allocation_of(_props).cancel()


class ServeProvider(Provider):
    inputs = ("config", "job")

    def make(self, props: Props) -> Props:
        allocation = allocation_of(props)
        archives = (zip_folder(project_root() / folder) for folder in props["folders"])
        files = {archive_name(archive): archive for archive in archives}
        for name, content in (files | {f"{SENTINEL_MODULE}.py": source_of_probe().encode()}).items():
            allocation.login.store(f"{allocation.folder}/code/{name}", content)
        with SlurmAccess(allocation=allocation).jobs(props.get("token")) as dashboard:
            serving.bring_up(dashboard, props["name"], json.loads(props["config"]), props["timeout"])
        return {}

    def is_stale(self, state: Props) -> bool:
        try:
            with SlurmAccess(allocation=allocation_of(state)).jobs(state.get("token")) as dashboard:
                return not serving.is_up(dashboard)
        except RayformError:
            return True
