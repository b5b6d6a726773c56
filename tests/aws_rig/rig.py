"""Starts the stand-in AWS with a testbed of its own as the EKS cluster."""

import contextlib
from dataclasses import dataclass

from tests.aws_rig import charts, karpenter
from tests.aws_rig.account import Account, write_program
from tests.aws_rig.images import efa_images
from tests.testbed import image_store, kueue
from tests.testbed.rig import Testbed, start_cluster
from tools import install, toolchain

# About how many machines a stack of the tests has.
_MACHINES = 6


@dataclass
class AwsRig:
    account: Account
    kubernetes: Testbed
    """The EKS cluster, as its administrator sees it. It cannot be made again after it is deleted."""

    @property
    def programs(self):
        """Folders to put on the PATH."""
        return [self.account.folder, *self.kubernetes.programs]


@contextlib.contextmanager
def running(folder, upstream=()):
    """`upstream` names the real controllers whose charts and images can be installed."""
    real = [{"karpenter": karpenter, "kueue": kueue}[name].image() for name in upstream]
    images = image_store.unpacked([*install.testbed_files(), efa_images(), *real])
    account = Account.new(folder)
    with contextlib.ExitStack() as stack:
        helm_env = stack.enter_context(charts.serving(folder / "charts", upstream))
        provider = "pulumi-resource-kubernetes"
        write_program(folder / provider, toolchain.kubernetes_provider() / provider, **helm_env)
        module, arguments = "tests.aws_rig.control_plane", [folder, images]
        _, testbed = start_cluster(stack, module, arguments, lambda _: account.joined.exists(), _MACHINES)
        yield AwsRig(account, testbed)
