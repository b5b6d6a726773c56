"""A stack on the stand-in AWS, with real nodes and pods."""

import contextlib

from tests.aws_rig import rig
from tests.targets.aws.recording import shipped
from tests.targets.kubernetes.stack import Stack

# Two cores cannot start a worker process for each of a node's CPUs, nor fill its object store.
SMALL = {"objectStore": {"size": "200Mi"}}
FEW_CPUS = {**SMALL, "rayStartParams": {"num-cpus": "2"}}


def prod():
    """The shipped stack, with nothing that outlives it."""
    values = shipped("prod")
    values["target"]["filesystems"]["checkpoints"]["retain"] = False
    train = values["clusters"]["train"]
    train["head"] = train.get("head", {}) | SMALL
    train["workers"]["gpu"] |= FEW_CPUS
    return values


class AwsStack(Stack):
    def __init__(self, project, aws, values):
        super().__init__(project, aws.kubernetes, "ray", **values)
        self.account = aws.account

    @property
    def target(self):
        return self.values["target"]

    def configure(self):
        self.project.configure(**self.values)

    def preview(self, *arguments):
        self.configure()
        return self.project.pulumi("preview", *arguments)

    def running(self):
        """Each Ray pod's UID, node and restarts."""
        return {
            (pod["metadata"]["uid"], pod["spec"]["nodeName"], status["restartCount"])
            for pod in self.get("pods", "-l", "ray.io/group")
            for status in pod["status"]["containerStatuses"][:1]
        }


@contextlib.contextmanager
def on_new_account(folder, tool, new_project, values, name="test"):
    """Yields the stack before its first `up`, and destroys it while its cluster still answers."""
    with contextlib.ExitStack() as exits:

        def stand_in_aws():
            return exits.enter_context(rig.running(folder))

        aws = tool(stand_in_aws)
        stack = AwsStack(new_project("newest", aws.programs, name), aws, values)
        try:
            yield stack
        finally:
            stack.project.destroy().ok()
