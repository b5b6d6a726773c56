"""What the all-reduce's check remembers of earlier results. The tests script the ranks and Ray's store."""

from types import SimpleNamespace

import pytest

from rayform.plan.expectation import Expectation, GroupExpectation
from rayform.plan.gate import GateConfig
from rayform.verify.payload import all_reduce
from rayform.verify.payload.cluster import Cluster, Node
from rayform.verify.payload.plan import read_plan
from rayform.verify.payload.trials import Trial


def node(name):
    where = {"NodeManagerAddress": name, "NodeManagerHostname": name, "Labels": {"ray.io/node-group": "gpu"}}
    return Node({"NodeID": name, "Resources": {"GPU": 1}, **where})


@pytest.fixture
def group(monkeypatch):
    """Eight nodes with a GPU each. A test says which are slow or busy, and which faults come first."""
    state, stored = SimpleNamespace(slow=set(), busy=set(), faults=[]), {}

    def trial(team):
        names = [member.id for member in team]
        fault = state.faults.pop() if state.faults else ""
        return Trial(names, fault, bandwidth=0 if fault else 1e9 if state.slow & set(names) else 2e9)

    ranks = SimpleNamespace(
        start=lambda nodes: {},
        machine=lambda member: member.id,
        run=lambda teams: [trial(team) for team in teams],
        remove_logs=lambda: None,
    )
    groups = {"gpu": GroupExpectation(min=8, max=8, resources={"GPU": 1}, all_reduce=True)}
    cluster = Cluster(read_plan(GateConfig(expectation=Expectation(groups=groups)).payload_plan()))
    cluster.nodes = [node(f"n{number}") for number in range(8)]
    monkeypatch.setattr(all_reduce, "AllReduces", lambda *_: ranks)
    monkeypatch.setattr(
        all_reduce, "idle_gpus", lambda _: {n.id: n.id not in state.busy for n in cluster.nodes}
    )
    monkeypatch.setattr(all_reduce, "_internal_kv_get", lambda key, namespace: stored.get(key))
    monkeypatch.setattr(
        all_reduce, "_internal_kv_put", lambda key, value, namespace: stored.update({key: value})
    )
    state.check = lambda: all_reduce.check_all_reduce(cluster)
    return state


@pytest.mark.parametrize(
    ("fault", "outcome"), [("no answer in 60 s", "pass"), ("the all-reduce gave a wrong sum", "fail")]
)
def test_a_retry_excuses_a_pair_that_hung_but_not_one_that_summed_wrongly(group, fault, outcome):
    group.faults = [fault]

    assert group.check().outcome == outcome


def test_a_job_on_the_named_node_does_not_hide_its_failure(group):
    group.slow = {"n3"}
    assert [each["id"] for each in group.check().nodes if each["outcome"] == "fail"] == ["n3"]

    group.busy = {"n3"}
    assert "its last all-reduce failed: group gpu (node n3" in group.check().seen

    group.slow, group.busy = set(), {"n4"}
    assert group.check().seen.endswith("(7 of 8 nodes were free)")
