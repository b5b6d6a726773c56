"""Sends an application's probe request. This file also runs alone, as the module of a Serve application."""

from __future__ import annotations

import os
import time
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import quote

# How long a probe is repeated before a wrong answer counts: routes reach the proxies a moment late.
SETTLE_SECONDS = 8


def _ask(base: str, probe: dict[str, Any]) -> str | None:
    body = probe["body"].encode() if "body" in probe else None
    url = base + quote(probe["path"], safe="/?&=%+:@,;")
    secret = {
        name: os.environ[variable].strip() for name, variable in probe.get("secret_headers", {}).items()
    }
    request = urllib.request.Request(url, body, probe["headers"], method=probe["method"])
    for name, value in secret.items():
        request.add_unredirected_header(name, value)
    asked = f"{probe['method']} {probe['path']}"
    try:
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            response = direct.open(request, timeout=probe["timeout"])
        except urllib.error.HTTPError as refusal:
            response = refusal
        status, text = response.getcode(), response.read(1 << 20).decode(errors="replace")
    except (OSError, ValueError) as error:
        return f"{asked} got no answer: {error}"
    if status != probe["status"]:
        return f"{asked} answered {status}, not {probe['status']}: {text[:200]!r}"
    if probe.get("expect", "") not in text:
        return f"{asked} answered {text[:200]!r}, which lacks {probe['expect']!r}"
    return None


def faults_at(base: str, probes: dict[str, dict[str, Any]]) -> list[str]:
    faults = []
    for application, probe in probes.items():
        deadline = time.monotonic() + SETTLE_SECONDS
        while (fault := _ask(base, probe)) and time.monotonic() < deadline:
            time.sleep(0.5)
        faults += [f"application {application}: {fault}"] if fault else []
    return faults


def sentinel(args: dict[str, Any]) -> Any:
    """An application that starts only once the others pass their probes.

    KubeRay moves traffic to a new cluster when all its applications run, so this keeps a wrong version out.
    """
    from ray import serve

    class Sentinel:
        def __init__(self) -> None:
            while any(serve.status().applications[name].status != "RUNNING" for name in args["probes"]):
                time.sleep(0.5)
            if faults := faults_at(f"http://127.0.0.1:{args['port']}", args["probes"]):
                raise RuntimeError(f"The probe failed: {'; '.join(faults)}")

    on_the_head = {"num_cpus": 0, "resources": {"node:__internal_head__": 0.001}}
    return serve.deployment(Sentinel, ray_actor_options=on_the_head).bind()
