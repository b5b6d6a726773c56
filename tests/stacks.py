"""Plans and findings from a few lines of YAML, with no files."""

import yaml

from rayform import checking
from rayform.stackfile.project import from_values


def _source(cluster, target, **others):
    values = {"target": target, "clusters": {"main": cluster}, **others}
    if isinstance(cluster, str):
        values["clusters"]["main"] = yaml.safe_load(cluster)
    if isinstance(target, str):
        values["target"] = yaml.safe_load(target)
    return from_values(values)


def plan_of(cluster, target="kind: kubernetes", **others):
    return checking.valid_plan(_source(cluster, target, **others))


def cluster_of(cluster, target="kind: kubernetes"):
    return plan_of(cluster, target).clusters[0]


def findings_of(cluster, target="kind: kubernetes", **others):
    return checking.review(_source(cluster, target, **others))[1]


def crowded(clusters, pools):
    """The values of an AWS stack whose pools are divided among its clusters, each with a head node."""
    names = [f"p{number}" for number in range(pools)]
    pool = {"instanceType": "m7i.4xlarge", "nodes": {"max": 4}}
    return {
        "target": {
            "kind": "aws",
            "region": "us-east-1",
            "eks": {"allow": []},
            "pools": dict.fromkeys(names, pool),
        },
        "clusters": {
            f"c{number}": {"workers": {name: {"pool": name} for name in names[number::clusters]}}
            for number in range(clusters)
        },
    }


def large(nodes, groups):
    """The values of an AWS stack with one cluster, whose groups each have a pool over two zones."""
    names = [f"g{number}" for number in range(groups)]
    pools = {name: {"instanceType": "m7i.4xlarge", "nodes": nodes // groups} for name in names}
    return {
        "target": {"kind": "aws", "region": "us-east-1", "eks": {"allow": []}, "pools": pools},
        "clusters": {"main": {"workers": {name: {"pool": name} for name in names}}},
    }
