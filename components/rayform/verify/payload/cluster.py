"""The running cluster, as the checks see it."""

from __future__ import annotations

import contextlib
import random
import time
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, Callable, Sequence

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .result import cause

HEAD = "head"
# How many nodes the checks that move data visit.
FEW = 12


@dataclass
class Node:
    info: dict[str, Any]
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return str(self.info["NodeID"])

    @property
    def resources(self) -> dict[str, float]:
        return dict(self.info["Resources"])

    @property
    def label(self) -> str | None:
        """Its group, if that is known without asking it."""
        labelled: str | None = self.info.get("Labels", {}).get("ray.io/node-group")
        return HEAD if "node:__internal_head__" in self.info["Resources"] else labelled

    @property
    def group(self) -> str:
        if name := self.label or self.facts.get("group"):
            return HEAD if name == "headgroup" else name
        return HEAD if self.id == ray.get_runtime_context().get_node_id() else "workers"

    def __str__(self) -> str:
        return f"group {self.group} (node {self.id[:6]})"


def on(node_id: str, function: Callable[..., Any], **options: Any) -> Any:
    """A function as a task, or a class as an actor, on that node. It takes no CPU, so a busy node runs it."""
    strategy = NodeAffinitySchedulingStrategy(node_id, soft=False)
    if not isinstance(function, type):
        options["max_retries"] = 0
    return ray.remote(num_cpus=0, scheduling_strategy=strategy, **options)(function)


def in_turn(nodes: Sequence[Node]) -> list[Node]:
    """A node of each group, the head's first, then a second of each, and so on."""
    groups: dict[str, list[Node]] = defaultdict(list, {HEAD: []})
    for node in nodes:
        groups[node.group].append(node)
    return [node for turn in zip_longest(*groups.values()) for node in turn if node]


class Cluster:
    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.plan: dict[str, Any] = request["expectation"]
        self.groups: dict[str, Any] = self.plan["groups"]
        self.limits: dict[str, Any] = request["thresholds"]
        self.patience: float = request["patience"]
        self.nodes: list[Node] = []
        self.visited: list[Node] = []
        """Those that are given tasks: all, or a sample of a large cluster."""
        self.silent: list[str] = []
        """What went wrong on the nodes that ran no task."""
        self.tenants: list[Any] = []
        """Actors that live as long as the gate."""
        self.idle_gpus: dict[str, int] | None = None
        """Read through `free.idle_gpus`."""

    @property
    def answering(self) -> list[Node]:
        return [node for node in self.visited if node.facts]

    @property
    def of_all(self) -> str:
        """What a finding must add if it comes from a sample."""
        visited, nodes = len(self.visited), len(self.nodes)
        return f" (a sample of {visited} of {nodes} nodes)" if visited < nodes else ""

    def draw_sample(self) -> None:
        """At random, so that each run of the gate sees others."""
        self.visited = in_turn(random.sample(self.nodes, len(self.nodes)))[: int(self.limits["sample"])]

    def planned(self) -> list[tuple[Node, dict[str, Any]]]:
        return [(node, self.groups[node.group]) for node in self.nodes if node.group in self.groups]

    def one_per_group(self) -> list[Node]:
        return list({node.group: node for node in self.few()}.values())

    def few(self) -> list[Node]:
        return self.answering[:FEW]

    def gather(
        self, calls: Sequence[tuple[Node, Any]], patience: float = 0
    ) -> tuple[list[tuple[Node, Any]], list[str]]:
        """The answers of tasks that were started on these nodes, and a fault for each that gave none."""
        patience = patience or self.patience
        deadline = time.monotonic() + patience
        answers, faults = [], []
        for node, task in calls:
            try:
                answers.append((node, ray.get(task, timeout=max(0.1, deadline - time.monotonic()))))
            except ray.exceptions.GetTimeoutError:
                with contextlib.suppress(ValueError, TypeError):  # An actor's task ends with its actor.
                    ray.cancel(task, force=True)
                faults.append(f"{node}: no answer in {patience:g} s")
            except ray.exceptions.RayError as error:
                faults.append(f"{node}: {cause(error)}")
        return answers, faults

    def gather_together(
        self, calls: Sequence[tuple[Node, Any]], timeout: float
    ) -> tuple[list[Any], list[str]]:
        """For tasks that wait for each other: it ends at the first fault, after which the rest would hang."""
        deadline, waiting = time.monotonic() + timeout, {task: node for node, task in calls}
        answers = []
        while waiting:
            done, _ = ray.wait(list(waiting), timeout=max(0, deadline - time.monotonic()))
            if not done:
                return [], [f"{node}: no answer in {timeout:g} s" for node in waiting.values()]
            found, faults = self.gather([(waiting.pop(done[0]), done[0])])
            if faults:
                return [], faults
            answers.append(found[0][1])
        return answers, []
