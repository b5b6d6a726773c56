"""The smoke pipeline: text curation on Ray Data, across every running group."""

from __future__ import annotations

import contextlib
import json
import logging
import re
import tempfile
from pathlib import Path
from typing import Any, Iterator

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .cluster import HEAD, Cluster, Node, available
from .corpus import ORIGINALS, Row, generate, is_prose, mark_repeats, minhash_bands, with_exact_key
from .result import Result, cause, judge

FIX = "Read the error. The image needs `ray[data]`; `verify.smoke: false` leaves the pipeline out."
RAYS_OWN_DRIVERS = re.compile(r"^ray(::|-dashboard)|/ray/dashboard/")


def _filter(row: Row) -> list[Row]:
    node = ray.get_runtime_context().get_node_id()
    return [with_exact_key({**row, "node": node})] if is_prose(row["text"]) else []


def _curate(folder: Path, nodes: list[Node]) -> tuple[list[Row], set[str], list[int]]:
    """The rows written, the nodes that filtered, and how many documents there were after each stage."""
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    if hasattr(
        context, "shuffle_strategy"
    ):  # The hash shuffle would start actors that small nodes cannot hold.
        context.shuffle_strategy = ray.data.context.ShuffleStrategy.SORT_SHUFFLE_PULL_BASED

    # Only the head sees these files, so it reads and writes them, on no CPU of its own.
    documents, parts = generate(), []
    for index, node in enumerate(nodes):
        file = folder / f"{index}.jsonl"
        file.write_text("\n".join(json.dumps(document) for document in documents[index :: len(nodes)]))
        source = ray.data.read_json(f"local://{file}", ray_remote_args={"num_cpus": 0})
        there = NodeAffinitySchedulingStrategy(node.id, soft=True)
        parts.append(source.flat_map(_filter, num_cpus=0, scheduling_strategy=there))
    prose = (parts[0].union(*parts[1:]) if parts[1:] else parts[0]).materialize()
    unique = prose.groupby("partition").map_groups(mark_repeats, batch_format="numpy")
    unique = unique.filter(lambda row: not row["repeat"]).materialize()
    bands = unique.flat_map(minhash_bands).groupby("partition").map_groups(mark_repeats, batch_format="numpy")
    near_copies = {row["id"] for row in bands.filter(lambda row: row["repeat"]).take_all()}
    kept = unique.filter(lambda row: row["id"] not in near_copies)
    kept.write_json(f"local://{folder / 'out'}", ray_remote_args={"num_cpus": 0})

    lines = [line for file in (folder / "out").iterdir() for line in file.read_text().splitlines()]
    used = {row["node"] for row in prose.take_all()}
    return list(map(json.loads, lines)), used, [len(documents), prose.count(), unique.count(), len(lines)]


def _named_actors() -> list[dict[str, Any]]:
    return list(ray.util.list_named_actors(all_namespaces=True))


@contextlib.contextmanager
def _without_leftover_actors() -> Iterator[None]:
    """Ends the detached helpers that Ray Data starts, unless another job runs and may be sharing them."""
    from ray._private.state import actors, jobs

    before = _named_actors()
    try:
        yield
    finally:
        this_job = ray.get_runtime_context().get_job_id()
        running = [job for job in jobs() if job["JobID"] != this_job and not job["IsDead"]]
        others = [job for job in running if not RAYS_OWN_DRIVERS.search(job["Entrypoint"])]
        ours = {actor["Name"] for actor in actors().values() if actor["JobID"] == this_job}
        for named in _named_actors():
            if not others and named not in before and named["name"] in ours:
                ray.kill(ray.get_actor(named["name"], named["namespace"]))


def check_smoke(cluster: Cluster) -> Result:
    expected = f"curation keeps the {ORIGINALS} original documents, using every running group"
    if not cluster.request["smoke"]:
        return Result("skipped", expected, "`verify.smoke` is false")
    if not any(node.resources.get("CPU") for node in cluster.answering):
        return Result("skipped", expected, "no running node offers a CPU")
    if not any(free.get("CPU", 0) >= 1 for free in available().values()):
        return Result(
            "warn", expected, "not run: other jobs hold every CPU", "Verify again when one is free."
        )
    nodes = [node for node in cluster.one_per_group() if node.group != HEAD or node.resources.get("CPU")]
    try:
        with tempfile.TemporaryDirectory(prefix="rayform-smoke-") as folder, _without_leftover_actors():
            rows, used, counts = _curate(Path(folder), nodes)
    except Exception as error:
        return Result("fail", expected, cause(error), FIX)

    right = sorted((row["id"], row["text"]) for row in generate() if row["id"] < ORIGINALS)
    faults = [f"group {node.group} did no work" for node in nodes if node.id not in used]
    if sorted((row["id"], row["text"]) for row in rows) != right:
        faults.append(f"the {len(rows)} documents written are not the originals")
    stages = "{} read, {} filtered, {} distinct, {} written".format(*counts)
    return judge(expected, faults, f"{stages}; on {', '.join(sorted(node.group for node in nodes))}", FIX)
