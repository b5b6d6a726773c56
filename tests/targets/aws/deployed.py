"""A stack on the stand-in AWS, with real nodes and pods."""

import contextlib

from tests.aws_rig import rig
from tests.targets.aws.recording import shipped
from tests.targets.kubernetes.stack import Stack

# Two cores cannot start a worker process for each of a node's CPUs, nor fill its object store.
SMALL_STORE = {"objectStore": {"size": "200Mi"}}
FEW_CPUS = {**SMALL_STORE, "rayStartParams": {"num-cpus": "2"}}


def prod():
    """The shipped stack, with nothing that outlives it."""
    values = shipped("prod")
    values["target"]["filesystems"]["checkpoints"]["retain"] = False
    train = values["clusters"]["train"]
    train["head"] = train.get("head", {}) | SMALL_STORE
    train["workers"]["gpu"] |= FEW_CPUS
    return values


class AwsStack(Stack):
    def __init__(self, project, aws, values):
        super().__init__(project, aws.kubernetes, "ray", **values)
        self.account = aws.account

    @property
    def target(self):
        return self.values["target"]

    def ensure_baseline(self):
        self.project.ensure(**self.reset().values)
        return self

    def ensure_running(self):
        if not (deployed := self.project.deployed):
            return self.ensure_baseline()
        self.values = deployed
        return self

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
    """Yields the stack before its first `up`. Afterwards the account is thrown away with its contents."""
    pools = values.get("target", {}).get("pools", {}).values()
    with_karpenter = any(pool.get("provisioner") == "karpenter" for pool in pools)
    upstream = ["karpenter"] * with_karpenter + ["kueue"] * ("teams" in values)
    with contextlib.ExitStack() as exits:

        def stand_in_aws():
            return exits.enter_context(rig.running(folder, upstream))

        aws = tool(stand_in_aws)
        yield AwsStack(new_project("newest", aws.programs, name, destroy=False), aws, values)


class SharedAccount:
    """The account of a module's tests. It serves only one EKS cluster, so a test may need a new one."""

    def __init__(self, exits, new_account):
        self._exits, self._new_account, self._stack = exits, new_account, None

    def new_stack(self):
        self.discard()
        self._stack = self._exits.enter_context(self._new_account())
        return self._stack

    def stack(self):
        return (self._stack or self.new_stack()).reset()

    def discard(self):
        self._exits.close()
        self._stack = None
