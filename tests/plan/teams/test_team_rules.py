"""Each rule about teams fires alone."""

import pytest

from rayform import checking
from tests.plan.teams.platforms import AWS, MEMBER, TEAMS, member, platform

ROLE = "arn:aws:iam::111122223333:role/a"
IMAGE = "image: 'example/ray:1', rayVersion: 2.61.0"
OWN = {"main": {"image": "example/ray:1", "workers": {"a": {"pool": "h100", "replicas": 1}}}}
PLATFORM_CASES = [
    ("quota-exceeds-pool", "teams.x.quota.h100", {"teams": TEAMS | {"x": {"quota": {"h100": 5}}}}),
    ("quota-exceeds-pool", "teams.search.quota.h100", {"clusters": OWN}),
    ("unknown-pool", "teams.x.quota.h10", {"teams": {"x": {"quota": {"h10": 1}}}}),
    ("name-clash", "teams.ray", {"teams": {"ray": {}}}),
    ("name-clash", "teams.kube-system", {"teams": {"kube-system": {}}}),
    (
        "name-clash",
        "teams.x.roles",
        {"target": AWS | {"eks": AWS["eks"] | {"admins": [ROLE]}}, "teams": {"x": {"roles": ROLE}}},
    ),
    ("not-on-target", "teams.x.roles", {"target": {"kind": "kubernetes"}, "teams": {"x": {"roles": ROLE}}}),
    ("not-on-target", "teams", {"target": {"kind": "local"}, "teams": {"x": {}}}),
    ("invalid-value", "teams.x.groups.0", {"teams": {"x": {"groups": ["system:authenticated"]}}}),
]


def worker(keys, head=""):
    return f"clusters: {{main: {{{IMAGE}, head: {{{head}}}, workers: {{a: {{{keys}}}}}}}}}"


def job(keys, others=""):
    return f"jobs: {{j: {{entrypoint: x, {others} cluster: {{{IMAGE}, workers: {{a: {{{keys}}}}}}}}}}}"


HOST_PATH = "podTemplate: {spec: {volumes: [{name: h, hostPath: {path: /}}]}}"
MEMBER_CASES = [
    ("beyond-quota", "a.replicas", worker("pool: h100, replicas: 5")),
    ("exceeds-pool", "a.replicas", job("pool: h100, replicas: 7")),
    ("exceeds-node", "a.memory", worker("pool: h100, memory: 2Ti")),
    ("unknown-pool", "a.pool", worker("pool: h200")),
    ("needs-pool", "workers.a", worker("gpus: 1")),
    ("needs-pool", "workers.a", worker("cpu: 16")),
    ("head-on-spot", "head.pool", worker("", "pool: cheap")),
    ("starts-in-parts", "j.cluster", job("pool: cheap, replicas: {max: 2}")),
    ("starts-in-parts", "j.cluster", job("pool: h100", "schedule: '0 1 * * *',")),
    (
        "tolerates-every-quota",
        "workers.a",
        worker("podTemplate: {spec: {tolerations: [{operator: Exists}]}}"),
    ),
    ("pod-security", "workers.a", worker(HOST_PATH)),
    ("not-on-target", "teams", f"{{{worker('')}, teams: {{x: {{}}}}}}"),
    ("no-host", "platform.team", f"{{{worker('')}, target: {str(MEMBER).replace('search', 'serach')}}}"),
    ("invalid-value", "target", f"{{{worker('')}, target: {MEMBER | {'namespace': 'ads'}}}}"),
]


@pytest.mark.parametrize(("rule", "key", "values"), PLATFORM_CASES)
def test_a_rule_of_a_platform_fires_alone(rule, key, values):
    assert [(each.rule, each.dotted) for each in checking.review(platform(**values))[1]] == [(rule, key)]


@pytest.mark.parametrize(("rule", "key", "text"), MEMBER_CASES)
def test_a_rule_of_a_teams_stack_fires_alone(rule, key, text):
    (finding,) = member(text)[1]

    assert (finding.rule, finding.dotted[-len(key) :]) == (rule, key)


def test_a_job_may_borrow_and_a_privileged_team_may_mount_the_node():
    privileged = platform(teams={"search": {"podSecurity": "privileged"}})

    assert member(job("pool: h100, replicas: 6"))[1] == member(worker(HOST_PATH), privileged)[1] == []
