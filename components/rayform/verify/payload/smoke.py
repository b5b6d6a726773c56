"""The smoke pipeline: text curation on Ray Data, across every running group."""

from __future__ import annotations

import contextlib
import inspect
import json
import logging
import tempfile
from pathlib import Path
from typing import Any, Iterator

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .busy import CpusTaken, has_a_cpu, other_drivers, unless_cpus_are_taken
from .checks import CONNECTED, Check, Result, cause, conclude
from .cluster import HEAD, Cluster, Node
from .corpus import (
    ORIGINALS,
    PARTITIONS,
    Row,
    generate,
    is_prose,
    mark_repeats,
    minhash_bands,
    with_exact_key,
)
from .free import free_resources

FIX = "Read the error. The image needs `ray[data]`; `verify.smoke: false` leaves the pipeline out."
BUSY_FIX = "Verify again when one is free."


def _filter(record: Row) -> list[Row]:
    row = {**json.loads(record["item"]), "node": ray.get_runtime_context().get_node_id()}
    return [with_exact_key(row)] if is_prose(row["text"]) else []


def _takes(function: Any, parameter: str) -> bool:
    return parameter in inspect.signature(function).parameters


def _stored(dataset: Any) -> Any:
    return dataset.materialize() if hasattr(dataset, "materialize") else dataset.fully_executed()


def _pinned(node: Node) -> dict[str, Any]:
    """Ray Data's options for a step on this node. It takes no CPU, so it runs on a busy group too.

    If the node is lost, for example to an eviction, the step runs on any other.
    """
    if _takes(ray.data.Dataset.flat_map, "fallback_strategy"):
        anywhere: list[dict[str, Any]] = [{"label_selector": {}}]
        return {"num_cpus": 0, "label_selector": {"ray.io/node-id": node.id}, "fallback_strategy": anywhere}
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node.id, soft=True)}


def _curate(folder: Path, nodes: list[Node]) -> tuple[list[Row], set[str], list[int]]:
    """The rows written, the nodes that filtered, and how many documents there were after each stage."""
    import ray.data

    context = (getattr(ray.data, "DataContext", None) or ray.data.context.DatasetContext).get_current()
    context.enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    # The hash shuffle would start actors that small nodes cannot hold.
    if hasattr(context, "shuffle_strategy"):
        context.shuffle_strategy = ray.data.context.ShuffleStrategy.SORT_SHUFFLE_PULL_BASED

    # No storage is known to be shared, so the files stay on the head and their lines travel as objects.
    source, result = folder / "corpus.jsonl", folder / "curated.jsonl"
    source.write_text("\n".join(map(json.dumps, generate())))
    documents = [{"item": line} for line in source.read_text().splitlines()]
    blocks = "override_num_blocks" if _takes(ray.data.from_items, "override_num_blocks") else "parallelism"
    parts = [
        ray.data.from_items(documents[index :: len(nodes)], **{blocks: 1}).flat_map(_filter, **_pinned(node))
        for index, node in enumerate(nodes)
    ]
    prose = _stored(parts[0].union(*parts[1:]) if parts[1:] else parts[0])
    unique = prose.repartition(PARTITIONS).groupby("partition").map_groups(mark_repeats, batch_format="numpy")
    unique = _stored(unique.filter(lambda row: not row["repeat"]))
    bands = unique.flat_map(minhash_bands).groupby("partition").map_groups(mark_repeats, batch_format="numpy")
    near_copies = {row["id"] for row in bands.filter(lambda row: row["repeat"]).take_all()}
    kept = unique.filter(lambda row: row["id"] not in near_copies)
    with result.open("w") as file:
        file.writelines(
            f"{json.dumps({'id': int(row['id']), 'text': row['text']})}\n" for row in kept.iter_rows()
        )

    lines = result.read_text().splitlines()
    used = {row["node"] for row in prose.take_all()}
    return list(map(json.loads, lines)), used, [len(documents), prose.count(), unique.count(), len(lines)]


def _named_actors() -> list[dict[str, Any]]:
    return list(ray.util.list_named_actors(all_namespaces=True))


@contextlib.contextmanager
def _without_leftover_actors() -> Iterator[None]:
    """Ends the detached helpers that Ray Data starts, unless another job runs and may be sharing them."""
    from ray._private.state import actors

    before = _named_actors()
    try:
        yield
    finally:
        this_job = ray.get_runtime_context().get_job_id()
        others = other_drivers()
        ours = {actor["Name"] for actor in actors().values() if actor["JobID"] == this_job}
        for named in _named_actors():
            if not others and named not in before and named["name"] in ours:
                ray.kill(ray.get_actor(named["name"], named["namespace"]))


@Check("smoke", 220, needs=CONNECTED, weight="heavy")
def check_smoke(cluster: Cluster) -> Result:
    expected = f"curation keeps the {ORIGINALS} original documents, using every running group"
    if not cluster.plan.smoke:
        return Result("skipped", expected, "`verify.smoke` is false")
    if not any(node.resources.get("CPU") for node in cluster.answering):
        return Result("skipped", expected, "no running node offers a CPU")
    if not has_a_cpu(free_resources(cluster, has_a_cpu)):
        return Result("warn", expected, "not run: other jobs hold every CPU or its memory", BUSY_FIX)
    nodes = [node for node in cluster.one_per_group() if node.group != HEAD or node.resources.get("CPU")]
    try:
        with tempfile.TemporaryDirectory(prefix="rayform-smoke-") as folder, _without_leftover_actors():
            rows, used, counts = unless_cpus_are_taken(cluster, lambda: _curate(Path(folder), nodes))
    except CpusTaken:
        return Result("warn", expected, "not finished: other jobs took every CPU", BUSY_FIX)
    except Exception as error:
        return Result("fail", expected, cause(error), FIX)

    right = sorted((row["id"], row["text"]) for row in generate() if row["id"] < ORIGINALS)
    alive = {info["NodeID"] for info in ray.nodes() if info["Alive"]}
    faults = [f"group {node.group} did no work" for node in nodes if node.id in alive - used]
    lost = "".join(f"; {node} was lost on the way" for node in cluster.answering if node.id not in alive)
    if sorted((row["id"], row["text"]) for row in rows) != right:
        faults.append(f"the {len(rows)} documents written are not the originals")
    stages = "{} read, {} filtered, {} distinct, {} written".format(*counts)
    groups = ", ".join(sorted(node.group for node in nodes))
    return conclude(expected, faults, f"{stages}; on {groups}{lost}", FIX)
