"""Asks Cluster Autoscaler and Karpenter whether a node will come for a pod that has none.

Karpenter's events alone cannot tell. Of many pods at once it nominates only ten in an event, and it repeats a
refusal only every five minutes. So its NodeClaims are read too, by a user who may.
"""

import re
import time
from collections.abc import Iterator
from datetime import datetime, timedelta

from rayform.plan.kubernetes.karpenter import can_hold, template_of
from rayform.plan.kubernetes.objects import amount
from rayform.plan.pools.capacity import PROVISIONER_ANNOTATION
from rayform.support.nested import Json, dig
from rayform.targets.kubernetes.api import Api, Refused, event_time
from rayform.targets.kubernetes.problem import Problem, condition

KARPENTER = "/apis/karpenter.sh/v1"
CLAIMS, NODE_POOLS = f"{KARPENTER}/nodeclaims", f"{KARPENTER}/nodepools"
# Karpenter looks at a pending pod every 10 s, and collects pods for up to 10 s more.
REFUSAL_GRACE = 20
SILENCE_GRACE = 60
# A launch that EC2 throttles, or whose instance profile is new, succeeds on a later try.
LAUNCH_GRACE = 45
# When EC2 has no capacity, Karpenter asks it again after three minutes. With several EC2NodeClasses, its
# cache of offerings can delay that until five.
SHORTAGE_GRACE = 330
# Karpenter does nothing while any NodeClaim has not been launched, and gives that one up after five minutes.
BLOCKED_GRACE = 330
_REFUSAL = "Failed to schedule pod, "
_SHORTAGE = re.compile("(has|had) (the|a) required offering|filtered out all available")
_SHORTAGE_FIX = "Try again when EC2 has capacity, or give the pool another type, zone or capacity."
_CACHE_SECONDS = 5
# A NodePool has no namespace, so its events are in `default`. Karpenter repeats this one every minute.
_EVENTS, _NO_OFFERING = "/api/v1/namespaces/default/events", "reason=NoCompatibleInstanceTypes"


def _is_for(claim: Json, pod: Json) -> bool:
    offered = dig(claim, "status", "allocatable") or dig(claim, "spec", "resources", "requests") or {}
    asked = dig(pod["spec"]["containers"][0], "resources", "requests") or {}
    is_large = all((amount(offered.get(name)) or 0) >= (amount(value) or 0) for name, value in asked.items())
    return is_large and can_hold(claim, pod["spec"])


def _fitting(node_pools: list[Json], pod: Json) -> list[Json]:
    return [pool for pool in node_pools if can_hold(template_of(pool), pod["spec"])]


def _is_on_its_way(claim: Json) -> bool:
    is_there = condition(claim, "Initialized").get("status") == "True"
    return not is_there and "deletionTimestamp" not in claim["metadata"]


def _launch_failures(claims: list[Json]) -> Iterator[Problem]:
    launches = [condition(claim, "Launched") for claim in claims]
    if all(launch.get("reason") not in (None, "Launched", "AwaitingReconciliation") for launch in launches):
        cause = f"Karpenter cannot launch a node for it: {launches[0]['message']}"
        yield Problem(cause, "Correct what Karpenter names. See `kubectl get nodeclaims`.", LAUNCH_GRACE)


