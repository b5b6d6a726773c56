"""Looks into a stack's EKS cluster while its program runs."""

from collections.abc import Callable
from typing import TypeVar

import pulumi

from rayform.findings import RayformError
from rayform.inputs.deferred import known
from rayform.polling import poll
from rayform.targets.aws.eks import EksCluster
from rayform.targets.common.mocks import is_mocked
from rayform.targets.kubernetes.api import Api, Refused

T = TypeVar("T")


def seen_in(eks: EksCluster, look: Callable[[Api], T]) -> T | None:
    """Returns None if there is no cluster yet, or if the caller has no right to what it looks for."""
    if is_mocked() or not (kubeconfig := known(eks.kubeconfig)):
        return None
    known([getattr(each, "id", None) for each in eks.api])
    # A new endpoint or access entry takes some time to work.
    for _ in poll(5, timeout=90):
        try:
            return look(Api(kubeconfig, None, ""))
        except RayformError as error:
            # The update that is previewed may be the one that lets the caller in.
            if pulumi.runtime.is_dry_run() or (isinstance(error, Refused) and error.status == 403):
                return None
            failure = error
    raise failure
