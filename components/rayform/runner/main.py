"""The runner's commands on Kubernetes and on Slurm."""

from __future__ import annotations

import os
import signal
import sys
import time
from typing import Callable

from . import idle, kubernetes, slurm
from .attempt import say
from .host import Gone, Host
from .kube_api import KubeError
from .life import Life
from .record import Order, Record


def _as_submitter() -> None:
    order, submission = Order.parse(os.environ["RAYFORM_JOB"]), os.environ["RAY_JOB_SUBMISSION_ID"]
    try:
        host = kubernetes.KubernetesHost(os.environ["RAYFORM_RAY_JOB"])
    except (KeyError, FileNotFoundError, KubeError):
        say("This pod lacks the runner's service account, so the run's record lasts only as long as the pod.")
        Life(order, Record.of(order, submission, time.time()), Host()).run()
    else:
        Life(order, host.take_over(order), host, submission).run()


def main(command: str = "submitter", *arguments: str) -> None:
    # As a container's first process, this one would otherwise ignore the signal.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    commands: dict[str, Callable[[], None]] = {
        "submitter": _as_submitter,
        "tick": lambda: kubernetes.tick(*arguments),
        "idle": lambda: idle.on_kubernetes(*arguments),
        "detach": lambda: slurm.detach(Host.files, *arguments),
        "slurm": lambda: slurm.run(Host.files),
        "slurm-idle": lambda: idle.on_slurm(Host.files),
    }
    try:
        commands[command]()
    except Gone:
        # KubeRay would take a submitter that succeeds for the end of the run.
        sys.exit("The run goes on elsewhere, or has been removed.")