class NodeSupply:
    def __init__(self, api: Api, grace: float) -> None:
        """`grace` is for pods that are not known to be on Karpenter's nodes."""
        self._api, self._grace = api, grace
        self._read: dict[str, tuple[float, list[Json] | Refused]] = {}

    def _items(self, path: str, **query: str) -> list[Json] | Refused:
        if path not in self._read or time.monotonic() - self._read[path][0] >= _CACHE_SECONDS:
            try:
                self._read[path] = time.monotonic(), self._api.items(path, **query)
            except Refused as error:
                self._read[path] = time.monotonic(), error
        return self._read[path][1]

    def problems(self, pod: Json, said: str) -> Iterator[Problem]:
        """Yields nothing while a node may be on its way. `said` is the scheduler's message."""
        events = self._api.events(pod)
        scale_ups = [e["reason"] for e in events if e["reason"] in ("TriggeredScaleUp", "NotTriggerScaleUp")]
        if scale_ups[-1:] == ["TriggeredScaleUp"]:
            return
        decisions = [
            e for e in events if e["reason"] == "Nominated" or e.get("message", "").startswith(_REFUSAL)
        ]
        is_marked = bool(dig(pod, "metadata", "annotations", PROVISIONER_ANNOTATION))
        claims = self._items(CLAIMS)
        unfinished = [] if isinstance(claims, Refused) else list(filter(_is_on_its_way, claims))
        unlaunched = [claim for claim in unfinished if not dig(claim, "status", "providerID")]
        if coming := [claim for claim in unfinished if _is_for(claim, pod)]:
            yield from _launch_failures(coming)
        elif is_marked and unlaunched:
            name, message = (
                unlaunched[0]["metadata"]["name"],
                condition(unlaunched[0], "Launched").get("message"),
            )
            cause = f"Karpenter is held up by NodeClaim {name}, which is for other pods: {message}"
            yield Problem(cause, "Have that NodeClaim's NodePool corrected.", BLOCKED_GRACE)
        elif decisions and decisions[-1]["reason"] != "Nominated":
            reason = decisions[-1]["message"].removeprefix(_REFUSAL)
            grace = REFUSAL_GRACE if is_marked else self._grace
            fix = "Lower its cpu, memory or gpus, correct its pool, or have the NodePool's limits raised."
            if starved := self._without_offering(pod):
                reason = f"no instance type of NodePool {', '.join(starved)} is available. It says: {reason}"
            if starved or _SHORTAGE.search(reason):
                grace, fix = max(grace, SHORTAGE_GRACE), _SHORTAGE_FIX
            yield Problem(
                f"Karpenter can launch no node for it: {reason}\nThe scheduler says: {said}", fix, grace
            )
        elif isinstance(claims, Refused) and (decisions or (is_marked and claims.status != 404)):
            return
        elif is_marked and decisions:
            # A NodeClaim for which EC2 has no capacity is deleted in a second, and so is seldom seen.
            cause = "Karpenter has deleted each NodeClaim that it made for it, as when EC2 has no capacity"
            yield Problem(cause, _SHORTAGE_FIX, SHORTAGE_GRACE)
        elif is_marked:
            fix = "Check that Karpenter runs, and `kubectl get nodepools,nodeclaims`."
            yield Problem(f"Karpenter launches no node for it: {self._silence(pod)}", fix, SILENCE_GRACE)
        else:
            fix = "Lower its cpu, memory or gpus, correct its nodeSelector or tolerations, or add a node."
            yield Problem(f"no node can hold it: {said}", fix, self._grace)

    def _without_offering(self, pod: Json) -> list[str]:
        """Karpenter skips such a NodePool, and refuses the pod with only the other NodePools' reasons."""
        pools, events = self._items(NODE_POOLS), self._items(_EVENTS, fieldSelector=_NO_OFFERING)
        if isinstance(pools, Refused) or isinstance(events, Refused) or not events:
            return []
        since = datetime.fromisoformat(pod["metadata"]["creationTimestamp"]) - timedelta(minutes=2)
        named = {e["involvedObject"]["name"] for e in events if event_time(e) >= since.isoformat()[:19]}
        return sorted(named & {pool["metadata"]["name"] for pool in _fitting(pools, pod)})

    def _silence(self, pod: Json) -> str:
        """Karpenter writes no event if none of its NodePools is ready."""
        if isinstance(pools := self._items(NODE_POOLS), Refused):
            return "it is not installed" if pools.status == 404 else "it has made no NodeClaim"
        fitting = _fitting(pools, pod)
        if any(condition(pool, "Ready").get("status") == "True" for pool in fitting):
            return "it has made no NodeClaim"
        unready = (
            f"NodePool {pool['metadata']['name']} is not ready ({condition(pool, 'Ready').get('message')})"
            for pool in fitting
        )
        return "; ".join(unready) or "no NodePool has its labels and taints"
