"""The provider of a job's run on Slurm. If the job has its own cluster, `order` is its `AllocationRequest`.

Pulumi imports this module in every preview, so each method imports what it needs only when it runs.
"""

import contextlib
from typing import TYPE_CHECKING

from pulumi import dynamic

from rayform.findings import RayformError
from rayform.steps.provider import Props, Provider, encode, quietly
from rayform.targets.slurm.providers import allocation_of

if TYPE_CHECKING:
    from rayform.targets.slurm.runs import SlurmRuns


def _runs(props: Props) -> "SlurmRuns":
    from rayform.targets.slurm.runs import SlurmRuns

    return SlurmRuns(allocation_of(props), props.get("name"), bool(props.get("order")))


class RunProvider(Provider):
    inputs = ("revision",)

    def make(self, props: Props) -> Props:
        from rayform.runner.record import Order
        from rayform.targets.common.serving import archives
        from rayform.targets.slurm.runs import REQUEST

        runs, code = _runs(props), archives([props["folder"]] if props.get("folder") else [])
        if runs.owns:
            runs.store(".", {REQUEST: props["order"].encode()})
        run = runs.declare(Order.parse(props["request"]), b"".join(code.values()))
        if runs.owns and not runs.find(run).has_ended:
            runs.await_allocation(run)
        try:
            return {"status": runs.follow(run, props["wait"], props["timeout"])}
        finally:
            if runs.owns and all(record.ended for record in runs.records()):
                runs.allocation.cancel()

    def is_stale(self, state: Props) -> bool:
        """A run that has lost its own allocation needs another."""
        with quietly():
            runs = _runs(state)
            return (
                runs.owns
                and any(run.status == "waiting" for run in runs.runs())
                and not runs.allocation.look()
            )

    def update(self, _id: str, _olds: Props, _news: Props) -> dynamic.UpdateResult:
        if _olds["allocation"] != _news["allocation"]:
            self.delete(_id, _olds)
        return super().update(_id, _olds, _news)

    def delete(self, _id: str, _props: Props) -> None:
        runs = _runs(_props)
        # The cluster may be gone. If it only fails to answer, the job's next run stops this one.
        with contextlib.suppress(RayformError):
            for run in (run for run in runs.runs() if not run.has_ended):
                runs.cancel(run)


class IdleWatchProvider(Provider):
    """Starts the process on the head's machine that ends an idle allocation."""

    inputs = ("allocation", "after", "job")

    def make(self, props: Props) -> Props:
        from rayform.runner.idle import SETTINGS
        from rayform.support.bundle import runner_files

        self.delete("", props)
        runs, files = _runs(props), runner_files(with_payload=False)
        runs.store("idle", {name: text.encode() for name, text in files.items()})
        runs.store(".", {SETTINGS: encode({"after": props["after"]}).encode()})
        runs.detach("idle", "slurm-idle")
        return {}

    def delete(self, _id: str, _props: Props) -> None:
        from shlex import quote

        from rayform.runner.idle import SETTINGS, SUSPENDED

        allocation = allocation_of(_props)
        # The process reads its settings at every look, and ends when they are gone.
        files = (SUSPENDED, SETTINGS) if _id else (SUSPENDED,)
        with quietly():
            allocation.login.run(f"rm -f {' '.join(quote(f'{allocation.folder}/{file}') for file in files)}")
