"""Tells how long an attempt has shown no sign of life."""

from __future__ import annotations

import time

from .ray_api import BUSY_PERCENT, Json, Ray, Unreachable

# Without a `hangTimeout`, a run that holds GPUs is in trouble after this long.
TROUBLE_SECONDS = 900
_SAMPLE_SECONDS = 10


class Silence:
    def __init__(self, ray: Ray, timeout: float | None) -> None:
        self._ray, self._timeout = ray, timeout
        self._patience = min(timeout / 2, TROUBLE_SECONDS) if timeout else TROUBLE_SECONDS
        self._since = self._sampled = time.monotonic()

    def heard(self) -> None:
        self._since = time.monotonic()

    def _is_excused(self, job: Json) -> bool:
        driver = job.get("job_id")
        actors = self._ray.listed("actors", job_id=driver, state="ALIVE") if driver else []
        tasks = self._ray.listed("tasks", job_id=driver, state="RUNNING") if driver else []
        nodes = {job.get("driver_node_id")} if job.get("entrypoint_num_gpus") else set()
        for each in (*actors, *tasks):
            if any(name.startswith("GPU") for name in each.get("required_resources") or ()):
                nodes.add(each["node_id"])
        if not nodes:  # Many jobs without GPUs compute in silence, so only a stated timeout applies to them.
            return not self._timeout
        loads = self._ray.gpu_loads()
        return any(load >= BUSY_PERCENT for node in nodes for load in loads.get(str(node), ()))

    def seconds(self, job: Json) -> float:
        """What cannot be read counts as a sign of life."""
        now, every = time.monotonic(), min(_SAMPLE_SECONDS, self._patience / 4)
        if now > max(self._since + self._patience / 4, self._sampled + every):
            self._sampled = now
            try:
                if self._is_excused(job):
                    self.heard()
            except Unreachable:
                self.heard()
        return max(0, now - self._since)

    def is_trouble(self, seconds: float) -> bool:
        return seconds > self._patience
