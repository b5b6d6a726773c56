"""What every target offers to the rest of rayform."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from pulumi import ResourceTransformation

from rayform import spec
from rayform.findings import Finding
from rayform.plan import ClusterPlan, JobPlan, Plan
from rayform.plan.changes.model import Footprint, Observation
from rayform.plan.expectation import Expectation
from rayform.plan.pools.cost import Cost
from rayform.plan.pools.sizing import Demand, Fit
from rayform.plan.rules.unsupported import Unsupported
from rayform.targets.common.condition import Condition
from rayform.targets.common.deployed import Declared, Setup
from rayform.targets.common.guard import Guard
from rayform.targets.common.runs import Runs, Write
from rayform.targets.common.stored import Stored
from rayform.verify.access import Access, Progress
from rayform.verify.report import NodeResult


class Target(Protocol):
    def resolve(self, stack: spec.Stack, root: Path) -> Plan:
        """Derives the plan. Relative paths start from `root`."""

    def unsupported(self, plan: Plan) -> list[Unsupported]:
        """Declares the keys that this target refuses or ignores."""

    def findings(self, plan: Plan) -> Iterator[Finding]:
        """Applies the rules that hold only on this target."""

    def cost(self, plan: Plan) -> Cost: ...

    def render(self, plan: Plan) -> list[dict[str, Any]] | dict[str, str]:
        """Returns the Kubernetes objects without the Secrets, or else a script for each cluster."""

    def expectation(self, cluster: ClusterPlan) -> Expectation:
        """Describes what the gate must find in the running cluster."""

    def footprint(self, plan: Plan, root: Path) -> Footprint:
        """Describes what the plan will leave running, in the terms in which the target observes it."""

    def left_behind(self, stored: Stored) -> Observation:
        """Looks at what a stack still has on this target, now that its plan names another."""

    def fit(self, need: Demand) -> Fit:
        """Chooses the target block and the workers that `rayform size` prints."""

    def completed(self, plan: Plan) -> Plan:
        """Adds to a plan what only a deploy may read, such as the values in a secrets manager."""

    def transformations(self, plan: Plan) -> list[ResourceTransformation]:
        """What applies to every resource of the stack, the gate's too."""

    def declare(self, name: str, plan: Plan, root: Path, guard: Guard, setup: Setup) -> Declared:
        """Has the guard clear what the target observes, and then registers the resources under its owner.

        A target that runs pods calls `setup` once its Kubernetes cluster is declared.
        """

    def access(self, stored: Mapping[str, Any]) -> Access:
        """Builds the access to a cluster from its `access` output."""

    def runs(self, stored: Mapping[str, Any], job: JobPlan) -> Runs:
        """Builds the reader of a job's runs from its `runs` output."""

    def submitted(self, stored: Mapping[str, Any], cluster: ClusterPlan) -> Runs:
        """Builds the runs that are submitted to a cluster, from its `access` output."""

    def condition(self, stored: Mapping[str, Any]) -> Condition: ...

    def shell(self, stored: Mapping[str, Any], names: Collection[str], command: Sequence[str]) -> int | None:
        """Runs a command or a shell on a node with one of these names. Returns None if there is none."""

    def machine_prices(self, plan: Plan, stored: Mapping[str, Any]) -> dict[str, float] | None:
        """What the running machines of each pool cost an hour, or None if the target rents none."""

    def write_node_log(
        self, cluster: ClusterPlan, stored: Mapping[str, Any], node: str, files: str | None, write: Write
    ) -> bool:
        """Writes the log of a node that Ray does not list. Returns False if the target knows no such node."""

    def quarantine(
        self, plan: Plan, stored: Mapping[str, Any], nodes: Sequence[NodeResult], progress: Progress
    ) -> None:
        """Takes these nodes out of the cluster with that `access` output, and replaces them if it can."""
