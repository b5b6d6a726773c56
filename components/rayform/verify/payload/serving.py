"""Checks that a service answers its probes at its address, and that Prometheus scrapes every node."""

from __future__ import annotations

import json
import urllib.request
from urllib.parse import urlencode

from .checks import Check, Result, conclude, count
from .cluster import Cluster
from .polling import poll
from .probe import faults_at


@Check("probes", 190, applies=lambda plan: plan.applications)
def check_probes(cluster: Cluster) -> Result:
    expected, probes = "each probe gets its answer at the service's address", cluster.plan.probes
    if not probes:
        return Result("skipped", expected, "no application has a `probe`")
    if not (url := cluster.plan.serve_url):
        return Result("skipped", expected, "a dashboard's address does not show where Serve listens")
    fix = "`rayform logs STACK APPLICATION` prints the traceback. Check the Service's endpoints too."
    return conclude(expected, faults_at(url, probes), f"{', '.join(probes)} at {url}", fix)


@Check("metrics", 200, applies=lambda plan: plan.scraped)
def check_metrics(cluster: Cluster) -> Result:
    expected = "Prometheus scrapes every node"
    url, query = cluster.plan.scraped or ("", "")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in poll(1, cluster.check_timeout):
        try:
            with direct.open(f"{url}/api/v1/query?{urlencode({'query': query})}", timeout=10) as response:
                scraped = len(json.load(response)["data"]["result"])
            seen = f"it scrapes {count(scraped, 'node')} of {len(cluster.nodes)}"
        except OSError as error:
            scraped, seen = 0, f"{url} does not answer: {error}"
        if scraped >= len(cluster.nodes):
            return Result("pass", expected, seen)
    return Result("fail", expected, seen, "Its page /targets says why a scrape fails.")
