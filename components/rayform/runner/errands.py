"""Runs parts of the gate's payload on the cluster: its checks, and whatever else needs Ray itself."""

from __future__ import annotations

import contextlib
import json
import secrets
import shlex
import time
from pathlib import Path
from typing import Callable

from .ray_api import GATE_PREFIX, Json, Ray, Unreachable, has_ended

PAYLOAD = "payload"
# Starts each line of a job's log that holds a message of the payload.
MARKER = "rayform-check "


class Errands:
    def __init__(self, ray: Ray, files: Path, pause: Callable[[float], None] = time.sleep) -> None:
        self._ray, self._files, self._pause = ray, files, pause

    def run(self, request: Json, seconds: float) -> list[Json]:
        """Returns the payload's messages. It raises `Unreachable` unless the payload has run to its end."""
        name, deadline = GATE_PREFIX + secrets.token_hex(6), time.monotonic() + seconds
        argument = shlex.quote(json.dumps({"marker": MARKER, **request}))
        try:
            self._ray.submit(name, {"entrypoint": f"{(self._files / PAYLOAD).read_text()} {argument}"})
            while (job := self._ray.job(name)) and not has_ended(job) and time.monotonic() < deadline:
                self._pause(0.2)
            if not job or job["status"] != "SUCCEEDED":
                said = str((job or {}).get("message")).strip().rpartition("\n")[2][:300]
                raise Unreachable(f"the checks did not run to their end: {said}")
            lines = self._ray.log(job, 0).decode(errors="replace").split("\n")
        finally:
            with contextlib.suppress(Unreachable):
                self._ray.stop(name)
                self._ray.delete(name)
        own = (line for line in lines if line.startswith(MARKER))
        return [json.JSONDecoder().raw_decode(line, len(MARKER))[0] for line in own]
