"""Timing, and the rows of the table."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time

from tests.harness import BIN, Project
from tools import toolchain

# Linux counts the memory of a command's parent toward the command's peak, so that parent must be small.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def seconds_and_megabytes(*command, **options):
    done = subprocess.run([sys.executable, "-S", "-c", _METER, *command], capture_output=True, **options)
    assert done.returncode == 0, (command, done.stderr[-2000:])
    return tuple(map(float, done.stdout.split()))


def in_turns(runs, *sides):
    """Each side's results. They alternate, so that a change in the machine's speed meets them alike."""
    return list(zip(*([side() for side in sides] for _ in range(runs)), strict=True))


def spread(values, unit="s"):
    median, least, most = (
        f"{value:,.0f}" if statistics.median(values) >= 100 else f"{value:#.3g}"
        for value in (statistics.median(values), min(values), max(values))
    )
    return f"{median} {unit} ({least} to {most})"


def ratio(ours, baseline):
    return statistics.median(ours) / statistics.median(baseline)


def row(what, ours, baseline, unit="s"):
    return f"| {what} | {spread(ours, unit)} | {spread(baseline, unit)} | {ratio(ours, baseline):.2f} |"


def time_and_memory(what, *sides):
    """A row with two ratios, from the results of `seconds_and_megabytes`."""
    times, sizes = ([[result[index] for result in side] for side in sides] for index in (0, 1))
    cells = (
        f"{spread(own)}, {statistics.median(size):,.0f} MB" for own, size in zip(times, sizes, strict=True)
    )
    return f"| {what} | {' | '.join(cells)} | {ratio(*times):.2f}, {ratio(*sizes):.2f} |"


def of_command(made, *arguments):
    """Measures `rayform` in this project. The memory is that of its largest process, maybe Pulumi."""
    return seconds_and_megabytes(BIN / "rayform", *arguments, cwd=made.folder, env=made.env)


def profile(reports):
    """Where the gate's time went, from the seconds of each check in each run."""
    medians = {name: statistics.median(report[name] for report in reports) for name in reports[0]}
    return "  checks: " + ", ".join(f"{name} {took:.1f} s" for name, took in medians.items() if took >= 0.05)


@contextlib.contextmanager
def project(*programs):
    """A copy of this one, on the oldest Pulumi: the tests build the newest without optimisation."""
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        made = Project(folder, [toolchain.oldest_pulumi()], programs, "bench")
        try:
            yield made
        finally:
            made.destroy()
