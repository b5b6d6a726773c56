"""The running cluster, as the checks see it."""

from __future__ import annotations

import contextlib
import random
import time
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, Callable, List, Sequence, Tuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .checks import cause, node_name
from .plan import Group, Plan

HEAD = "head"
# The most nodes that a check which moves data uses.
FEW = 12


@dataclass
class Node:
    info: dict[str, Any]
    """The node's entry in `ray.nodes()`."""
    facts: dict[str, Any] = field(default_factory=dict)
    """What `facts.describe` returned on the node. It is empty if the node has run no task."""

    @property
    def id(self) -> str:
        return str(self.info["NodeID"])

    @property
    def resources(self) -> dict[str, float]:
        return dict(self.info["Resources"])

    @property
    def label(self) -> str | None:
        """The node's group, if Ray's node table shows it."""
        labelled: str | None = self.info.get("Labels", {}).get("ray.io/node-group")
        return HEAD if "node:__internal_head__" in self.info["Resources"] else labelled

    @property
    def group(self) -> str:
        if name := self.label or self.facts.get("group"):
            return HEAD if name == "headgroup" else name
        return HEAD if self.id == ray.get_runtime_context().get_node_id() else "workers"

    @property
    def address(self) -> str:
        return str(self.info["NodeManagerAddress"])

    def __str__(self) -> str:
        return node_name(self.group, self.info["NodeManagerHostname"], self.id)

    def result(self, outcome: str, seen: str = "", figures: Sequence[dict[str, Any]] = ()) -> dict[str, Any]:
        """See `rayform.verify.report.NodeResult`."""
        where = {"group": self.group, "host": self.info["NodeManagerHostname"], "address": self.address}
        return {"id": self.id, **where, "outcome": outcome, "seen": seen, "figures": list(figures)}


Calls = Sequence[Tuple[Node, Any]]
# The answer of each node that gave one, and a fault for each that did not.
Gathered = Tuple[List[Tuple[Node, Any]], List[str]]


def on(node_id: str, function: Callable[..., Any], **options: Any) -> Any:
    """Pins a task's function or an actor's class to a node. It takes no CPU, so a busy node runs it."""
    strategy = NodeAffinitySchedulingStrategy(node_id, soft=False)
    if not isinstance(function, type):
        options["max_retries"] = 0
    return ray.remote(num_cpus=0, scheduling_strategy=strategy, **options)(function)


def interleave(nodes: Sequence[Node]) -> list[Node]:
    """Orders the nodes so that each group's first comes before any group's second. The head leads."""
    groups: dict[str, list[Node]] = defaultdict(list, {HEAD: []})
    for node in nodes:
        groups[node.group].append(node)
    return [node for turn in zip_longest(*groups.values()) for node in turn if node]


class Cluster:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.groups, self.check_timeout = plan, plan.groups, plan.check_timeout
        self.nodes: list[Node] = []
        self.sample: list[Node] = []
        """The nodes that checks run tasks on: all of them, unless the cluster is large."""
        self.placeholders: list[Any] = []
        """Actors that keep scaled-up nodes from being idle for as long as the gate runs."""
        self.left_alone: Callable[[], set[str]] = set
        """Returns the IDs of the nodes on which no task may run."""
        self.excuses_load = True
        """Whether a shortage that running work explains is only a warning."""
        self.needs_proof = True
        """Whether it is a failure that other work keeps a check from ever having run."""
        self.has_stranded_work = False
        """Whether a check has given up on work for which a thread of Ray's may still be waiting."""
        self._reachable: list[Node] = []
        self.idle_gpus: dict[str, int] | None = None
        """The cache of `free.idle_gpus`."""

    @property
    def answering(self) -> list[Node]:
        """The sampled nodes that ran the task of the `tasks` check."""
        return [node for node in self.sample if node.facts]

    @property
    def working(self) -> list[Node]:
        """Every node, sampled or not, apart from those that failed to run a task."""
        silent = {node.id for node in self.sample if not node.facts}
        return [node for node in self._reachable if node.id not in silent]

    @property
    def sample_note(self) -> str:
        """The words to add to a result that does not cover every node."""
        sample, nodes = len(self.sample), len(self.nodes)
        return f" (a sample of {sample} of {nodes} nodes)" if sample < nodes else ""

    def draw_sample(self) -> None:
        """The choice is random, so that each run of the gate covers other nodes."""
        left_alone = self.left_alone()
        self._reachable = [node for node in self.nodes if node.id not in left_alone]
        shuffled = random.sample(self._reachable, len(self._reachable))
        self.sample = interleave(shuffled)[: int(self.plan.thresholds.sample)]

    def planned(self) -> list[tuple[Node, Group]]:
        """The live nodes of the groups that the stack declares, each with its group."""
        return [(node, self.groups[node.group]) for node in self.nodes if node.group in self.groups]

    def one_per_group(self) -> list[Node]:
        return list({node.group: node for node in self.few()}.values())

    def few(self) -> list[Node]:
        return self.answering[:FEW]

    def run_on(self, nodes: Sequence[Node], function: Callable[..., Any], *arguments: Any) -> Gathered:
        """Runs a function on each of these nodes at once. An exception on a node becomes a fault."""
        return self.gather([(node, on(node.id, function).remote(*arguments)) for node in nodes])

    def gather(self, calls: Calls, timeout: float = 0) -> Gathered:
        """Waits for tasks that were started on these nodes."""
        answers, failed = self.gather_results(calls, timeout)
        return answers, [f"{node_name(f['group'], f['host'], f['id'])}: {f['seen']}" for f in failed]

    def gather_results(
        self, calls: Calls, timeout: float = 0
    ) -> tuple[list[tuple[Node, Any]], list[dict[str, Any]]]:
        """Like `gather`, but each fault is a node's result, by which the report names the machine."""
        timeout = timeout or self.check_timeout
        deadline = time.monotonic() + timeout
        answers, faults = [], []
        for node, task in calls:
            try:
                answers.append((node, ray.get(task, timeout=max(0.1, deadline - time.monotonic()))))
            except ray.exceptions.GetTimeoutError:
                with contextlib.suppress(ValueError, TypeError):  # An actor's task ends with its actor.
                    ray.cancel(task, force=True)
                faults.append(node.result("fail", f"no answer in {timeout:g} s"))
            except ray.exceptions.RayError as error:
                faults.append(node.result("fail", cause(error)))
        return answers, faults
