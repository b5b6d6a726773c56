"""The head's memory after a run of short jobs, with Ray's defaults and with our settings."""

import shlex
import tempfile
import time
import uuid
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.measure import in_turns, row
from rayform.dashboard.client import DashboardClient
from rayform.dashboard.jobs import follow
from rayform.plan.groups import HEAD_ENV
from rayform.targets.local import processes
from tests.verify.running import Running

JOBS = 30
JOB = """
import ray
ray.init()
nothing = ray.remote(lambda number: number)
ray.get([nothing.remote(number) for number in range(4000)])
"""


def mebibytes(cluster):
    """Pages that processes share count once."""
    own = processes.marked(processes.node_mark(cluster.home, "head", 0))
    lasting = (process for process in own if not process.name().startswith("ray::"))
    return round(sum(process.memory_full_info().pss for process in lasting) / 2**20)


def after_jobs(settings):
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(HEAD_ENV, settings, clear=True):
        cluster = Running(Path(folder))
        try:
            cluster.start("workers: {cpu: {}}")
            with cluster.access.open(cluster.expectation) as endpoint:
                jobs = DashboardClient(endpoint, cluster.token)
                for _ in range(JOBS):
                    run_job(jobs)
                time.sleep(3)
                return mebibytes(cluster)
        finally:
            cluster.stop()


def run_job(jobs):
    job = uuid.uuid4().hex
    jobs.submit(job, f"python -c {shlex.quote(JOB)}")
    *_, ended = follow(jobs, job, interval=0.2)
    assert ended.status == "SUCCEEDED"


def measure(runs):
    sides = partial(after_jobs, dict(HEAD_ENV)), partial(after_jobs, {})
    yield row(f"the head's memory after {JOBS} jobs", *in_turns(1, *sides), "MiB")
