"""The provider of a local job's run. The property `order` holds a `JobRequest`, and `home` the job's id.

Pulumi imports this module in every preview, so each method imports what it needs only when it runs.
"""

from pulumi import dynamic

from rayform.steps.provider import Props, Provider
from rayform.targets.local import processes


class RunProvider(Provider):
    inputs = ("home", "revision", "standing")

    def make(self, props: Props) -> Props:
        from rayform.targets.local import launcher

        return {"status": launcher.run(props)}

    def is_stale(self, state: Props) -> bool:
        """A schedule, and a run that has not ended, each need their process."""
        from rayform.targets.local import launcher

        if state.get("standing"):
            return not processes.marked(processes.helper_mark(state["home"], "schedule"))
        return any(run.status == "unknown" and not run.ended for run in launcher.runs_of(state).runs()[-1:])

    def update(self, _id: str, _olds: Props, _news: Props) -> dynamic.UpdateResult:
        from rayform.targets.local.runs import JobRequest

        # An update that was interrupted may have started the new revision already.
        if getattr(JobRequest.of(_olds["home"]), "revision", _olds["revision"]) != _news["revision"]:
            self.delete(_id, _olds)
        return super().update(_id, _olds, _news)

    def delete(self, _id: str, _props: Props) -> None:
        from rayform.targets.local import launcher

        launcher.stop(_props)
