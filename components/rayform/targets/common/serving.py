"""Gives a running cluster its Serve applications, where no operator does. They are updated in place."""

import secrets
import time

from rayform.dashboard.client import DashboardClient
from rayform.dashboard.serve import FIX, PATH, ServeStatus
from rayform.dynamic import log
from rayform.findings import RayformError, failure
from rayform.nested import Json


def bring_up(dashboard: DashboardClient, name: str, config: Json, timeout: float) -> None:
    # Serve would not start a sentinel again that has failed with the same arguments.
    config["applications"][-1]["args"]["attempt"] = secrets.token_hex(4)
    title, said = f"Service {name} is not up to date.", ""
    try:
        dashboard.request("PUT", PATH, json=config)
    except RayformError as error:
        raise failure(title, str(error), FIX) from None
    deadline = time.monotonic() + timeout
    while not (status := ServeStatus.read(dashboard)).is_running:
        if cause := status.failure():
            raise failure(title, cause, FIX)
        if time.monotonic() > deadline:
            cause = f"time ran out with {status.summary()}\n{status.obstacles()}".strip()
            raise failure(title, cause, "Raise `verify.timeout`, if it only needs longer.")
        if status.summary() != said:
            log(f"{name}: {(said := status.summary())}")
        time.sleep(0.5)


def is_up(dashboard: DashboardClient) -> bool:
    try:
        status = ServeStatus.read(dashboard)
    except RayformError:
        return False
    return bool(status.revision and status.is_running)
