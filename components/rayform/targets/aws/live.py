"""Looks into a stack's EKS cluster while its program runs."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from rayform.findings import RayformError
from rayform.inputs.deferred import known
from rayform.targets.aws.eks import EksCluster
from rayform.targets.common.changes import is_mocked
from rayform.targets.kubernetes.api import Api

T = TypeVar("T")


def seen_in(eks: EksCluster, look: Callable[[Api], T]) -> T | None:
    """Returns None if there is no cluster yet."""
    with contextlib.suppress(RayformError):  # If the API cannot be reached, the update fails later anyway.
        if not is_mocked() and (kubeconfig := known(eks.kubeconfig)):
            return look(Api(kubeconfig, None, ""))
    return None
